//! A credential, and the requests to the token endpoint that make and renew it.

use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Origin, Url, form_urlencoded};

use super::discovery::Provider;
use super::registration::{AuthMethod, OAuthClient};
use super::{auth_error, split_scopes};
use crate::http::client::AddressSpace;
use crate::http::client::address::{HIDDEN, sensitive};
use crate::http::client::fetch::{Fetched, Fetcher};
use crate::wire::{excerpt, one_line};
use crate::{Error, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A token is renewed this many seconds before it expires, or in the last quarter of a short life.
const RENEWAL_MARGIN_SECONDS: u64 = 60;

/// Everything needed to use and renew one issuer's token for one server. It has no `Debug`, so that
/// it can't be logged.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credential {
    pub(super) issuer: String,
    resource: String,
    token_endpoint: String,
    revocation_endpoint: Option<String>,
    #[serde(rename = "zone")]
    address_space: AddressSpace,
    pub(super) client: OAuthClient,
    pub(super) requested: Vec<String>,
    pub(super) granted: Vec<String>,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// It is read once, and never stored.
    #[serde(skip)]
    pub(super) id_token: Option<String>,
    /// In seconds since 1970.
    renew_at: Option<u64>,
}

/// Why the token endpoint gave no token.
pub(super) enum TokenError {
    /// The grant is invalid, so retrying won't help.
    Permanent(Error),
    Other(Error),
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    token_type: Option<String>,
    refresh_token: Option<String>,
    id_token: Option<String>,
    /// Some providers write it as text.
    expires_in: Option<Value>,
    scope: Option<Value>,
}

#[derive(Deserialize)]
struct ErrorResponse {
    error: String,
    error_description: Option<String>,
}

impl Credential {
    /// One that has no token yet.
    pub(super) fn new(provider: &Provider, client: OAuthClient, scopes: Vec<String>) -> Self {
        Self {
            issuer: provider.metadata.issuer.clone(),
            resource: provider.resource.clone(),
            token_endpoint: provider.metadata.token_endpoint.clone(),
            revocation_endpoint: provider.metadata.revocation_endpoint.clone(),
            address_space: provider.fetcher.nearest,
            client,
            granted: scopes.clone(),
            requested: scopes,
            access_token: String::new(),
            refresh_token: None,
            id_token: None,
            renew_at: None,
        }
    }

    pub(super) fn header(&self) -> Option<HeaderValue> {
        sensitive("authorization", &format!("Bearer {}", self.access_token)).ok()
    }

