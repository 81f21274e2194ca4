//! The authorization code flow with PKCE: a user consents in a browser, and the code is exchanged
//! for a token.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::credential::Credential;
use super::discovery::{Metadata, Provider, supports};
use super::redirect_listener::RedirectListener;
use super::registration::{OAuthClient, register};
use super::{OAuth, auth_error};
use crate::wire::{excerpt, one_line};
use crate::{Outcome, Result, seal};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);
const OFFLINE_SCOPE: &str = "offline_access";

/// `known` is the client of an earlier login with this issuer.
pub(super) async fn authorize(
    oauth: &OAuth,
    provider: &Provider,
    known: Option<&OAuthClient>,
    mut scopes: Vec<String>,
) -> Result<Credential> {
    let metadata = &provider.metadata;
    let (Some(browser), Some(endpoint)) = (&oauth.browser, &metadata.authorization_endpoint) else {
        let message =
            format!("there is no browser, or no page at {:?}, to sign in with", metadata.issuer);
        return Err(auth_error(message, "use client credentials"));
    };
    let page = provider.fetcher.check_url(endpoint)?;
    if supports(&metadata.code_challenge_methods_supported, "S256") != Some(true) {
        let why = "doesn't declare PKCE with S256, without which a login can be stolen";
        let help = "have the provider list S256 in code_challenge_methods_supported";
        return Err(auth_error(format!("{:?} {why}", metadata.issuer), help));
    }
    let (listener, client) = listen_and_register(oauth, provider, known).await?;
    // Alone, it would take the place of the provider's default scopes.
    if !scopes.is_empty()
        && supports(&metadata.scopes_supported, OFFLINE_SCOPE) == Some(true)
        && !scopes.iter().any(|it| it == OFFLINE_SCOPE)
    {
        scopes.push(OFFLINE_SCOPE.into());
    }
    let request = AuthorizationRequest::new(listener.uri.clone())?;
    let url = request.url(page, provider, &client, &scopes);
    let visit = try_join(browser(url.into()), listener.answer(&request.state));
    let ((), answer) = tokio::time::timeout(LOGIN_TIMEOUT, visit).await.map_err(|_| {
        let message = format!("nobody signed in within {} minutes", LOGIN_TIMEOUT.as_secs() / 60);
        auth_error(message, "try again, with a browser on this machine")
    })??;
    request.redeem(provider, client, scopes, &answer).await
}

/// The secrets that tie the provider's response to the request that a browser was sent with.
#[derive(Serialize, Deserialize)]
pub(super) struct AuthorizationRequest {
    pub(super) state: String,
    verifier: String,
    redirect_uri: String,
}

impl AuthorizationRequest {
    pub(super) fn new(redirect_uri: String) -> Result<Self> {
        Ok(Self { state: random()?, verifier: random()?, redirect_uri })
    }

    /// The provider's `page`, with the request in its query.
    pub(super) fn url(
        &self,
        mut page: Url,
        provider: &Provider,
        client: &OAuthClient,
        scopes: &[String],
    ) -> Url {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier));
        let is_offline = scopes.iter().any(|it| it == OFFLINE_SCOPE);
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
            .extend_pairs(is_offline.then_some(("prompt", "consent")));
        page
    }

    /// `answer` is the query that the browser came back with, whose `state` is this request's.
    pub(super) async fn redeem(
        &self,
        provider: &Provider,
        client: OAuthClient,
        scopes: Vec<String>,
        answer: &HashMap<String, String>,
    ) -> Result<Credential> {
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", extract_code(&provider.metadata, answer)?),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &self.verifier),
        ];
        Ok(Credential::new(provider, client, scopes).redeem(&provider.fetcher, &grant).await?)
    }
}

/// A registration is reused only if its port is free, since some providers compare ports too.
async fn listen_and_register(
    oauth: &OAuth,
    provider: &Provider,
    known: Option<&OAuthClient>,
) -> Result<(RedirectListener, OAuthClient)> {
    if let Some(client) = known
        && let Some(uri) = &client.redirect_uri
        && let Ok(listener) = RedirectListener::bind(Some(uri)).await
    {
        return Ok((listener, client.clone()));
    }
    let listener = RedirectListener::bind(oauth.redirect_uri.as_deref()).await?;
    let client = register(oauth, provider, &listener.uri).await?;
    Ok((listener, client))
}

/// Nothing in the response is trusted or shown until its issuer has been checked (RFC 9207).
fn extract_code<'a>(metadata: &Metadata, answer: &'a HashMap<String, String>) -> Result<&'a str> {
    let issuer = &metadata.issuer;
    let is_genuine = match answer.get("iss") {
        Some(named) => named == issuer,
        None => metadata.authorization_response_iss_parameter_supported != Some(true),
    };
    if !is_genuine {
        return Err(auth_error(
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
            Err(auth_error(
                format!("{issuer:?} refused the login: {}", excerpt(&why)),
                "check that you may use this server, and the scopes asked for",
            ))
        }
    }
}

pub(super) fn random() -> Result<String> {
    let bytes = seal::random::<32>().map_err(|error| error.with_outcome(Outcome::Transport))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
