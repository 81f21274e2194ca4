//! One connection, from its first byte to its close.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;

use super::Tls;
use super::watchdog::{Watchdog, Watched};

/// How long a refused client may go on sending before its connection is reset.
const LINGER: Duration = Duration::from_secs(10);
const USE_HTTPS: &[u8] = b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\n\
    connection: close\r\ncontent-length: 36\r\n\r\nThis port speaks TLS. Use https://.\n";

pub(super) async fn serve<S, B>(
    stream: std::net::TcpStream,
    tls: Option<Tls>,
    service: S,
    header_timeout: Duration,
    mut stopping: watch::Receiver<bool>,
) where
    S: tower_service::Service<http::Request<Incoming>, Response = http::Response<B>> + Clone,
    S::Error: Into<Box<dyn StdError + Send + Sync>>,
    B: http_body::Body + 'static,
    B::Error: Into<Box<dyn StdError + Send + Sync>>,
{
    let Ok(mut stream) = TcpStream::from_std(stream) else { return };
    // It fails only on a connection that is already dead.
    let _ = stream.set_nodelay(true);
    let watchdog = &Watchdog::new(header_timeout);
    // A connection that comes while the server is stopping still gets one answer.
    stopping.mark_unchanged();
    let conversation = async {
        let Some(tls) = tls else {
            return converse(watchdog.watch(&mut stream), service, watchdog, &mut stopping).await;
        };
        // Boxed, or every plain connection would carry room for TLS.
        let secured = tokio::select! {
            secured = Box::pin(handshake(&tls, &mut stream, watchdog)) => secured,
            Ok(()) = stopping.changed() => return,
        };
        match secured {
            Ok(secured) => converse(secured, service, watchdog, &mut stopping).await,
            Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
        }
    };
    tokio::select! {
        biased;
        () = conversation => {}
        fault = watchdog.expired() => return tracing::debug!("closed a connection that {fault}"),
    }
    // Closing with unread input resets the connection, and the client would never learn why its
    // request was refused.
    if watchdog.ended_with_refusal() && !*stopping.borrow() {
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// Its time counts towards that of the first request's headers.
async fn handshake<'a>(
    tls: &Tls,
    stream: &'a mut TcpStream,
    watchdog: &'a Watchdog,
) -> io::Result<Box<TlsStream<Watched<'a>>>> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first[0].is_ascii_uppercase() {
        watchdog.busy().answered(StatusCode::BAD_REQUEST);
        stream.write_all(USE_HTTPS).await?;
        stream.shutdown().await?;
        return Err(io::Error::other("the client spoke plain HTTP"));
    }
    tls.0.accept(watchdog.watch(stream)).await.map(Box::new)
}

async fn converse<S, B>(
    io: impl AsyncRead + AsyncWrite + Unpin,
    service: S,
    watchdog: &Watchdog,
    stopping: &mut watch::Receiver<bool>,
) where
    S: tower_service::Service<http::Request<Incoming>, Response = http::Response<B>> + Clone,
    S::Error: Into<Box<dyn StdError + Send + Sync>>,
    B: http_body::Body + 'static,
    B::Error: Into<Box<dyn StdError + Send + Sync>>,
{
    let respond = service_fn(move |request| {
        let (mut service, busy) = (service.clone(), watchdog.busy());
        async move {
            poll_fn(|cx| service.poll_ready(cx)).await.map_err(io::Error::other)?;
            let response = service.call(request).await.map_err(io::Error::other)?;
            busy.answered(response.status());
            // The connection is busy for as long as the body lives.
            let hold = move |error| {
                let _ = &busy;
                io::Error::other(error)
            };
            io::Result::Ok(response.map(|body| body.map_err(hold)))
        }
    });
    let is_late = *stopping.borrow_and_update();
    let mut builder = http1::Builder::new();
    // hyper's own timeout would count the idle time between requests too.
    builder.header_read_timeout(None).keep_alive(!is_late);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), respond));
    loop {
        tokio::select! {
            biased;
            _ended = &mut connection => break,
            Ok(()) = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
    }
}
