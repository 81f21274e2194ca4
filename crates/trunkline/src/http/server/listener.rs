//! Accepting connections, and giving each to one thread for its whole life.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::num::NonZero;

use hyper::body::Incoming;
use socket2::SockRef;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::acceptor::Acceptor;
use super::load::Load;
use super::socket::BACKLOG;
use super::workers::Workers;
use super::{Service, Tls, http1};
use crate::http::BoxError;
use crate::http::descriptors::raise_descriptor_limit;
use crate::{Error, Limits, Result};

/// What a thread's runtime holds open.
const THREAD_DESCRIPTORS: usize = 4;

/// An HTTP/1.1 server with a thread for each core.
///
/// A request stays on the thread that read it, which is cheaper than moving work between threads.
/// So a handler that blocks holds up its neighbours: use `tokio::task::spawn_blocking`.
///
/// A connection is closed if it is slow with its headers, stays idle for two minutes, or reads
/// nothing of a response for 30 seconds. Every [`Service`] behind one listener shares its
/// [`Limits`] on load. Serving raises the process's soft limit on descriptors to the hard one.
#[derive(Debug)]
#[must_use]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    threads: usize,
    limits: Option<Limits>,
    reserved_descriptors: usize,
    tls: Option<Tls>,
}

impl Listener {
    /// Listens on an address such as `127.0.0.1:8000`. Port 0 takes any free port.
    pub async fn bind(address: impl ToSocketAddrs + std::fmt::Display) -> Result<Self> {
        let failed = |error: io::Error| {
            let failure = Error::transport(format!("can't listen on {address}: {error}"));
            let help = match error.kind() {
                io::ErrorKind::AddrInUse => {
                    "stop the program that has this port, or choose another"
                }
                _ => "give an address of this machine and a free port, such as 127.0.0.1:8000",
            };
            failure.with_detail("help", help)
        };
        let socket = TcpListener::bind(&address).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        SockRef::from(&socket).listen(BACKLOG).map_err(failed)?;
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self { socket, address, threads, limits: None, reserved_descriptors: 0, tls: None })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets the number of threads. The thread of a single-threaded runtime counts as the first.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }

    /// Sets the limits on connections, on all requests together, and on draining. Without this,
    /// [`Listener::serve_mcp`] takes its service's.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// How many file descriptors the process may have. This raises the soft limit, as serving does.
    pub fn descriptor_limit() -> usize {
        raise_descriptor_limit()
    }

    /// Keeps so many file descriptors from clients, for the rest of the process. A quarter of the
    /// process's limit is kept anyway, and never more than seven eighths. Serving logs a warning if
    /// that cuts the connections to under 1,024.
    pub fn reserve_descriptors(mut self, count: usize) -> Self {
        self.reserved_descriptors = count;
        self
    }

    /// Serves https instead of http. A handshake counts towards [`Limits::header_timeout`].
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Serves `service` at `/mcp` until `shutdown` completes. Then it ends subscriptions, and gives
    /// running calls [`Limits::drain_timeout`] to finish.
    pub async fn serve_mcp(
        mut self,
        service: Service,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        self.limits.get_or_insert(*service.limits());
        self.serve_and_drain(service.only_at_mcp(), shutdown, service.drain()).await
    }

    /// Serves any tower service, such as an axum router, until `shutdown` completes. Then it gives
    /// running requests [`Limits::drain_timeout`] to finish.
    pub async fn serve<S, B>(self, service: S, shutdown: impl Future<Output = ()>) -> Result<()>
    where
        S: tower_service::Service<http::Request<Incoming>, Response = http::Response<B>>,
        S: Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        self.serve_and_drain(service, shutdown, ready(())).await
    }

    /// Like [`Listener::serve`], but once `shutdown` completes it also runs `drain`, such as
    /// [`Service::drain`], and waits for it within the same deadline.
    pub async fn serve_and_drain<S, B>(
        self,
        service: S,
        shutdown: impl Future<Output = ()>,
        drain: impl Future<Output = ()>,
    ) -> Result<()>
    where
        S: tower_service::Service<http::Request<Incoming>, Response = http::Response<B>>,
        S: Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut workers = Workers::start(self.threads).await.map_err(|error| {
            Error::transport(format!("can't start the server's threads: {error}"))
        })?;
        let reserved = self.reserved_descriptors.saturating_add(self.threads * THREAD_DESCRIPTORS);
        let load = Load::new(self.limits.unwrap_or_default(), raise_descriptor_limit(), reserved);
        let (tls, shared) = (self.tls, load.clone());
        let start = move |stream, tasks: &mut JoinSet<()>| {
            let serving = http1::serve(stream, tls.clone(), service.clone(), shared.register());
            tasks.spawn_on(serving, workers.next());
        };
        let mut acceptor = Acceptor::new(self.socket, load.clone(), start);
        acceptor.accept_until(shutdown).await;
        load.stop();
        let drain_timeout = load.limits.drain_timeout;
        if timeout(drain_timeout, acceptor.drain(drain)).await.is_err() {
            tracing::warn!(
                "gave up on what was still running after {drain_timeout:?} (drain_timeout)"
            );
        }
        Ok(())
    }
}
