//! Telling clients where to sign in: the metadata of RFC 9728, and the challenges that point to it.

use std::sync::Arc;

use http::header::{ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, ALLOW};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;
use url::{Position, Url};

use super::Verifier;
use crate::endpoint::{BoxFuture, Principal};
use crate::http::server::response::{empty, typed};
use crate::http::{Authenticator, Body, Rejection, Service, bearer_token};
use crate::{Error, Outcome, Result};

/// What can't stand between the quotes of a header's parameter.
const UNQUOTABLE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');

/// A server as its clients and their provider know it.
#[derive(Debug, Clone)]
#[must_use]
pub struct ProtectedResource {
    url: String,
    issuer: String,
    metadata_url: String,
    scopes: Vec<String>,
}

impl ProtectedResource {
    /// Where the metadata is served: at this path, and at this path followed by the resource's own.
    pub const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

    /// `url` is what clients connect to, and `issuer` is who gives them tokens for it. Both are
    /// published exactly as written.
    pub fn new(url: &str, issuer: &str) -> Result<Self> {
        let is_usable =
            |it: &Url| matches!(it.scheme(), "http" | "https") && it.fragment().is_none();
        let parsed = Url::parse(url).ok().filter(is_usable).ok_or_else(|| {
            Error::new(Outcome::Auth, "a resource is an http or https URL with no fragment")
        })?;
        let (origin, path) =
            (parsed.origin().ascii_serialization(), &parsed[Position::BeforePath..]);
        let path = if path == "/" { "" } else { path };
        let metadata_url = format!("{origin}{}{path}", Self::WELL_KNOWN);
        Ok(Self { url: url.into(), issuer: issuer.into(), metadata_url, scopes: Vec::new() })
    }

    /// The scopes that clients should ask their provider for. Tokens aren't checked for them.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Points clients elsewhere for the metadata, as when a proxy passes on only one path.
    pub fn metadata_url(mut self, url: impl Into<String>) -> Self {
        self.metadata_url = url.into();
        self
    }

    /// The response to a request for the metadata, for a router that serves
    /// [`WELL_KNOWN`](Self::WELL_KNOWN) itself. The metadata is public, so any web page may read
    /// it.
    pub fn metadata(&self, method: &Method) -> http::Response<Body> {
        let mut response = match *method {
            Method::GET | Method::HEAD => {
                let mut metadata = json!({
                    "resource": self.url,
                    "authorization_servers": [self.issuer],
                    "bearer_methods_supported": ["header"],
                });
                if !self.scopes.is_empty() {
                    metadata["scopes_supported"] = json!(self.scopes);
                }
                typed(StatusCode::OK, "application/json", metadata.to_string().into_bytes().into())
            }
            Method::OPTIONS => empty(StatusCode::NO_CONTENT),
            _ => Body::text(StatusCode::METHOD_NOT_ALLOWED, "Read this document with GET."),
        };
        let headers = response.headers_mut();
        headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD, OPTIONS"));
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("*"));
        response
    }

    /// Adds the metadata's URL and the scopes to a 401's challenge, so that a client can sign in.
    /// It is for your own [`Authenticator`]. A rejection with no challenge is returned unchanged.
    pub fn add_challenge(&self, rejection: Rejection) -> Rejection {
        let quotable = |text| utf8_percent_encode(text, UNQUOTABLE).to_string();
        let rejection =
            rejection.with_parameter("resource_metadata", &quotable(&self.metadata_url));
        let scopes = self.scopes.join(" ");
        match scopes.as_str() {
            "" => rejection,
            scopes => rejection.with_parameter("scope", &quotable(scopes)),
        }
    }
}

impl Service {
    /// Lets in only callers whose token `verifier` accepts, with the resource's URL as its audience.
    ///
    /// The service also answers with the metadata at [`ProtectedResource::WELL_KNOWN`] and below.
    /// Under a router, mount it there too.
    ///
    /// ```
    /// use trunkline::auth::{ProtectedResource, Verifier};
    ///
    /// let issuer = "https://login.example.com";
    /// let resource = ProtectedResource::new("https://mcp.example.com/mcp", issuer)?;
    /// let service = trunkline::Server::new("demo", "0.1.0").into_frontend()?.into_http();
    /// let service = service.protect(resource, Verifier::new(issuer)?);
    /// # Ok::<(), trunkline::Error>(())
    /// ```
    pub fn protect(self, resource: ProtectedResource, verifier: Verifier) -> Self {
        let url = Url::parse(&resource.url).ok();
        let service = url.iter().filter_map(Url::host_str).fold(self, Self::allow_host);
        let resource = Arc::new(resource);
        service
            .serve_metadata(resource.clone())
            .authenticator(TokenAuthenticator { resource, verifier })
    }
}

struct TokenAuthenticator {
    resource: Arc<ProtectedResource>,
    verifier: Verifier,
}

impl Authenticator for TokenAuthenticator {
    fn authenticate<'a>(
        &'a self,
        request: &'a Parts,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(async move {
            let rejection = match bearer_token(request) {
                Some(token) => match self.verifier.verify(token, &[&self.resource.url]).await {
                    Ok(principal) => return Ok(principal),
                    Err(error) => Rejection::of_token(&error),
                },
                None => Rejection::no_token(),
            };
            Err(self.resource.add_challenge(rejection))
        })
    }
}
