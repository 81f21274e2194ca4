//! Everything on the server's side that is particular to HTTP/1: serving a connection with hyper,
//! its timeouts and keep-alive, and the responses that are written straight to the socket.

mod last_response;
mod monitor;
mod monitored_io;
mod state;

use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use antidote::Mutex;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, Response, Version};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tower_service::Service;

use self::last_response::{refusal_for, send_refusal, send_stream};
use self::monitor::CloseReason;
pub(super) use self::monitor::Monitor;
use self::monitored_io::MonitoredIo;
use self::state::ConnectionState;
use super::Tls;
use super::admission::Admission;
use super::load::{Limit, Registration};
use super::response::LongLived;
use crate::http::BoxError;

pub(super) const ALPN: &[u8] = b"http/1.1";
/// How long a refused client may go on sending before its connection is reset.
const LINGER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, when the server is stopping or at a limit.
const SHORT_LINGER_TIMEOUT: Duration = Duration::from_millis(500);
const USE_HTTPS: &[u8] = b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\n\
    connection: close\r\ncontent-length: 36\r\n\r\nThis port speaks TLS. Use https://.\n";

/// A tower service that hyper can run.
pub(super) trait HttpService:
    Service<Request<Incoming>, Response = Response<Self::Body>, Error: Into<BoxError>> + Clone
{
    type Body: Body<Error: Into<BoxError>> + 'static;
}

impl<S, B> HttpService for S
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    type Body = B;
}

/// What is left to do once the last byte has been written.
enum Close {
    Now,
    AfterRefusal,
    AfterCloseResponse,
}

pub(super) async fn serve(
    stream: std::net::TcpStream,
    tls: Option<Tls>,
    service: impl HttpService,
    registration: Registration,
) {
    let Ok(mut stream) = TcpStream::from_std(stream) else { return };
    let monitor = &registration.monitor;
    // The time that it waited for this thread doesn't count against the client.
    monitor.update(|state| state.since = Instant::now());
    let close = match tls {
        None => serve_requests(&mut stream, service, monitor).await,
        // Boxed, or every plain connection would carry room for TLS.
        Some(tls) => Box::pin(serve_tls(&tls, &mut stream, service, monitor)).await,
    };
    monitor.release();
    // Closing with unread input resets the connection, and the client would never learn why its
    // request was refused.
    let discard = async { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await };
    match close {
        Close::AfterRefusal => tokio::select! {
            _ = timeout(LINGER_TIMEOUT, discard) => {}
            _ = monitor.expired() => {}
        },
        Close::AfterCloseResponse if monitor.load.has_spare_descriptors() => {
            let _ = timeout(SHORT_LINGER_TIMEOUT, discard).await;
        }
        Close::AfterCloseResponse | Close::Now => {}
    }
}

/// The handshake's time counts towards that of the first request's headers.
async fn serve_tls(
    tls: &Tls,
    stream: &mut TcpStream,
    service: impl HttpService,
    monitor: &Arc<Monitor>,
) -> Close {
    let handshake = async {
        let mut first = [0];
        stream.peek(&mut first).await?;
        // An HTTP method starts with a capital letter, and a TLS record doesn't.
        if first[0].is_ascii_uppercase() {
            stream.write_all(USE_HTTPS).await?;
            return stream.shutdown().await.map(|()| None);
        }
        tls.0.accept(stream).await.map(Some)
    };
    let secured = tokio::select! {
        secured = handshake => secured,
        _ = monitor.expired() => return Close::Now,
    };
    match secured {
        Ok(Some(mut secured)) => serve_requests(&mut secured, service, monitor).await,
        Ok(None) => Close::AfterRefusal,
        Err(error) => {
            tracing::debug!("a TLS handshake failed: {error}");
            Close::Now
        }
    }
}

