//! Raw HTTP requests to a server's address, for proxies and debuggers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::{HeaderMap, Method, Response, StatusCode};

use super::Address;
use super::body::Body;
use super::http_client::HttpClient;
use super::outgoing::Outgoing;
use crate::trace::{LinkTracer, Tracer};
use crate::transport::link::Label;
use crate::{Error, Limits, Result};

/// The body of a response to a [`Sender`], as it arrives. It has no limit on size or time.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

/// Sends raw HTTP requests with an [`Address`]'s TLS, proxy and credentials, for a proxy or a
/// debugger. To call a server's tools, use a [`Client`](crate::Client). Clones share connections.
///
/// A response of any status is `Ok`. An error's outcome is `transport` if nothing was sent, and
/// `outcome_unknown` if the connection broke later.
#[derive(Clone)]
pub struct Sender(Arc<HttpClient>);

impl Sender {
    /// Connects on the first request.
    pub fn new(address: Address) -> Result<Self> {
        Ok(Self(Arc::new(HttpClient::new(address, Label::default(), Limits::default())?)))
    }

    /// Like [`Sender::new`], and records each request in `tracer`, as from `client` to `server`.
    pub fn traced(address: Address, tracer: &Tracer, client: &str, server: &str) -> Result<Self> {
        let label =
            Label { trace: Some(LinkTracer::new(tracer, client, server)), ..Label::default() };
        Ok(Self(Arc::new(HttpClient::new(address, label, Limits::default())?)))
    }

    /// The `Authorization` that an earlier OAuth sign-in to this address gives, if there was one.
    #[cfg(feature = "auth")]
    pub async fn stored_token(&self) -> Result<Option<http::HeaderValue>> {
        let Some(tokens) = self.0.address.token_source() else { return Ok(None) };
        tokens.token(&self.0.address).await
    }

    /// Sends to the address's URL as a client would: it renews a token, and follows a redirect that
    /// keeps the method and the origin. The body is decoded, and the headers are as they came.
    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Chunks>> {
        let outgoing = Outgoing { method, headers, body, ..Outgoing::default() };
        Ok(self.chunked(self.0.send(&outgoing).await?))
    }

    /// Sends once, as a proxy would, to a path and query of the address's origin or else to its
    /// URL. Only `Host`, `Accept-Encoding`, the address's own headers and a proxy's credential are
    /// added. A body that is decompressed loses its `Content-Encoding` and `Content-Length`.
    pub async fn relay(
        &self,
        method: Method,
        path: Option<&str>,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Chunks>> {
        let url = path.map(|path| self.0.address.url.join(path)).transpose().ok();
        let origin = self.0.address.url.origin();
        let url = url.filter(|url| url.as_ref().is_none_or(|url| url.origin() == origin));
        let url = url.ok_or_else(|| Error::transport("the path leads away from the server"))?;
        let outgoing = Outgoing { method, headers, body, is_relayed: true, ..Outgoing::default() };
        let response = self.0.send_once(url.as_ref(), &outgoing, None).await?;
        // The response is passed on as it is, so there is no error to carry the note.
        if let Some(note) = &self.0.address.refusal_note
            && response.status() == StatusCode::UNAUTHORIZED
        {
            tracing::warn!("the server answered HTTP 401. {note}");
        }
        Ok(self.chunked(response))
    }

    /// Hides this address's credentials in text from the server, which may quote them.
    pub fn redact(&self, text: &str) -> String {
        self.0.address.redact(text)
    }

    fn chunked(&self, response: Response<Body>) -> Response<Chunks> {
        let client = self.0.clone();
        response
            .map(|body| body.map(move |it| it.map_err(|it| client.unanswered_error(&it))).boxed())
    }
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sender").field(&self.0.address).finish()
    }
}
