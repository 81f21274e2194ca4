//! The authorization code flow: a person agrees in a browser, and the code becomes a token.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::discovery::{Metadata, Provider, lists};
use super::grant::Credential;
use super::receiver::Receiver;
use super::registration::{Identity, identify};
use super::{OAuth, failure};
use crate::wire::{excerpt, one_line};
use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(300);
const OFFLINE: &str = "offline_access";

/// `known` is the client of an earlier login with this issuer.
pub(super) async fn ask(
    oauth: &OAuth,
    provider: &Provider,
    known: Option<&Identity>,
    mut scopes: Vec<String>,
) -> Result<Credential> {
    let metadata = &provider.metadata;
    let (Some(browser), Some(endpoint)) = (&oauth.browser, &metadata.authorization_endpoint) else {
        let message =
            format!("there is no browser, or no page at {:?}, to sign in with", metadata.issuer);
        return Err(failure(message, "use client credentials"));
    };
    let page = provider.fetcher.admit(endpoint)?;
    if lists(&metadata.code_challenge_methods_supported, "S256") != Some(true) {
        let why = "doesn't declare PKCE with S256, without which a login can be stolen";
        let help = "have the provider list S256 in code_challenge_methods_supported";
        return Err(failure(format!("{:?} {why}", metadata.issuer), help));
    }
    let (receiver, client) = prepare(oauth, provider, known).await?;
    // Alone, it would take the place of the provider's default scopes.
    if !scopes.is_empty()
        && lists(&metadata.scopes_supported, OFFLINE) == Some(true)
        && !scopes.iter().any(|it| it == OFFLINE)
    {
        scopes.push(OFFLINE.into());
    }
    let attempt = Attempt::new(receiver.uri.clone())?;
    let url = attempt.address(page, provider, &client, &scopes);
    let visit = try_join(browser(url.into()), receiver.answer(&attempt.state));
    let ((), answer) = tokio::time::timeout(PATIENCE, visit).await.map_err(|_| {
        let message = format!("nobody signed in within {} minutes", PATIENCE.as_secs() / 60);
        failure(message, "try again, with a browser on this machine")
    })??;
    attempt.redeem(provider, client, scopes, &answer).await
}

/// What ties the provider's answer to the request that a browser was sent with.
#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) state: String,
    verifier: String,
    redirect_uri: String,
}

impl Attempt {
    pub(super) fn new(redirect_uri: String) -> Result<Self> {
        Ok(Self { state: random()?, verifier: random()?, redirect_uri })
    }

    /// The provider's `page`, with the request in its query.
    pub(super) fn address(
        &self,
        mut page: Url,
        provider: &Provider,
        client: &Identity,
        scopes: &[String],
    ) -> Url {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier));
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("redirect_uri", &self.redirect_uri)
            .append_pair("state", &self.state)
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &provider.resource)
            .extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))))
            // OpenID Connect ignores the scope without it.
            .extend_pairs(scopes.iter().any(|it| it == OFFLINE).then_some(("prompt", "consent")));
        page
    }

    /// `answer` is the query that the browser came back with, whose `state` is this attempt's.
    pub(super) async fn redeem(
        &self,
        provider: &Provider,
        client: Identity,
        scopes: Vec<String>,
        answer: &HashMap<String, String>,
    ) -> Result<Credential> {
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code(&provider.metadata, answer)?),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &self.verifier),
        ];
        Ok(Credential::new(provider, client, scopes).redeem(&provider.fetcher, &grant).await?)
    }
}

/// A registration serves again if its port is free, since some providers compare ports too.
async fn prepare(
    oauth: &OAuth,
    provider: &Provider,
    known: Option<&Identity>,
) -> Result<(Receiver, Identity)> {
    if let Some(client) = known
        && let Some(uri) = &client.redirect_uri
        && let Ok(receiver) = Receiver::bind(Some(uri)).await
    {
        return Ok((receiver, client.clone()));
    }
    let receiver = Receiver::bind(oauth.redirect_uri.as_deref()).await?;
    let client = identify(oauth, provider, &receiver.uri).await?;
    Ok((receiver, client))
}

/// Nothing in an answer is believed or shown until its issuer is known to be the right one.
fn code<'a>(metadata: &Metadata, answer: &'a HashMap<String, String>) -> Result<&'a str> {
    let issuer = &metadata.issuer;
    let is_genuine = match answer.get("iss") {
        Some(named) => named == issuer,
        None => metadata.authorization_response_iss_parameter_supported != Some(true),
    };
    if !is_genuine {
        return Err(failure(
            format!(
                "the browser came back with an answer that doesn't name {issuer:?} as its issuer"
            ),
            "the answer was thrown away; tell whoever runs the server",
        ));
    }
    match (answer.get("error"), answer.get("code")) {
        (None, Some(code)) => Ok(code),
        (error, _) => {
            let error = error.map_or("it sent no code", String::as_str);
            let more = answer.get("error_description").map(|it| format!(" ({it})"));
            let why = one_line(&format!("{error}{}", more.unwrap_or_default()));
            Err(failure(
                format!("{issuer:?} refused the login: {}", excerpt(&why)),
                "check that you may use this server, and the scopes asked for",
            ))
        }
    }
}

pub(super) fn random() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::transport(format!("the system gave no random bytes: {error}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
