//! Single requests for the small documents of authorization: metadata, keys and tokens.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use rustls::RootCertStore;
use serde::de::DeserializeOwned;
use url::Url;

use super::address::show;
use super::agent::Agent;
use super::outgoing::Outgoing;
use super::route::is_loopback;
use super::{Address, Zone};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result};

const LARGEST: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(15);

/// Fetches over https, or http on loopback, within a size and a time. It sends no header of any
/// server's, and follows no redirect to another origin.
#[derive(Clone)]
pub(crate) struct Fetcher {
    proxy: Option<Url>,
    roots: RootCertStore,
    nearest: Zone,
}

/// A whole response, whatever its status.
pub(crate) struct Fetched {
    pub(crate) status: StatusCode,
    /// Where it came from.
    pub(crate) zone: Zone,
    body: bytes::Bytes,
    shown: String,
}

impl Default for Fetcher {
    /// For URLs that the operator chose, which may be anywhere.
    fn default() -> Self {
        Self { proxy: None, roots: RootCertStore::empty(), nearest: Zone::Loopback }
    }
}

impl Fetcher {
    /// With the proxy and the trusted certificates of `address`.
    pub(crate) fn like(address: &Address) -> Self {
        Self { proxy: address.proxy.clone(), roots: address.roots.clone(), ..Self::default() }
    }

    /// Refuses hosts that are nearer than `nearest`.
    pub(crate) fn no_nearer_than(self, nearest: Zone) -> Self {
        Self { nearest, ..self }
    }

    /// The JSON document at `url`. Any status but success is an error.
    pub(crate) async fn json<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        self.get(url).await?.json()
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Fetched> {
        self.fetch(url, Outgoing::get_json()).await
    }

    /// The body is JSON, unless `headers` name another type.
    pub(crate) async fn post(
        &self,
        url: &str,
        headers: HeaderMap,
        body: String,
    ) -> Result<Fetched> {
        let mut post = Outgoing::post(body);
        post.headers.extend(Outgoing::get_json().headers);
        post.headers.extend(headers);
        self.fetch(url, post).await
    }

    /// Parses a URL, and refuses one that isn't to be fetched or shown to a browser.
    pub(crate) fn admit(&self, url: &str) -> Result<Url> {
        let refused = |what: &str, why: &str| {
            Error::new(Outcome::Auth, format!("{what} can't be used for authorization: {why}"))
        };
        let url = Url::parse(url).map_err(|error| refused("a URL", &error.to_string()))?;
        let why = match url.scheme() {
            "http" if !is_loopback(&url) => "it must be https, unless it is on loopback",
            "http" | "https" if !url.username().is_empty() || url.password().is_some() => {
                "it holds a user or a password"
            }
            "http" | "https" if Zone::written_in(&url).is_some_and(|it| it < self.nearest) => {
                "it is a loopback or private address, and the server that named it is farther away"
            }
            "http" | "https" => return Ok(url),
            _ => return Err(refused("a URL", "it must start with https://")),
        };
        Err(refused(&show(&url), why))
    }

    async fn fetch(&self, url: &str, outgoing: Outgoing<'_>) -> Result<Fetched> {
        let mut address = Address::new(self.admit(url)?.as_str())?;
        (address.proxy, address.roots) = (self.proxy.clone(), self.roots.clone());
        address.nearest = self.nearest;
        let (shown, origin) = (address.to_string(), address.url.origin().ascii_serialization());
        let limits = Limits { message_size: LARGEST, ..Limits::default() };
        let agent = Agent::new(
            address,
            Label { name: origin.as_str().into(), ..Label::default() },
            limits,
        )?;
        let exchange = async {
            let (head, body) = agent.follow(&outgoing, None).await?.into_parts();
            let zone = agent.pool.route.zone(&agent.address.url);
            Ok(Fetched { status: head.status, zone, body: agent.read(body).await?, shown })
        };
        let late = format!("{origin} didn't answer within {} seconds", PATIENCE.as_secs());
        let fetched = tokio::time::timeout(PATIENCE, exchange).await;
        // Whatever became of this request, the call that it was made for was not sent.
        fetched
            .unwrap_or_else(|_| Err(agent.located(Error::transport(late))))
            .map_err(|error| error.with_outcome(Outcome::Transport))
    }
}

impl Fetched {
    /// The body of a successful response. The error quotes none of it, since it may hold a token.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let failed = |message| Error::new(Outcome::Http, message).with_http_status(self.status);
        if !self.status.is_success() {
            return Err(failed(format!("{} answered HTTP {}", self.shown, self.status)));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let text = error.to_string();
            let fault = match text.split_once(" at line") {
                Some((missing, _)) if missing.starts_with("missing field") => missing,
                _ if error.is_data() => "a field has the wrong type",
                _ => "it isn't JSON",
            };
            failed(format!("the document at {} can't be used: {fault}", self.shown))
        })
    }

    /// Whether the status says only that there is no answer just now.
    pub(crate) fn is_unavailable(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }

    /// The body, whatever the status.
    pub(crate) fn json_anyway<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}
