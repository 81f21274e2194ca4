//! A server's URL, with the headers, proxy and trusted certificates that are used to reach it.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor};
use url::Url;

use super::AddressSpace;
use super::http_client::HttpClient;
use super::streamable::HttpDialer;
use crate::client::Target;
use crate::wire::excerpt;
use crate::{Error, KnownSecrets, Result};

/// Headers that the transport writes, as it does those that start with `Mcp-Param-`.
const RESERVED_HEADERS: [&str; 10] = [
    "accept",
    "accept-encoding",
    "content-length",
    "content-type",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "transfer-encoding",
];
pub(crate) const HIDDEN: &str = "[hidden]";

/// The URL of a server, and the headers to send it.
///
/// TLS trusts the system's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. `HTTPS_PROXY`,
/// `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` are honoured, except that loopback is reached directly.
/// A redirect is followed only within the URL's origin, so the headers go nowhere else.
///
/// Errors show no header's value, and the URL without its password, its query, or any part of its
/// path that is long enough to be a key.
#[derive(Clone)]
pub struct Address {
    pub(crate) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) proxy: Option<Url>,
    pub(super) is_direct: bool,
    pub(super) roots: Vec<TrustAnchor<'static>>,
    pub(super) nearest: AddressSpace,
    pub(super) refusal_note: Option<Arc<str>>,
    #[cfg(feature = "auth")]
    pub(super) oauth: Option<Arc<crate::auth::client::TokenSource>>,
}

impl Address {
    /// An `http` or `https` URL. A user and password in it are sent as Basic authentication.
    pub fn new(url: &str) -> Result<Self> {
        let mut url = parse(url, "the server's URL")?;
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
            headers.insert(AUTHORIZATION, sensitive("authorization", &format!("Basic {pair}"))?);
            let _has_a_host = url.set_username("").and(url.set_password(None));
        }
        Ok(Self {
            url,
            headers,
            proxy: None,
            is_direct: false,
            roots: Vec::new(),
            nearest: AddressSpace::Loopback,
            refusal_note: None,
            #[cfg(feature = "auth")]
            oauth: None,
        })
    }

    /// Sends this header with every request, in place of any earlier one of that name.
    /// One that the transport writes itself, such as `Accept` or `Mcp-Method`, is ignored.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        // The error doesn't quote the name, since a misplaced colon puts the secret value there.
        let name = HeaderName::try_from(name.trim()).map_err(|_| {
            Error::transport("a header's name is empty, or holds a space, a colon or another character that it can't")
        })?;
        let value = sensitive(name.as_str(), value.trim())?;
        if !RESERVED_HEADERS.contains(&name.as_str()) && !name.as_str().starts_with("mcp-param-") {
            self.headers.insert(name, value);
        }
        Ok(self)
    }

    /// Sends `Authorization: Bearer TOKEN` with every request.
    pub fn bearer(self, token: &str) -> Result<Self> {
        self.header(AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))
    }

    /// Adds `note` to the error when the server refuses access, as to say why a token wasn't sent.
    #[must_use]
    pub fn note_on_refusal(self, note: &str) -> Self {
        Self { refusal_note: Some(note.into()), ..self }
    }

    /// Goes through this HTTP proxy, whatever the environment says.
    pub fn proxy(self, url: &str) -> Result<Self> {
        Ok(Self { proxy: Some(parse(url, "the proxy's URL")?), ..self })
    }

    /// Goes through no proxy, whatever the environment says.
    #[must_use]
    pub fn direct(self) -> Self {
        Self { proxy: None, is_direct: true, ..self }
    }

    /// Trusts the certificates in this PEM text as well as the system's.
    pub fn trust(mut self, pem: &[u8]) -> Result<Self> {
        let pem = &crate::http::strip_byte_order_marks(pem);
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if store.is_empty() {
            return Err(Error::transport("the PEM text holds no usable certificate"));
        }
        self.roots.extend(store.roots);
        Ok(self)
    }

    pub(super) fn has_credential(&self) -> bool {
        #[cfg(feature = "auth")]
        if self.oauth.as_ref().is_some_and(|tokens| tokens.has_token()) {
            return true;
        }
        !self.headers.is_empty()
    }

    /// The secrets in a request: the headers' values, keys in the path, and the query's values for
    /// which `is_secret` holds.
    fn sent_secrets(&self, is_secret: fn(&str) -> bool) -> impl Iterator<Item = &str> {
        let headers = self.headers.values().filter_map(|it| str::from_utf8(it.as_bytes()).ok());
        let path = self.url.path().split('/').filter(|segment| may_be_a_key(segment));
        // A server may quote Base64 without its padding.
        let pairs =
            self.url.query().unwrap_or_default().split('&').map(|it| it.trim_end_matches('='));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        headers.chain(path).chain(values.filter(move |value| is_secret(value)))
    }

    /// The secrets to hide in a trace. Short values of the query are left out, since they would
    /// match ordinary words.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.sent_secrets(may_be_a_key)
    }

    /// Hides the secrets that were sent to the server, since servers quote what they refuse.
    pub(super) fn redact(&self, text: &str) -> String {
        self.known_secrets().hide(text).into_owned()
    }

    pub(super) fn known_secrets(&self) -> KnownSecrets {
        let mut secrets = KnownSecrets::default();
        #[cfg(feature = "auth")]
        for token in self.oauth.iter().flat_map(|tokens| tokens.recent_tokens()) {
            secrets.add_whole(&token, HIDDEN);
        }
        self.sent_secrets(|_| true).for_each(|secret| secrets.add(secret, HIDDEN));
        secrets
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        let mut target =
            Self::dialing(address.url.origin().ascii_serialization(), move |label, limits| {
                Ok(Arc::new(HttpDialer(Arc::new(HttpClient::new(address.clone(), label, limits)?))))
            });
        target.is_http = true;
        target
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display_url(&self.url))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&self.to_string()).finish()
    }
}

/// A URL for messages: without its query, or any segment that may be a key.
pub(super) fn display_url(url: &Url) -> String {
    let segments = url.path().split('/').map(|it| if may_be_a_key(it) { HIDDEN } else { it });
    url.origin().ascii_serialization() + &*excerpt(&segments.collect::<Vec<_>>().join("/"))
}

/// Hosted servers put the user's key in the path.
fn may_be_a_key(segment: &str) -> bool {
    segment.len() >= 16
        && !matches!(
            segment,
            "oauth-protected-resource" | "oauth-authorization-server" | "openid-configuration"
        )
}

fn parse(url: &str, what: &str) -> Result<Url> {
    let fault = match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "it must start with http:// or https://".to_owned()
        }
        Err(error) => error.to_string(),
    };
    Err(Error::transport(format!("{what} can't be used: {fault}")))
}

/// A header's value that is kept out of `Debug` output.
pub(crate) fn sensitive(name: &str, value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        Error::transport(format!(
            "the value of the header {name} holds a line break or a control character"
        ))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
