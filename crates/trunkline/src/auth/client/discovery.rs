//! Finds a server's authorization server from its challenge and metadata (RFC 9728 and RFC 8414).
//!
//! Issuers and resources are kept as text, because a URL parser adds a slash that makes them
//! differ. No document may point into a nearer address space than the one that it came from.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::{Challenge, OAuth, auth_error};
use crate::http::Address;
use crate::http::client::AddressSpace;
use crate::http::client::fetch::Fetcher;
use crate::wire::excerpt;
use crate::{Error, Result};

/// An authorization server, and what it is asked for on behalf of one server.
pub(super) struct Provider {
    pub(super) metadata: Metadata,
    pub(super) resource: String,
    /// The scopes that the server's metadata lists.
    pub(super) scopes: Vec<String>,
    pub(super) fetcher: Fetcher,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Metadata {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) grant_types_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whether a list in the metadata has `item`, or `None` if there is no list.
pub(super) fn supports(list: &Option<Vec<String>>, item: &str) -> Option<bool> {
    list.as_ref().map(|list| list.iter().any(|it| it == item))
}

pub(super) async fn discover(
    oauth: &OAuth,
    server: &Address,
    challenge: &Challenge,
) -> Result<Provider> {
    let mut fetcher = Fetcher::for_address(server);
    // A token is as sensitive as a password, so the server's own URL must pass the same check.
    let url = fetcher.check_url(server.url.as_str())?;
    fetcher.nearest = challenge.address_space;
    let candidates = match &challenge.metadata {
        Some(named) => vec![named.clone()],
        None => {
            [well_known, well_known_at_root].map(|at| at(&url, "oauth-protected-resource")).into()
        }
    };
    let document = match fetch_first::<ResourceMetadata>(&mut fetcher, candidates).await? {
        Err(missing) if challenge.metadata.is_some() => return Err(missing),
        document => document.ok(),
    };
    let issuer = match &document {
        Some(document) => Some(document.issuer_for(&url, oauth.issuer.as_deref())?),
        None => oauth.issuer.as_deref(),
    };
    if oauth.issuer.is_some() {
        fetcher.nearest = AddressSpace::Loopback;
    }
    let metadata = match issuer {
        Some(issuer) => metadata_of_issuer(&mut fetcher, issuer).await?,
        None => metadata_of_origin(&mut fetcher, &url, challenge).await?,
    };
    let (resource, scopes) = match document {
        Some(it) => (it.resource, it.scopes_supported.unwrap_or_default()),
        None if url.path() == "/" => (url.origin().ascii_serialization(), Vec::new()),
        None => (url[..Position::AfterPath].to_owned(), Vec::new()),
    };

    // Checked now, so that nobody signs in only to fail.
    fetcher.check_url(&metadata.token_endpoint)?;
    Ok(Provider { metadata, resource, scopes, fetcher })
}

impl ResourceMetadata {
    fn issuer_for(&self, server: &Url, wanted: Option<&str>) -> Result<&str> {
        if !Url::parse(&self.resource).is_ok_and(|resource| covers(&resource, server)) {
            return Err(auth_error(
                format!(
                    "the server's metadata describes another resource, {:?}",
                    excerpt(&self.resource)
                ),
                "if you trust that URL, use it; otherwise the server's metadata needs correcting",
            ));
        }
        let issuers = self.authorization_servers.as_deref().unwrap_or_default();
        let issuer = issuers.iter().find(|issuer| wanted.is_none_or(|wanted| wanted == *issuer));
        issuer.map(String::as_str).ok_or_else(|| match wanted {
            Some(wanted) => auth_error(
                format!("the server doesn't name {wanted:?} as its authorization server"),
                format!("it names {}; a trailing slash counts", excerpt(&format!("{issuers:?}"))),
            ),
            None => auth_error(
                "the server's metadata names no authorization server",
                "ask whoever runs the server for a token",
            ),
        })
    }
}

/// A token for `resource` is one for the server if the server is at or below it.
fn covers(resource: &Url, server: &Url) -> bool {
    let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == server.origin()
        && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
}

pub(super) async fn metadata_of_issuer(fetcher: &mut Fetcher, issuer: &str) -> Result<Metadata> {
    let url = fetcher.check_url(issuer)?;
    let appended = url[..Position::AfterPath].trim_end_matches('/');
    let candidates = vec![
        well_known(&url, "oauth-authorization-server"),
        well_known(&url, "openid-configuration"),
        format!("{appended}/.well-known/openid-configuration"),
    ];
    let metadata = fetch_first::<Metadata>(fetcher, candidates).await?.map_err(|missing| {
        let message =
            format!("the authorization server {:?} has no metadata: {missing}", excerpt(issuer));
        auth_error(message, "check that the server names its issuer correctly")
    })?;
    if metadata.issuer != issuer {
        return Err(issuer_mismatch(issuer, &metadata));
    }
    Ok(metadata)
}

/// Under revision 2025-03-26 a server is its own authorization server, with or without metadata.
async fn metadata_of_origin(
    fetcher: &mut Fetcher,
    server: &Url,
    challenge: &Challenge,
) -> Result<Metadata> {
    let origin = server.origin().ascii_serialization();
    let candidates = ["oauth-authorization-server", "openid-configuration"]
        .map(|it| well_known_at_root(server, it));
    match fetch_first::<Metadata>(fetcher, candidates.into()).await? {
        // No issuer was named, so any at this origin will do.
        Ok(it) if Url::parse(&it.issuer).is_ok_and(|url| url.origin() == server.origin()) => Ok(it),
        Ok(metadata) => Err(issuer_mismatch(&origin, &metadata)),
        Err(_) if !challenge.is_refusal => Err(auth_error(
            "the server doesn't ask for a login, and has no OAuth metadata",
            "use it without one, or check the URL",
        )),
        Err(_) => Ok(Metadata {
            authorization_endpoint: Some(format!("{origin}/authorize")),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            issuer: origin,
            ..Metadata::default()
        }),
    }
}

fn issuer_mismatch(issuer: &str, metadata: &Metadata) -> Error {
    let (issuer, claimed) = (excerpt(issuer), excerpt(&metadata.issuer));
    auth_error(
        format!("the metadata of {issuer:?} is that of another issuer, {claimed:?}"),
        "the server must name its issuer exactly as the issuer does; a trailing slash counts",
    )
}

/// The first of these documents that exists. Afterwards `fetcher` refuses anything nearer than it.
/// The inner error means that none exists, and the outer that a request failed.
async fn fetch_first<T: DeserializeOwned>(
    fetcher: &mut Fetcher,
    mut candidates: Vec<String>,
) -> Result<Result<T>> {
    candidates.dedup();
    let (mut missing, mut unavailable) = (Error::transport("there is nowhere to look"), None);
    for url in candidates {
        let fetched = fetcher.get(&url).await?;
        match fetched.json() {
            Ok(document) => {
                fetcher.nearest = fetcher.nearest.max(fetched.address_space);
                return Ok(Ok(document));
            }
            Err(error) if fetched.is_unavailable() => unavailable = Some(error),
            Err(error) => missing = error,
        }
    }
    unavailable.map_or(Ok(Err(missing)), Err)
}

fn well_known(url: &Url, name: &str) -> String {
    well_known_at_root(url, name) + url.path().trim_end_matches('/')
}

fn well_known_at_root(url: &Url, name: &str) -> String {
    format!("{}/.well-known/{name}", url.origin().ascii_serialization())
}
