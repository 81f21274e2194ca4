//! Accepts connections, and at shutdown stops without resetting any that has been made.

use std::net::TcpStream;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::load::Load;
use super::socket;

/// With no new connection for this long, clients are taken to have gone elsewhere.
const QUIET_PERIOD: Duration = Duration::from_millis(200);
/// How long to wait for that. Some load balancers go on trying until the port is closed.
const QUIET_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a listener that has no descriptor to spare looks again, if no connection closes.
const FULL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it ends every connection.
pub(super) struct Acceptor<F> {
    socket: TcpListener,
    load: Arc<Load>,
    start: F,
    tasks: JoinSet<()>,
    quiet_at: Instant,
}

impl<F: FnMut(TcpStream, &mut JoinSet<()>)> Acceptor<F> {
    pub(super) fn new(socket: TcpListener, load: Arc<Load>, start: F) -> Self {
        Self { socket, load, start, tasks: JoinSet::new(), quiet_at: Instant::now() }
    }

    pub(super) async fn accept_until(&mut self, end: impl Future<Output = ()>) {
        let mut end = pin!(end);
        loop {
            tokio::select! {
                biased;
                () = &mut end => return,
                () = self.next_event() => {}
            }
        }
    }

    /// Accepting goes on while calls finish: a client may need a new connection to answer one, and
    /// a load balancer to learn that we are stopping.
    pub(super) async fn drain(mut self, work: impl Future<Output = ()>) {
        let mut earlier = std::mem::take(&mut self.tasks);
        let had_connections = !earlier.is_empty();
        let closed = async { while earlier.join_next().await.is_some() {} };
        self.accept_until(async { ((), ()) = tokio::join!(work, closed) }).await;
        if had_connections {
            self.quiet_at = Instant::now() + QUIET_PERIOD;
        }
        self.accept_until_quiet().await;
        for stream in socket::close(self.socket).await {
            (self.start)(stream, &mut self.tasks);
        }
        while self.tasks.join_next().await.is_some() {}
    }

    async fn accept_until_quiet(&mut self) {
        let mut deadline = pin!(sleep(QUIET_TIMEOUT));
        loop {
            let (is_empty, quiet_at) = (self.tasks.is_empty(), self.quiet_at);
            tokio::select! {
                () = &mut deadline => return,
                () = sleep_until(quiet_at), if is_empty => return,
                () = self.next_event() => {}
            }
        }
    }

    /// Waits for one connection to come or go.
    async fn next_event(&mut self) {
        let accepted = async {
            while !self.load.has_room() {
                sleep(FULL_POLL_INTERVAL).await;
            }
            socket::accept(&self.socket).await
        };
        tokio::select! {
            Some(_) = self.tasks.join_next() => {}
            stream = accepted => (self.start)(stream, &mut self.tasks),
        }
        self.quiet_at = Instant::now() + QUIET_PERIOD;
    }
}
