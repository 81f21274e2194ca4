//! One connection, from its first byte to its close.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::watchdog::Watchdog;

/// How long a refused client may go on sending before its connection is reset.
const LINGER: Duration = Duration::from_secs(10);

pub(super) async fn serve<S, B>(
    stream: std::net::TcpStream,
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
    {
        let io = TokioIo::new(watchdog.watch(&mut stream));
        let mut connection = pin!(builder.serve_connection(io, respond));
        let mut expired = pin!(watchdog.expired());
        loop {
            tokio::select! {
                biased;
                _ended = &mut connection => break,
                fault = &mut expired => return tracing::debug!("closed a connection that {fault}"),
                Ok(()) = stopping.changed() => connection.as_mut().graceful_shutdown(),
            }
        }
    }
    // Closing with unread input resets the connection, and the client would never learn why its
    // request was refused.
    if watchdog.ended_with_refusal() && !*stopping.borrow() {
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}
