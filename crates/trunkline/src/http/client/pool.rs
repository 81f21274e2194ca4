//! HTTP/1 connections to one origin, kept between requests.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use antidote::Mutex;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{Request, Response};
use http_body::Body as _;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use tokio::runtime::{self, Handle};
use tokio::task;
use tokio::time::{Instant, timeout};

use super::keep_alive;
use super::route::{Cause, Route};

const MOST_IDLE: usize = 256;
/// How long the end of a response that has served its purpose is awaited, to keep its connection.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    pub(super) route: Route,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// With the start of their idleness. The longest idle come first.
    connections: VecDeque<(Instant, Connection)>,
    /// Learned from the last one that the server closed.
    limit: Option<Duration>,
}

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// Where its task runs. Using it from another runtime would wake a second thread for each request.
    home: runtime::Id,
    /// Its task.
    driver: task::Id,
    /// By its last response.
    idle_limit: Duration,
}

pub(super) enum Failure {
    NotSent(Cause),
    Unanswered(Cause),
}

/// A response's bytes. Its connection returns to the pool at the end, and closes if it is dropped sooner.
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
    ) -> Result<Response<RawBody>, Failure> {
        loop {
            let (mut connection, idle_for) = match self.take_idle() {
                Some((since, connection)) => (connection, Some(since.elapsed())),
                None => (self.open().await.map_err(Failure::NotSent)?, None),
            };
            if idle_for.is_some() && connection.sender.ready().await.is_err() {
                continue;
            }
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    connection.idle_limit = keep_alive::idle_limit(&response);
                    let lease = Some((self.clone(), connection));
                    return Ok(response.map(|incoming| RawBody { incoming, lease }));
                }
                Err(error) => error,
            };
            if let Some(idle_for) = idle_for {
                self.idle.lock().note_close(idle_for);
            }
            match error.take_message() {
                Some(unsent) if idle_for.is_some() => request = unsent,
                Some(_) => return Err(Failure::NotSent(error.into_error().into())),
                None => return Err(Failure::Unanswered(error.into_error().into())),
            }
        }
    }

    /// Closes the idle connections. After one has broken, the others are suspect.
    pub(super) fn empty(&self) {
        self.idle.lock().connections.clear();
    }

    async fn open(self: &Arc<Self>) -> Result<Connection, Cause> {
        let (sender, driver) = http1::handshake(self.route.open().await?).await?;
        let pool = Arc::downgrade(self);
        let driver = tokio::spawn(async move {
            let _its_request_is_told = driver.await;
            if let Some(pool) = pool.upgrade() {
                pool.idle.lock().remove_closed(task::id());
            }
        });
        let (home, driver) = (Handle::current().id(), driver.id());
        Ok(Connection { sender, home, driver, idle_limit: Duration::ZERO })
    }

    fn take_idle(&self) -> Option<(Instant, Connection)> {
        let (here, now) = (Handle::current().id(), Instant::now());
        let Idle { connections, limit } = &mut *self.idle.lock();
        let is_usable = |(since, connection): &(Instant, Connection)| {
            now - *since < connection.idle_limit.min(limit.unwrap_or(Duration::MAX))
        };
        while connections.pop_front_if(|it| !is_usable(it)).is_some() {}
        let newest = connections.iter().rposition(|it| it.1.home == here && is_usable(it))?;
        connections.remove(newest)
    }

    fn keep(&self, connection: Connection) {
        let idle = &mut self.idle.lock().connections;
        if idle.len() == MOST_IDLE {
            idle.pop_front();
        }
        idle.push_back((Instant::now(), connection));
    }
}

impl Idle {
    fn remove_closed(&mut self, driver: task::Id) {
        let closed = self.connections.iter().position(|(_, it)| it.driver == driver);
        if let Some((since, _)) = closed.and_then(|index| self.connections.remove(index)) {
            self.note_close(since.elapsed());
        }
    }

    fn note_close(&mut self, idle_for: Duration) {
        self.limit = keep_alive::limit_after_close(idle_for).or(self.limit);
    }
}

impl RawBody {
    /// The length that the response announced, or zero.
    pub(super) fn announced_length(&self) -> usize {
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
            pool.keep(connection);
        }
        Poll::Ready(None)
    }
}

/// Reads what is left of a response in the background, so that its connection can serve again.
pub(super) fn drain(rest: impl Stream + Send + 'static) {
    tokio::spawn(timeout(LINGER, rest.take(16).for_each(|_| async {})));
}
