//! Accepting connections, and giving each to one thread for its whole life.

use std::convert::Infallible;
use std::error::Error as StdError;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::num::NonZero;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use http::StatusCode;
use hyper::body::Incoming;
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Body, GRACE, Service, Tls, connection};
use crate::endpoint::BoxFuture;
use crate::{Error, Limits, Result};

/// How long to leave the backlog alone after a failure to accept, such as having no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// An HTTP/1.1 server with a thread for each core.
///
/// A request stays on the thread that read it, which is cheaper than moving work between threads.
/// So a handler that blocks holds up its neighbours: use `tokio::task::spawn_blocking`.
///
/// A connection is closed if it is slow with its headers, stays idle for two minutes, or reads
/// nothing of a response for 30 seconds.
#[derive(Debug)]
#[must_use]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    threads: usize,
    header_timeout: Option<Duration>,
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
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self { socket, address, threads, header_timeout: None, tls: None })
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

    /// Sets the time to send a request's headers. The default is [`Limits::header_timeout`].
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.header_timeout = Some(timeout);
        self
    }

    /// Serves https instead of http. A handshake counts towards [`Listener::header_timeout`].
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Serves `service` at `/mcp` until `shutdown` completes. Then it ends subscriptions, and gives
    /// running calls ten seconds to finish.
    pub async fn serve_mcp(
        mut self,
        service: Service,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        self.header_timeout.get_or_insert(service.limits().header_timeout);
        let at_mcp = AtMcp(service.clone());
        let shutdown = async move {
            shutdown.await;
            service.drain().await;
        };
        self.serve(at_mcp, shutdown).await
    }

    /// Serves any tower service, such as an axum router, until `shutdown` completes. Then it gives
    /// running requests ten seconds to finish. See [`Service::drain`].
    pub async fn serve<S, B>(self, service: S, shutdown: impl Future<Output = ()>) -> Result<()>
    where
        S: tower_service::Service<http::Request<Incoming>, Response = http::Response<B>>,
        S: Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<Box<dyn StdError + Send + Sync>>,
        B: http_body::Body<Data: Send> + Send + 'static,
        B::Error: Into<Box<dyn StdError + Send + Sync>>,
    {
        let mut workers = Workers::start(self.threads).await.map_err(|error| {
            Error::transport(format!("can't start the server's threads: {error}"))
        })?;
        let header_timeout = self.header_timeout.unwrap_or(Limits::default().header_timeout);
        let stopping = watch::Sender::new(false);
        let mut connections = JoinSet::new();
        let mut stop = pin!(async {
            shutdown.await;
            stopping.send_replace(true);
        });
        let mut grace = pin!(sleep(GRACE));
        // Accepting goes on while calls finish: a client may need a new connection to answer one,
        // and a load balancer to learn that we are stopping.
        while !(*stopping.borrow() && connections.is_empty()) {
            let is_stopping = *stopping.borrow();
            tokio::select! {
                () = &mut stop, if !is_stopping => grace.set(sleep(GRACE)),
                () = &mut grace, if is_stopping => break,
                Some(_) = connections.join_next() => {}
                stream = self.accept() => {
                    let (service, stopping) = (service.clone(), stopping.subscribe());
                    let tls = self.tls.clone();
                    let serving = connection::serve(stream, tls, service, header_timeout, stopping);
                    connections.spawn_on(serving, workers.next());
                }
            }
        }
        Ok(())
    }

    /// The stream is taken off this runtime, so that the thread that serves it also waits for it.
    async fn accept(&self) -> std::net::TcpStream {
        loop {
            let accepted = self.socket.accept().await;
            match accepted.and_then(|(stream, _)| TcpStream::into_std(stream)) {
                Ok(stream) => return stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("can't accept a connection on {}: {error}", self.address);
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

/// Single-threaded runtimes, which take turns. Their threads end a while after this is dropped:
/// a call may have started a task there that is yet to be stopped in good order, such as the one
/// that tends a child process.
#[derive(Default)]
struct Workers {
    runtimes: Vec<Handle>,
    turn: usize,
    _keep_running: Vec<oneshot::Sender<Infallible>>,
}

impl Workers {
    async fn start(count: usize) -> io::Result<Self> {
        let mut workers = Self::default();
        let own = Some(Handle::current());
        workers
            .runtimes
            .extend(own.filter(|it| it.runtime_flavor() == RuntimeFlavor::CurrentThread));
        while workers.runtimes.len() < count {
            let (started, runtime) = oneshot::channel();
            let (keep_running, stopped) = oneshot::channel();
            std::thread::Builder::new().name("trunkline-http".into()).spawn(move || {
                match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        let _ = started.send(Ok(runtime.handle().clone()));
                        runtime.block_on(stopped.then(|_| sleep(GRACE)));
                    }
                    Err(error) => drop(started.send(Err(error))),
                }
            })?;
            workers.runtimes.push(runtime.await.map_err(io::Error::other)??);
            workers._keep_running.push(keep_running);
        }
        Ok(workers)
    }

    fn next(&mut self) -> &Handle {
        self.turn = (self.turn + 1) % self.runtimes.len();
        &self.runtimes[self.turn]
    }
}

#[derive(Clone)]
struct AtMcp(Service);

impl tower_service::Service<http::Request<Incoming>> for AtMcp {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Incoming>) -> Self::Future {
        match request.uri().path() {
            "/mcp" | "/mcp/" => self.0.call(request),
            #[cfg(feature = "auth")]
            path if self.0.metadata_at(path).is_some() => self.0.call(request),
            _ => Box::pin(ready(Ok(Body::text(StatusCode::NOT_FOUND, "MCP is served at /mcp")))),
        }
    }
}
