//! Everything on the client's side that is particular to HTTP/1: a pool of connections to one
//! origin, how long they are kept alive, and how a request names its target.
//!
//! The pool is our own, because only hyper's bare connection can say that a request was never
//! written. That tells a call that is safe to repeat from one that may have run.
//!
//! A call that crosses the server's close on the wire has an unknown outcome, and can't be sent
//! again. So a connection is given up well before the server would close it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use antidote::Mutex;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CONNECTION, HOST};
use http::response::Parts;
use http::{HeaderMap, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use tokio::runtime::{self, Handle};
use tokio::task;
use tokio::time::{Instant, sleep, timeout};
use url::{Position, Url};

use super::route::Route;
use crate::http::BoxError;
use crate::task::Task;

pub(super) const ALPN: &[u8] = b"http/1.1";
const MAX_IDLE_CONNECTIONS: usize = 256;
/// A connection's read buffer grows to this, which also limits a response's headers.
const MAX_BUFFER_SIZE: usize = 64 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long to wait for the end of a response that is no longer needed, to reuse its connection.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// For a server that sends no timeout. Gunicorn closes after two seconds, and Node and uvicorn
/// after five.
const DEFAULT_IDLE_LIMIT: Duration = Duration::from_secs(1);
/// A proxy may pass on the hint of the server behind it, and close sooner itself.
const MAX_IDLE_LIMIT: Duration = Duration::from_secs(4);
/// A close that comes sooner is more likely a restart than a timeout.
const MIN_SERVER_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Pool {
    pub(super) route: Route,
    idle: Mutex<IdleConnections>,
}

#[derive(Default)]
struct IdleConnections {
    /// Each with the time since when it is idle, the oldest first.
    connections: VecDeque<(Instant, Connection)>,
    /// The longest safe idle time, learned from the last connection that the server closed.
    limit: Option<Duration>,
    /// Runs while there are any.
    sweeper: Option<Task>,
}

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// Where its task runs. Using it from another runtime would wake a second thread each time.
    runtime: runtime::Id,
    /// The task that drives it.
    driver: task::Id,
    /// How long it may stay idle, according to its last response.
    idle_limit: Duration,
}

pub(super) enum SendError {
    NotSent(BoxError),
    Unanswered(BoxError),
}

/// A response's bytes. Its connection returns to the pool at the end, or closes if dropped sooner.
pub(super) struct RawBody {
    incoming: Incoming,
    lease: Option<(Arc<Pool>, Connection)>,
}

impl Pool {
    pub(super) fn new(route: Route) -> Arc<Self> {
        Arc::new(Self { route, idle: Mutex::default() })
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<RawBody>, SendError> {
        loop {
            let (mut connection, idle_for) = match self.take_idle() {
                Some((since, connection)) => (connection, Some(since.elapsed())),
                None => (self.open().await.map_err(SendError::NotSent)?, None),
            };
            if idle_for.is_some() && connection.sender.ready().await.is_err() {
                continue;
            }
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    connection.idle_limit = idle_limit(&response);
                    let lease = Some((self.clone(), connection));
                    return Ok(response.map(|incoming| RawBody { incoming, lease }));
                }
                Err(error) => error,
            };
            if let Some(idle_for) = idle_for {
                self.idle.lock().record_close(idle_for);
            }
            match error.take_message() {
                Some(unsent) if idle_for.is_some() => request = unsent,
                Some(_) => return Err(SendError::NotSent(error.into_error().into())),
                None => return Err(SendError::Unanswered(error.into_error().into())),
            }
        }
    }

    /// Closes the idle connections. After one has broken, the others are suspect.
    pub(super) fn close_idle(&self) {
        self.idle.lock().connections.clear();
    }

    /// A server that is stopping closes its idle connections next, perhaps during a request.
    pub(super) fn close_idle_if_stopping(&self, response: &Parts) {
        if response.status == StatusCode::SERVICE_UNAVAILABLE
            && response.headers.get(CONNECTION).is_some_and(|it| it == "close")
        {
            self.close_idle();
        }
    }

    async fn open(self: &Arc<Self>) -> Result<Connection, BoxError> {
        let socket = self.route.open().await?;
        let (sender, driver) =
            http1::Builder::new().max_buf_size(MAX_BUFFER_SIZE).handshake(socket).await?;
        let pool = Arc::downgrade(self);
        let driver = tokio::spawn(async move {
            let _reported_to_the_request = driver.await;
            if let Some(pool) = pool.upgrade() {
                pool.idle.lock().remove_closed(task::id());
            }
        });
        let (runtime, driver) = (Handle::current().id(), driver.id());
        Ok(Connection { sender, runtime, driver, idle_limit: Duration::ZERO })
    }

    fn take_idle(&self) -> Option<(Instant, Connection)> {
        let (here, now) = (Handle::current().id(), Instant::now());
        let IdleConnections { connections, limit, .. } = &mut *self.idle.lock();
        let is_usable = |(since, connection): &(Instant, Connection)| {
            now - *since < connection.idle_limit.min(limit.unwrap_or(Duration::MAX))
        };
        while connections.pop_front_if(|it| !is_usable(it)).is_some() {}
        let newest = connections.iter().rposition(|it| it.1.runtime == here && is_usable(it))?;
        connections.remove(newest)
    }

    fn put_idle(self: &Arc<Self>, connection: Connection) {
        let IdleConnections { connections, sweeper, .. } = &mut *self.idle.lock();
        if connections.len() == MAX_IDLE_CONNECTIONS {
            connections.pop_front();
        }
        connections.push_back((Instant::now(), connection));
        if !sweeper.as_ref().is_some_and(Task::is_running) {
            *sweeper = Some(Task::spawn(Self::sweep(Arc::downgrade(self))));
        }
    }

    /// A server may never close a connection that we won't use again.
    async fn sweep(pool: Weak<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let Some(pool) = pool.upgrade() else { return };
            pool.idle.lock().close_expired();
        }
    }
}

