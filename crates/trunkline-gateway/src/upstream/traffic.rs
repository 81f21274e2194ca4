//! The calls in flight at one server: their limit, and the wait for them before it is stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use trunkline::{Error, Outcome, Result};

use super::Upstream;
use crate::counted::Counted;

/// How long a retired server may take to finish its calls.
const RETIREMENT_PATIENCE: Duration = Duration::from_secs(30);
/// Also the time that a call which was routed before the retirement has to get past the guard.
const BETWEEN_COUNTS: Duration = Duration::from_secs(1);

/// How busy a server is, and how much of it is there.
pub(crate) struct Load {
    /// In flight. Subscriptions and parked calls don't count.
    pub(crate) calls: usize,
    pub(crate) instances_up: usize,
    pub(crate) instances: usize,
}

impl Upstream {
    /// Takes one of the server's places for a call, or refuses at once.
    pub(super) fn admit(&self) -> Result<Counted<'_>> {
        Counted::within(&self.calls, self.config.concurrent_calls).ok_or_else(|| self.busy())
    }

    /// A parked call has begun, so it goes on whatever the limit.
    pub(super) fn resume(&self) -> Counted<'_> {
        Counted::among(&self.calls)
    }

    /// Fails as a call made now would, so that nobody is asked about one that can't be sent.
    pub(crate) async fn require_room(&self) -> Result<()> {
        self.settled().await;
        let is_up = self.health.borrow().healthy() > 0;
        if is_up || (self.is_at_an_address() && self.recovers(Instant::now()).await) {
            self.admit().map(drop)
        } else {
            Err(self.down())
        }
    }

    pub(crate) fn load(&self) -> Load {
        let health = self.health.borrow();
        Load {
            calls: self.calls.load(Ordering::Relaxed),
            instances_up: health.healthy(),
            instances: health.instances.len(),
        }
    }

    /// Stops this server once its calls have ended, or have had their time. It returns at once.
    pub(crate) fn retire(&self) {
        self.retirement.notify_one();
    }

    /// Completes when this server is told to stop, with the gateway or after [`Upstream::retire`].
    pub(crate) async fn stopped(&self) {
        let mut stopping = self.stopping.subscribe();
        let _never_closed = stopping.wait_for(|stopping| *stopping).await;
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub(super) async fn stop_in_time(self: Arc<Self>) {
        let idle = async {
            sleep(BETWEEN_COUNTS).await;
            while self.calls.load(Ordering::Relaxed) > 0 {
                sleep(BETWEEN_COUNTS).await;
            }
        };
        let retired = async {
            self.retirement.notified().await;
            let _still_busy = timeout(RETIREMENT_PATIENCE, idle).await;
        };
        tokio::select! {
            () = self.shared.stopped() => {}
            () = retired => {}
        }
        self.stopping.send_replace(true);
    }

    fn busy(&self) -> Error {
        let (name, limit) = (self.name(), self.config.concurrent_calls);
        let message = format!(
            "Server {name:?} has {limit} calls in flight, the limit (concurrent_calls), so this \
             one wasn't sent. Try again in a moment."
        );
        Error::new(Outcome::Denied, message)
    }
}
