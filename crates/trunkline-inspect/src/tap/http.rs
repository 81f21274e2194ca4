//! A reverse proxy to one server's origin.

use std::convert::Infallible;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{TryFutureExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONNECTION, EXPECT, HOST};
use http::request::Parts;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Address, Body, Sender, refuse_web_page};
use trunkline::trace::Tracer;
use trunkline::{Error, Result};

use super::{CLIENT, SERVER};

/// A request's body is held whole. This is well past what servers take, so that they do the refusing.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// These apply to one connection only, as do the headers that `Connection` names.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

type Relayed = Response<UnsyncBoxBody<Bytes, Error>>;

/// A tower service that passes each request on to a server, with the address's credentials.
///
/// `/mcp` stands for the address's URL, and any other path for that path of its origin. It keeps web
/// pages out, but not other machines: give it a listener on loopback.
#[derive(Debug, Clone)]
pub struct Proxy(Sender);

impl Proxy {
    /// Opens no connection yet.
    pub fn new(server: Address, tracer: &Tracer) -> Result<Self> {
        Sender::traced(server, tracer, CLIENT, SERVER).map(Self)
    }

    /// The error is the status and the reason for a response of the proxy's own.
    async fn relay<B>(self, request: Request<B>) -> Result<Relayed, (StatusCode, String)>
    where
        B: http_body::Body<Error: std::error::Error + Send + Sync + 'static>,
    {
        let (head, body) = request.into_parts();
        if let Some(refusal) = refuse_web_page(&head) {
            tracing::warn!("refused a request whose Host or Origin isn't this machine's");
            return Ok(boxed(refusal));
        }
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(unreadable)?;
        let Parts { method, uri, mut headers, .. } = head;
        remove_hop_by_hop(&mut headers);
        for name in [HOST, EXPECT] {
            headers.remove(name);
        }
        if !headers.contains_key(AUTHORIZATION) {
            // Without a token the server sends its challenge, and that is recorded.
            let token = self.0.stored_token().await.inspect_err(|it| tracing::warn!("{it}"));
            headers.extend(token.ok().flatten().map(|token| (AUTHORIZATION, token)));
        }
        let path = uri.path_and_query().map(|it| it.as_str()).filter(|it| *it != "/mcp");
        let response = self.0.relay(method, path, headers, body.to_bytes()).await;
        let mut response = response.map_err(|it| (StatusCode::BAD_GATEWAY, it.message().into()))?;
        remove_hop_by_hop(response.headers_mut());
        Ok(response.map(|chunks| StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()))
    }
}

impl<B> tower_service::Service<Request<B>> for Proxy
where
    B: http_body::Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    type Response = Relayed;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Relayed, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Box::pin(self.clone().relay(request).or_else(|it| async { Ok(error_response(it)) }))
    }
}

fn unreadable(error: Box<dyn std::error::Error + Send + Sync>) -> (StatusCode, String) {
    if error.is::<LengthLimitError>() {
        let why = format!("a request is larger than the limit of {MAX_REQUEST_BYTES} bytes");
        return (StatusCode::PAYLOAD_TOO_LARGE, why);
    }
    (StatusCode::BAD_REQUEST, format!("a request was cut short: {error}"))
}

fn error_response((status, why): (StatusCode, String)) -> Relayed {
    tracing::warn!("{why}");
    boxed(Body::text(status, &format!("trunkline tap: {why}")))
}

fn boxed(response: Response<Body>) -> Relayed {
    response.map(|body| body.map_err(|never| match never {}).boxed_unsync())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let values = headers.get_all(CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let named: Vec<_> =
        values.flat_map(|it| it.split(',')).map(|it| it.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
