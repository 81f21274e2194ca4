//! Single requests for the small documents of authorization: metadata, keys and tokens.

use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use rustls::pki_types::TrustAnchor;
use serde::de::DeserializeOwned;
use url::Url;

use super::address::display_url;
use super::http_client::HttpClient;
use super::outgoing::{JSON, Outgoing};
use super::route::is_loopback;
use super::{Address, AddressSpace};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result, wire};

const MAX_DOCUMENT_SIZE: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);

/// Fetches over https, or http on loopback, with limits on size and time. It sends none of the MCP
/// server's headers, and follows no redirect to another origin. The default is for URLs that the
/// operator chose, which may be anywhere.
#[derive(Clone, Default)]
pub(crate) struct Fetcher {
    proxy: Option<Url>,
    roots: Vec<TrustAnchor<'static>>,
    /// Hosts in a nearer address space are refused.
    pub(crate) nearest: AddressSpace,
}

/// A whole response, whatever its status.
pub(crate) struct Fetched {
    pub(crate) status: StatusCode,
    /// Where it came from.
    pub(crate) address_space: AddressSpace,
    pub(crate) body: bytes::Bytes,
    shown_url: String,
}

impl Fetcher {
    /// With the proxy and the trusted certificates of `address`.
    pub(crate) fn for_address(address: &Address) -> Self {
        Self { proxy: address.proxy.clone(), roots: address.roots.clone(), ..Self::default() }
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Fetched> {
        self.fetch(url, Outgoing::accepting(Method::GET, JSON)).await
    }

    /// The body is JSON, unless `headers` name another type.
    pub(crate) async fn post(
        &self,
        url: &str,
        headers: HeaderMap,
        body: String,
    ) -> Result<Fetched> {
        let mut post = Outgoing::post(body);
        post.headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        post.headers.extend(headers);
        self.fetch(url, post).await
    }

    /// Parses a URL, and refuses one that is unsafe to fetch or to open in a browser.
    pub(crate) fn check_url(&self, url: &str) -> Result<Url> {
        let refused = |what: &str, why: &str| {
            Error::new(Outcome::Auth, format!("{what} can't be used for authorization: {why}"))
        };
        let url = Url::parse(url).map_err(|error| refused("a URL", &error.to_string()))?;
        let is_too_near = AddressSpace::of_literal(&url).is_some_and(|it| it < self.nearest);
        let why = if !matches!(url.scheme(), "http" | "https") {
            return Err(refused("a URL", "it must start with https://"));
        } else if url.scheme() == "http" && !is_loopback(&url) {
            "it must be https, unless it is on loopback"
        } else if !url.username().is_empty() || url.password().is_some() {
            "it holds a user or a password"
        } else if is_too_near {
            "it is a loopback or private address, and the server that named it is farther away"
        } else {
            return Ok(url);
        };
        Err(refused(&display_url(&url), why))
    }

    async fn fetch(&self, url: &str, outgoing: Outgoing<'_>) -> Result<Fetched> {
        let mut address = Address::new(self.check_url(url)?.as_str())?;
        (address.proxy, address.roots) = (self.proxy.clone(), self.roots.clone());
        address.nearest = self.nearest;
        let (shown_url, origin) = (address.to_string(), address.url.origin().ascii_serialization());
        let limits = Limits { message_size: MAX_DOCUMENT_SIZE, ..Limits::default() };
        let label = Label { name: origin.as_str().into(), ..Label::default() };
        let client = HttpClient::new(address, label, limits)?;
        let exchange = async {
            let (head, body) = client.send_with_redirects(&outgoing, None).await?.into_parts();
            let address_space = client.pool.route.address_space(&client.address.url);
            let body = client.read(body, wire::lossy_utf8).await?;
            Ok(Fetched { status: head.status, address_space, body, shown_url })
        };
        let late = format!("{origin} didn't answer within {} seconds", FETCH_TIMEOUT.as_secs());
        let fetched = crate::time::timeout(FETCH_TIMEOUT, exchange).await;
        // Whatever happened to this request, the MCP call that needed it was not sent.
        fetched
            .unwrap_or_else(|_| Err(client.with_url(Error::transport(late))))
            .map_err(|error| error.with_outcome(Outcome::Transport))
    }
}

impl Fetched {
    /// The body of a successful response. The error quotes none of it, since it may hold a token.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let failed = |message| Error::new(Outcome::Http, message).with_http_status(self.status);
        if !self.status.is_success() {
            return Err(failed(format!("{} answered HTTP {}", self.shown_url, self.status)));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let text = error.to_string();
            let fault = match text.split_once(" at line") {
                Some((missing, _)) if missing.starts_with("missing field") => missing,
                _ if error.is_data() => "a field has the wrong type",
                _ => "it isn't JSON",
            };
            failed(format!("the document at {} can't be used: {fault}", self.shown_url))
        })
    }

    /// Whether the status is a temporary failure.
    pub(crate) fn is_unavailable(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }
}
