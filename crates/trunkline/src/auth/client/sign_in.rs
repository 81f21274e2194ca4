//! Signing a person in to a server's own web pages, with OpenID Connect.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::auth_error;
use super::authorization_code::{AuthorizationRequest, random};
use super::discovery::{Provider, metadata_of_issuer};
use super::registration::OAuthClient;
use crate::Result;
use crate::auth::Verifier;
use crate::endpoint::Principal;
use crate::http::client::fetch::Fetcher;

/// Signs users in to a server's own web pages with OpenID Connect, at the provider whose tokens the
/// server accepts. Redirect to the URL from [`SignIn::begin`], and call [`SignIn::finish`] when the
/// browser returns.
///
/// It requests an access token as an MCP client would, so a user is the same principal in both
/// places. If that token can't be verified, the ID token is used, provided that it lists the
/// groups.
pub struct SignIn {
    verifier: Arc<Verifier>,
    client: OAuthClient,
    redirect_uri: String,
    resource: String,
    audience: String,
    scopes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    #[serde(rename = "attempt")]
    request: AuthorizationRequest,
    nonce: String,
}

impl SignIn {
    /// For the server at the URL `resource`, whose pages are registered with the provider as
    /// `client_id`, with `redirect_uri`.
    pub fn new(
        verifier: Arc<Verifier>,
        resource: &str,
        client_id: &str,
        redirect_uri: &str,
    ) -> Self {
        Self {
            verifier,
            client: OAuthClient::given(client_id, None),
            redirect_uri: redirect_uri.into(),
            resource: resource.into(),
            audience: resource.into(),
            scopes: vec!["openid".into()],
        }
    }

    /// The client's secret.
    #[must_use]
    pub fn secret(mut self, secret: &str) -> Self {
        self.client.secret = Some(secret.into());
        self
    }

    /// The audience of the server's tokens, if that isn't its URL.
    #[must_use]
    pub fn audience(mut self, audience: &str) -> Self {
        self.audience = audience.into();
        self
    }

    /// Scopes to ask for besides `openid`.
    #[must_use]
    pub fn scopes(mut self, scopes: &[String]) -> Self {
        self.scopes.extend(scopes.iter().filter(|scope| *scope != "openid").cloned());
        self
    }

    /// The address to send the browser to, and a secret for [`SignIn::finish`]. Keep the secret
    /// with that browser alone, as in a sealed cookie.
    pub async fn begin(&self) -> Result<(String, String)> {
        let provider = self.provider().await?;
        let page = provider.metadata.authorization_endpoint.as_deref().ok_or_else(|| {
            let message = format!("{:?} has no page to sign in at", self.verifier.issuer());
            auth_error(message, "sign in with a token")
        })?;
        let pending = PendingSignIn {
            request: AuthorizationRequest::new(self.redirect_uri.clone())?,
            nonce: random()?,
        };
        let page = provider.fetcher.check_url(page)?;
        let mut address = pending.request.url(page, &provider, &self.client, &self.scopes);
        address.query_pairs_mut().append_pair("nonce", &pending.nonce);
        Ok((address.into(), serde_json::json!(pending).to_string()))
    }

    /// Who signed in, given the query that the browser came back with.
    pub async fn finish(&self, secret: &str, query: &str) -> Result<Principal> {
        let answer: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let pending = serde_json::from_str::<PendingSignIn>(secret).ok();
        let PendingSignIn { request, nonce } = pending
            .filter(|pending| answer.get("state") == Some(&pending.request.state))
            .ok_or_else(|| {
                auth_error(
                    "this answer belongs to another sign-in",
                    "start again from the sign-in page",
                )
            })?;
        let provider = self.provider().await?;
        let client = self.client.for_provider(&provider.metadata);
        let issued = request.redeem(&provider, client, self.scopes.clone(), &answer).await?;

        let mut identified = None;
        if let Some(token) = &issued.id_token {
            identified = self.verifier.verify_identity(token, &self.client.id, &nonce).await?;
        }
        let authorized = self.verifier.verify(&issued.access_token, &[&self.audience]).await;
        authorized.or_else(|error| {
            let help = format!(
                "have the provider issue a JWT access token for {}, or put the groups in the ID token",
                self.audience
            );
            identified.ok_or_else(|| error.with_detail("help", help))
        })
    }

    async fn provider(&self) -> Result<Provider> {
        let metadata = metadata_of_issuer(&mut Fetcher::default(), self.verifier.issuer()).await?;
        // The operator chose the issuer, so its endpoints may be anywhere.
        let (resource, fetcher) = (self.resource.clone(), Fetcher::default());
        Ok(Provider { metadata, resource, scopes: Vec::new(), fetcher })
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").field("client_id", &self.client.id).finish_non_exhaustive()
    }
}
