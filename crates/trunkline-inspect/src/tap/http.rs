//! A reverse proxy to one server's origin.

use std::convert::Infallible;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::TryStreamExt;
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

    async fn relay(&self, head: Parts, body: Bytes) -> Result<Relayed> {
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
        let mut response = self.0.relay(method, path, headers, body).await?;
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
        let (proxy, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            if let Some(refusal) = refuse_web_page(&head) {
                tracing::warn!("refused a request whose Host or Origin isn't this machine's");
                return Ok(boxed(refusal));
            }
            let body = match read(body).await {
                Ok(body) => body,
                Err((status, why)) => return Ok(error_response(status, &why)),
            };
            let relayed = proxy.relay(head, body).await;
            Ok(relayed.unwrap_or_else(|it| error_response(StatusCode::BAD_GATEWAY, it.message())))
        })
    }
}

async fn read<B>(body: B) -> Result<Bytes, (StatusCode, String)>
where
    B: http_body::Body<Error: std::error::Error + Send + Sync + 'static>,
{
    match Limited::new(body, MAX_REQUEST_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a request is larger than the limit of {MAX_REQUEST_BYTES} bytes"),
        )),
        Err(error) => Err((StatusCode::BAD_REQUEST, format!("a request was cut short: {error}"))),
    }
}

fn error_response(status: StatusCode, why: &str) -> Relayed {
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