    pub(super) fn needs_renewal(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= now())
    }

    /// Whether every endpoint that gets the client's secret is at `origin`.
    pub(super) fn stays_within(&self, origin: &Origin) -> bool {
        let mut endpoints = self.revocation_endpoint.iter().chain([&self.token_endpoint]);
        endpoints.all(|it| Url::parse(it).is_ok_and(|it| it.origin() == *origin))
    }

    /// Gets a token with the client's own secret.
    pub(super) async fn redeem_secret(&self, fetcher: &Fetcher) -> Result<Self, TokenError> {
        let scope = self.requested.join(" ");
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        self.redeem(fetcher, &form).await
    }

    pub(super) async fn redeem(
        &self,
        fetcher: &Fetcher,
        grant: &[(&str, &str)],
    ) -> Result<Self, TokenError> {
        let form = [grant, &[("resource", self.resource.as_str())]].concat();
        let answer =
            self.post(fetcher, &self.token_endpoint, &form).await.map_err(TokenError::Other)?;
        let issued: TokenResponse =
            answer.json().map_err(|error| self.failure(&answer, grant, &error))?;
        let lifetime =
            issued.expires_in.and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
        let granted = issued.scope.as_ref().and_then(Value::as_str).map(split_scopes);
        let rotated = issued.refresh_token.filter(|token| !token.is_empty());
        let renewed = Self {
            granted: granted.unwrap_or_else(|| self.granted.clone()),
            access_token: issued.access_token,
            refresh_token: rotated.or_else(|| self.refresh_token.clone()),
            id_token: issued.id_token,
            renew_at: lifetime
                .filter(|it| *it > 0)
                .map(|it| now().saturating_add(it - RENEWAL_MARGIN_SECONDS.min(it / 4))),
            ..self.clone()
        };
        let is_bearer = issued.token_type.is_none_or(|it| it.eq_ignore_ascii_case("bearer"));
        if !is_bearer || renewed.access_token.is_empty() || renewed.header().is_none() {
            let message = format!("{:?} issued something other than a bearer token", self.issuer);
            let help = "set the client up for bearer tokens";
            return Err(TokenError::Other(auth_error(message, help)));
        }
        Ok(renewed)
    }

    /// Does nothing if the issuer has no way to revoke.
    pub(super) async fn revoke(&self, fetcher: &Fetcher) -> Result<()> {
        let Some(endpoint) = &self.revocation_endpoint else { return Ok(()) };
        let token = self.refresh_token.as_ref().unwrap_or(&self.access_token);
        let status = self.post(fetcher, endpoint, &[("token", token)]).await?.status;
        if status.is_success() { Ok(()) } else { Err(Error::transport(format!("HTTP {status}"))) }
    }

    async fn post(&self, fetcher: &Fetcher, url: &str, form: &[(&str, &str)]) -> Result<Fetched> {
        let (mut form, mut headers) = (form.to_vec(), HeaderMap::new());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        let id = ("client_id", self.client.id.as_str());
        match (self.client.auth_method, self.client.secret.as_deref()) {
            (AuthMethod::ClientSecretBasic, Some(_)) => {
                let value = sensitive("authorization", &format!("Basic {}", self.basic()))?;
                headers.insert(AUTHORIZATION, value);
            }
            (AuthMethod::ClientSecretPost, Some(secret)) => {
                form.extend([id, ("client_secret", secret)])
            }
            _ => form.push(id),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let mut fetcher = fetcher.clone();
        fetcher.nearest = self.address_space;
        fetcher.post(url, headers, body).await
    }

    fn basic(&self) -> String {
        let parts = [&*self.client.id, self.client.secret.as_deref().unwrap_or_default()];
        BASE64_STANDARD
            .encode(parts.map(|it| utf8_percent_encode(it, RESERVED).to_string()).join(":"))
    }

    fn failure(&self, answer: &Fetched, grant: &[(&str, &str)], cause: &Error) -> TokenError {
        let basic = self.basic();
        let sent = grant
            .iter()
            .filter(|(name, _)| matches!(*name, "code" | "code_verifier" | "refresh_token"));
        let secrets = sent.map(|(_, value)| *value).chain(self.client.secret.as_deref());
        let secrets: Vec<_> = secrets.chain([&*basic]).collect();
        let why = error_description(answer, &secrets).unwrap_or_else(|| cause.to_string());
        let code = serde_json::from_slice(&answer.body)
            .map(|it: ErrorResponse| it.error)
            .unwrap_or_default();
        let help = match &*code {
            "invalid_client" => "check the client's id and secret",
            "invalid_scope" => "check the scopes, and that the client may have them",
            "invalid_target" => "make the server known to the provider as a resource",
            "unauthorized_client" | "unsupported_grant_type" => {
                "allow this grant for the client at the provider"
            }
            _ => "try again, and see the provider's log if it goes on",
        };
        let error = auth_error(format!("{:?} gave no token: {why}", self.issuer), help);
        let is_transient = match &*code {
            "" | "server_error" | "temporarily_unavailable" | "slow_down" => true,
            // A configured secret can be corrected, unlike a dropped registration.
            "invalid_client" => self.client.redirect_uri.is_none(),
            _ => answer.is_unavailable(),
        };
        if is_transient { TokenError::Other(error) } else { TokenError::Permanent(error) }
    }
}

impl From<TokenError> for Error {
    fn from(failure: TokenError) -> Self {
        let (TokenError::Permanent(error) | TokenError::Other(error)) = failure;
        error
    }
}

/// The authorization server's error and its description, without the `secrets` that it may quote.
pub(super) fn error_description(answer: &Fetched, secrets: &[&str]) -> Option<String> {
    let ErrorResponse { error, error_description } = serde_json::from_slice(&answer.body).ok()?;
    let text = error + &error_description.map(|it| format!(" ({it})")).unwrap_or_default();
    let mut known = crate::KnownSecrets::default();
    secrets.iter().for_each(|secret| known.add_whole(secret, HIDDEN));
    Some(one_line(&excerpt(&known.hide(&text))))
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