impl IdleConnections {
    fn close_expired(&mut self) {
        self.connections.retain(|(since, connection)| {
            let idle_for = since.elapsed();
            // The server has left it open this long.
            self.limit = self.limit.map(|limit| limit.max(idle_for / 2));
            idle_for < connection.idle_limit
        });
        if self.connections.is_empty() {
            (self.connections, self.sweeper) = Default::default();
        }
    }

    fn remove_closed(&mut self, driver: task::Id) {
        let closed = self.connections.iter().position(|(_, it)| it.driver == driver);
        if let Some((since, _)) = closed.and_then(|index| self.connections.remove(index)) {
            self.record_close(since.elapsed());
        }
    }

    fn record_close(&mut self, idle_for: Duration) {
        self.limit = (idle_for >= MIN_SERVER_TIMEOUT).then(|| idle_for / 2).or(self.limit);
    }
}

impl RawBody {
    /// Zero if it is unknown.
    pub(super) fn content_length(&self) -> usize {
        usize::try_from(self.incoming.size_hint().lower()).unwrap_or(usize::MAX)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.incoming.is_end_stream()
    }
}

impl Stream for RawBody {
    type Item = hyper::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(frame) = ready!(Pin::new(&mut self.incoming).poll_frame(cx)) {
            match frame.map(http_body::Frame::into_data) {
                Ok(Ok(bytes)) => return Poll::Ready(Some(Ok(bytes))),
                Ok(Err(_trailers)) => {}
                Err(error) => {
                    self.lease = None;
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
        if let Some((pool, connection)) = self.lease.take()
            && !connection.idle_limit.is_zero()
        {
            pool.put_idle(connection);
        }
        Poll::Ready(None)
    }
}

/// The idle limit of the connection that brought this response. Zero if it can't be reused.
fn idle_limit<B>(response: &Response<B>) -> Duration {
    let has_option = |word: &str| {
        list_items(response.headers(), CONNECTION.as_str()).any(|it| it.eq_ignore_ascii_case(word))
    };
    if has_option("close") || (response.version() == Version::HTTP_10 && !has_option("keep-alive"))
    {
        return Duration::ZERO;
    }
    let timeouts = list_items(response.headers(), "keep-alive").filter_map(|parameter| {
        let (name, value) = parameter.split_once('=')?;
        let seconds = value.trim().trim_matches('"').parse().ok()?;
        let timeout = Duration::try_from_secs_f64(seconds).ok();
        timeout.filter(|_| name.trim().eq_ignore_ascii_case("timeout"))
    });
    timeouts.min().map_or(DEFAULT_IDLE_LIMIT, |timeout| (timeout / 2).min(MAX_IDLE_LIMIT))
}

fn list_items<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

/// The path and query, or the whole URL for a proxy that forwards the request.
pub(super) fn request_target(route: &Route, url: &Url) -> Result<Uri, BoxError> {
    let path = &url[Position::BeforePath..Position::AfterQuery];
    let origin =
        if route.is_forwarded() { url.origin().ascii_serialization() } else { String::new() };
    Ok((origin + path).parse()?)
}

pub(super) fn host_header(url: &Url) -> Result<HeaderMap, BoxError> {
    Ok(HeaderMap::from_iter([(HOST, url[Position::BeforeHost..Position::AfterPort].try_into()?)]))
}

/// Reads what is left of a response in the background, so that its connection can serve again.
pub(super) fn drain(rest: impl Stream + Send + 'static) {
    tokio::spawn(timeout(DRAIN_TIMEOUT, rest.take(16).for_each(|_| async {})));
}
