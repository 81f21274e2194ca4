//! The calls in flight at one server: their limit, and draining them before it stops.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use trunkline::endpoint::Principal;
use trunkline::{Error, Exceeded, Outcome, Result, Share};

use super::Instances;

/// How long a retired server may take to finish its calls.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Also the time that a call which was routed before the retirement has to get past the guard.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Load {
    /// In flight. Subscriptions and parked calls don't count.
    pub(crate) calls: usize,
    pub(crate) instances_up: usize,
    pub(crate) instances: usize,
}

impl Instances {
    /// Counts a call, or refuses it at once if the caller has no share of `concurrent_calls` left.
    pub(crate) fn admit(&self, principal: &Principal) -> Result<Share> {
        let (name, limit) = (self.name(), self.config.concurrent_calls);
        self.calls_in_flight.take(principal, 1).map_err(|why| {
            let message = match why {
                Exceeded::Limit => format!(
                    "Server {name:?} has {limit} calls in flight, the limit (concurrent_calls), so \
                     this one wasn't sent. Try again in a moment."
                ),
                Exceeded::Share => format!(
                    "This caller has its share of the limit of {limit} calls in flight at server \
                     {name:?} (concurrent_calls), so this one wasn't sent. Try again when one of \
                     the others has ended."
                ),
            };
            Error::new(Outcome::Denied, message)
        })
    }

    /// A parked call has already begun, so the limit doesn't apply to it.
    pub(super) fn resume(&self, principal: &Principal) -> Share {
        self.calls_in_flight.take_anyway(principal, 1)
    }

    /// Fails as a call made now would, so that nobody is asked about one that can't be sent.
    pub(crate) async fn require_capacity(&self, principal: &Principal) -> Result<()> {
        self.settled().await;
        let is_up = self.health.borrow().healthy() > 0;
        if is_up || (self.config.is_http() && self.recovers_soon(Instant::now()).await) {
            self.admit(principal).map(drop)
        } else {
            Err(self.down_error())
        }
    }

    pub(crate) fn load(&self) -> Load {
        let health = self.health.borrow();
        Load {
            calls: self.calls_in_flight.total(),
            instances_up: health.healthy(),
            instances: health.instances.len(),
        }
    }

    /// Returns at once, and stops the server when its calls have ended or timed out.
    pub(crate) fn retire(self: &Arc<Self>) {
        let this = self.clone();
        self.settings.runtime.spawn(async move {
            let drained = async {
                sleep(DRAIN_POLL_INTERVAL).await;
                while this.calls_in_flight.total() > 0 {
                    sleep(DRAIN_POLL_INTERVAL).await;
                }
            };
            this.shutdown.run_until_cancelled(timeout(DRAIN_TIMEOUT, drained)).await;
            this.shutdown.cancel();
        });
    }
}