async fn serve_requests(
    io: &mut (impl AsyncRead + AsyncWrite + Unpin),
    service: impl HttpService,
    monitor: &Arc<Monitor>,
) -> Close {
    // hyper is dropped when a response is put here, which `send_stream` then sends.
    let taken_over = &Mutex::new(None);
    let respond = service_fn(move |mut request: Request<Incoming>| {
        let (mut service, in_flight) = (service.clone(), monitor.begin_request());
        let supports_chunked =
            request.version() == Version::HTTP_11 && request.method() != Method::HEAD;
        request.extensions_mut().insert(Admission(monitor.clone()));
        async move {
            poll_fn(|cx| service.poll_ready(cx)).await.map_err(io::Error::other)?;
            let mut response = service.call(request).await.map_err(io::Error::other)?;
            let is_refusal = matches!(response.status().as_u16(), 400..);
            let is_last = in_flight.answered(is_refusal, response.body().size_hint().lower());
            let is_long_lived = response.extensions().get::<LongLived>().is_some();
            if is_long_lived && supports_chunked && monitor.read(|it| it.stall.is_none()) {
                *taken_over.lock() = Some(Box::new((response, in_flight)));
                return pending().await;
            }
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            // The connection is busy for as long as the body lives.
            let count = move |frame: &Frame<_>| {
                frame.data_ref().inspect(|data| in_flight.buffered(*data));
            };
            io::Result::Ok(response.map(|body| body.inspect_frame(count).map_err(io::Error::other)))
        }
    });
    let limits = &monitor.load.limits;
    let mut builder = http1::Builder::new();
    // hyper's own timeout would count the idle time between requests too.
    builder.header_read_timeout(None).max_buf_size(limits.header_size);
    let (reason, can_refuse) = {
        let mut serving = pin!(async {
            let monitored = TokioIo::new(MonitoredIo::new(io, monitor));
            let mut connection = Box::pin(builder.serve_connection(monitored, respond));
            let taken = poll_fn(|cx| match connection.as_mut().poll(cx) {
                Poll::Ready(_ended) => Poll::Ready(None),
                Poll::Pending => {
                    taken_over.lock().take().map_or(Poll::Pending, |it| Some(it).into())
                }
            });
            let Some(taken) = taken.await else { return };
            drop(connection);
            monitor.update(|state| state.read_buffer = 0);
            let (response, in_flight) = *{ taken };
            Box::pin(send_stream(MonitoredIo::new(io, monitor), response, in_flight)).await;
        });
        // In a set it is polled only when it is woken, and not again for every request.
        let mut expiry = FuturesUnordered::from_iter([monitor.expired()]);
        // Input is read first, so that a delay of our own doesn't count as the client's timeout.
        let reason = tokio::select! {
            biased;
            () = &mut serving => match monitor.has_oversized_headers() {
                true => CloseReason::OversizedHeaders,
                false if monitor.read(|it| it.last_was_refused) => return Close::AfterRefusal,
                false => return Close::Now,
            },
            Some(reason) = expiry.next() => reason,
        };
        // Read while the connection lives, since dropping it ends its request.
        (reason, monitor.read(ConnectionState::can_refuse))
    };
    let Some(refusal) = refusal_for(reason, limits).filter(|_| can_refuse) else {
        return Close::Now;
    };
    let _ = timeout(SHORT_LINGER_TIMEOUT, Box::pin(send_refusal(io, refusal))).await;
    // It may have most of a large body still to send, and reads nothing before that.
    if matches!(reason, CloseReason::Evicted(Limit::ReceiveMemory)) {
        monitor.forget_eviction();
        return Close::AfterRefusal;
    }
    Close::AfterCloseResponse
}

/// Answers one request with a status and a text, and closes the connection.
#[cfg(feature = "auth")]
pub(crate) async fn serve_once(
    socket: TcpStream,
    respond: impl Fn(&http::Uri) -> (http::StatusCode, &'static str),
) -> hyper::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let (status, text) = respond(request.uri());
        std::future::ready(Response::builder().status(status).body(String::from(text)))
    });
    http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service).await
}
