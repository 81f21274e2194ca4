//! Plain HTTP to a server's address, for tools that look at the protocol from outside.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::{HeaderMap, Method, Response, StatusCode};

use super::Address;
use super::agent::Agent;
use super::body::Body;
use super::outgoing::Outgoing;
use crate::trace::{Parties, Tracer};
use crate::transport::link::Label;
use crate::{Error, Limits, Result};

/// A response's body as it arrives. It has no limit on size or time.
#[doc(hidden)]
pub type Chunks = BoxStream<'static, Result<Bytes>>;

/// Sends requests that the caller wrote, with an [`Address`]'s TLS, proxy and credentials.
///
/// A response of any status is `Ok`. An error's outcome is `transport` if nothing was sent, and
/// `outcome_unknown` if the connection broke later.
#[derive(Clone)]
#[doc(hidden)]
pub struct Sender(Arc<Agent>);

impl Sender {
    /// Opens no connection yet.
    pub fn new(address: Address) -> Result<Self> {
        Ok(Self(Arc::new(Agent::new(address, Label::default(), Limits::default())?)))
    }

    /// [`Sender::new`], with every exchange recorded on a link between parties of these names.
    pub fn traced(address: Address, tracer: &Tracer, client: &str, server: &str) -> Result<Self> {
        let label = Label { trace: Some(Parties::new(tracer, client, server)), ..Label::default() };
        Ok(Self(Arc::new(Agent::new(address, label, Limits::default())?)))
    }

    /// The `Authorization` that an earlier OAuth sign-in to this address gives, if there was one.
    #[cfg(feature = "auth")]
    pub async fn stored_token(&self) -> Result<Option<http::HeaderValue>> {
        let address = &self.0.address;
        match &address.oauth {
            Some(session) if !address.headers.contains_key(http::header::AUTHORIZATION) => {
                session.token(address).await
            }
            _ => Ok(None),
        }
    }

    /// Sends to the address's URL as a client would: it renews a token, and follows a redirect that
    /// keeps the method and the origin. The body is decoded, and the headers are as they came.
    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Chunks>> {
        Ok(self.chunked(self.0.send(&Outgoing::written(method, headers, body)).await?))
    }

    /// Sends once, to a path and query of the address's origin or else to its URL. Only `Host`,
    /// `Accept-Encoding`, the address's own headers and a proxy's credential are added. A body that
    /// is decoded loses the headers that spoke of its coding.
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
        let outgoing = Outgoing::written(method, headers, body).relayed();
        let response = self.0.send_to(url.as_ref(), &outgoing, None).await?;
        // The response is passed on as it is, so there is no error to carry the note.
        if let Some(note) = &self.0.address.refusal_note
            && response.status() == StatusCode::UNAUTHORIZED
        {
            tracing::warn!("the server answered HTTP 401. {note}");
        }
        Ok(self.chunked(response))
    }

    /// A server's text without the credentials that were sent to it.
    pub fn redact(&self, text: &str) -> String {
        self.0.address.redact(text)
    }

    fn chunked(&self, response: Response<Body>) -> Response<Chunks> {
        let agent = self.0.clone();
        response.map(|body| body.map(move |it| it.map_err(|it| agent.unanswered(&it))).boxed())
    }
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sender").field(&self.0.address).finish()
    }
}
