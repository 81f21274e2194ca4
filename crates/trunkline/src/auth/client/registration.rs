//! Who the client is to an authorization server.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::discovery::{Metadata, Provider, lists};
use super::grant::complaint;
use super::{OAuth, failure};
use crate::Result;

const BY_HAND: &str = "register a client with the provider by hand, and give its id";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    pub(super) proof: Proof,
    /// The one that it registered itself with, if it did.
    pub(super) redirect_uri: Option<String>,
}

/// How a client shows its secret to the token endpoint.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    None,
    ClientSecretBasic,
    ClientSecretPost,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<Proof>,
}

impl Identity {
    pub(super) fn given(id: &str, secret: Option<&str>) -> Self {
        let secret = secret.map(str::to_owned);
        Self { id: id.into(), secret, proof: Proof::None, redirect_uri: None }
    }

    /// With the proof that this authorization server takes.
    pub(super) fn towards(&self, metadata: &Metadata) -> Self {
        let proof = if self.secret.is_some() { proof_of_secret(metadata) } else { Proof::None };
        Self { proof, ..self.clone() }
    }
}

/// The client that was given, else its metadata document, else a new registration.
pub(super) async fn identify(
    oauth: &OAuth,
    provider: &Provider,
    redirect_uri: &str,
) -> Result<Identity> {
    let metadata = &provider.metadata;
    if let Some(client) = &oauth.client {
        return Ok(client.towards(metadata));
    }
    if let Some(document) = &oauth.metadata_document
        && metadata.client_id_metadata_document_supported == Some(true)
    {
        if !Url::parse(document).is_ok_and(|it| it.scheme() == "https" && it.path() != "/") {
            return Err(failure(
                "the URL of the client's metadata document can't be its id",
                "give an https URL with a path, such as https://example.com/client.json",
            ));
        }
        return Ok(Identity::given(document, None));
    }
    let Some(endpoint) = &metadata.registration_endpoint else {
        let message = format!("{:?} doesn't let clients register themselves", metadata.issuer);
        return Err(failure(message, BY_HAND));
    };
    let is_public = lists(&metadata.token_endpoint_auth_methods_supported, "none") != Some(false);
    let proof = if is_public { Proof::None } else { proof_of_secret(metadata) };
    let mut grants = vec!["authorization_code"];
    if lists(&metadata.grant_types_supported, "refresh_token") != Some(false) {
        grants.push("refresh_token");
    }
    let request = json!({
        "client_name": oauth.client_name,
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": grants,
        "response_types": ["code"],
        "token_endpoint_auth_method": proof,
    });
    let answer = provider.fetcher.post(endpoint, HeaderMap::new(), request.to_string()).await?;
    let registered: Registered = answer.json().map_err(|error| {
        let why = complaint(&answer, &[]).unwrap_or_else(|| error.to_string());
        failure(format!("{:?} didn't register the client: {why}", metadata.issuer), BY_HAND)
    })?;
    let secret = registered.client_secret.filter(|secret| !secret.is_empty());
    let client = Identity::given(&registered.client_id, secret.as_deref()).towards(metadata);
    let unstated = if lists(&metadata.token_endpoint_auth_methods_supported, "none") == Some(true) {
        Proof::None
    } else {
        client.proof
    };
    let proof = registered.token_endpoint_auth_method.unwrap_or(unstated);
    Ok(Identity { proof, redirect_uri: Some(redirect_uri.into()), ..client })
}

fn proof_of_secret(metadata: &Metadata) -> Proof {
    let takes = |method| lists(&metadata.token_endpoint_auth_methods_supported, method);
    match (takes("client_secret_basic"), takes("client_secret_post")) {
        (Some(false), Some(true)) => Proof::ClientSecretPost,
        _ => Proof::ClientSecretBasic,
    }
}
