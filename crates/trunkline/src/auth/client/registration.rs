//! The client's id and secret at an authorization server, and dynamic client registration.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::credential::error_description;
use super::discovery::{Metadata, Provider, supports};
use super::{OAuth, auth_error};
use crate::Result;

const REGISTER_MANUALLY: &str = "register a client with the provider by hand, and give its id";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OAuthClient {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    #[serde(rename = "proof")]
    pub(super) auth_method: AuthMethod,
    /// The URI that it registered, if it registered dynamically.
    pub(super) redirect_uri: Option<String>,
}

/// How a client authenticates to the token endpoint.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AuthMethod {
    None,
    ClientSecretBasic,
    ClientSecretPost,
}

#[derive(Deserialize)]
struct RegistrationResponse {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<AuthMethod>,
}

impl OAuthClient {
    pub(super) fn given(id: &str, secret: Option<&str>) -> Self {
        let secret = secret.map(str::to_owned);
        Self { id: id.into(), secret, auth_method: AuthMethod::None, redirect_uri: None }
    }

    /// With an authentication method that this authorization server supports.
    pub(super) fn for_provider(&self, metadata: &Metadata) -> Self {
        let auth_method =
            if self.secret.is_some() { secret_auth_method(metadata) } else { AuthMethod::None };
        Self { auth_method, ..self.clone() }
    }
}

/// The configured client, else its metadata document, else a new registration.
pub(super) async fn register(
    oauth: &OAuth,
    provider: &Provider,
    redirect_uri: &str,
) -> Result<OAuthClient> {
    let metadata = &provider.metadata;
    if let Some(client) = &oauth.client {
        return Ok(client.for_provider(metadata));
    }
    if let Some(document) = &oauth.metadata_document
        && metadata.client_id_metadata_document_supported == Some(true)
    {
        if !Url::parse(document).is_ok_and(|it| it.scheme() == "https" && it.path() != "/") {
            return Err(auth_error(
                "the URL of the client's metadata document can't be its id",
                "give an https URL with a path, such as https://example.com/client.json",
            ));
        }
        return Ok(OAuthClient::given(document, None));
    }
    let Some(endpoint) = &metadata.registration_endpoint else {
        let message = format!("{:?} doesn't let clients register themselves", metadata.issuer);
        return Err(auth_error(message, REGISTER_MANUALLY));
    };
    let is_public =
        supports(&metadata.token_endpoint_auth_methods_supported, "none") != Some(false);
    let auth_method = if is_public { AuthMethod::None } else { secret_auth_method(metadata) };
    let mut grants = vec!["authorization_code"];
    if supports(&metadata.grant_types_supported, "refresh_token") != Some(false) {
        grants.push("refresh_token");
    }
    let request = json!({
        "client_name": oauth.client_name,
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": grants,
        "response_types": ["code"],
        "token_endpoint_auth_method": auth_method,
    });
    let answer = provider.fetcher.post(endpoint, HeaderMap::new(), request.to_string()).await?;
    let registered: RegistrationResponse = answer.json().map_err(|error| {
        let why = error_description(&answer, &[]).unwrap_or_else(|| error.to_string());
        auth_error(
            format!("{:?} didn't register the client: {why}", metadata.issuer),
            REGISTER_MANUALLY,
        )
    })?;
    let secret = registered.client_secret.filter(|secret| !secret.is_empty());
    let client =
        OAuthClient::given(&registered.client_id, secret.as_deref()).for_provider(metadata);
    let unstated =
        if supports(&metadata.token_endpoint_auth_methods_supported, "none") == Some(true) {
            AuthMethod::None
        } else {
            client.auth_method
        };
    let auth_method = registered.token_endpoint_auth_method.unwrap_or(unstated);
    Ok(OAuthClient { auth_method, redirect_uri: Some(redirect_uri.into()), ..client })
}

fn secret_auth_method(metadata: &Metadata) -> AuthMethod {
    let takes = |method| supports(&metadata.token_endpoint_auth_methods_supported, method);
    match (takes("client_secret_basic"), takes("client_secret_post")) {
        (Some(false), Some(true)) => AuthMethod::ClientSecretPost,
        _ => AuthMethod::ClientSecretBasic,
    }
}
