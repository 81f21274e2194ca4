//! Whether a service is draining, and the calls that run on after their clients have disconnected.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::admission::not_run;
use super::response::Refusal;
use crate::Shares;
use crate::endpoint::Principal;
use crate::transport::exchange::Responses;
use crate::wire::{Malformed, Message, count_requests};

#[derive(Debug)]
pub(crate) struct Lifecycle {
    pub(super) draining: watch::Sender<bool>,
    /// The same, for requests to read without a lock.
    is_draining: AtomicBool,
    detached: watch::Sender<usize>,
    detached_shares: Shares,
}

impl Lifecycle {
    pub(super) fn new(max_detached: usize) -> Self {
        Self {
            draining: watch::Sender::new(false),
            is_draining: AtomicBool::new(false),
            detached: watch::Sender::new(0),
            detached_shares: Shares::new(max_detached),
        }
    }

    pub(super) async fn drain(&self, deadline: Duration) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.draining.send_replace(true);
        let _ = timeout(deadline, self.detached.subscribe().wait_for(|count| *count == 0)).await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Completes when draining begins.
    pub(super) fn draining(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut draining = self.draining.subscribe();
        async move { drop(draining.wait_for(|it| *it).await) }
    }

    /// While draining, refuses what would start a call. Running calls may need the rest.
    pub(super) fn admit(&self, message: &Result<Message, Malformed>) -> Result<(), Refusal> {
        let open = if count_requests(message) > 0 { self.require_open() } else { Ok(()) };
        open.map_err(|refusal| refusal.of_message(message))
    }

    pub(crate) fn require_open(&self) -> Result<(), Refusal> {
        if self.is_draining() { Err(not_run("shutting down")) } else { Ok(()) }
    }

    /// Runs a call to its end in the background, if it needs nothing more from its client.
    pub(super) fn finish(&self, mut answers: Responses, principal: &Principal) {
        let runtime = Handle::try_current().ok().filter(|_| answers.can_finish_alone());
        let Some(runtime) = runtime else { return };
        let Ok(share) = self.detached_shares.take(principal, answers.exchanges().len()) else {
            // Not a warning, since a client could fill the log with them.
            return tracing::debug!(
                "cancelled a call whose client has gone: at the limit (concurrent_calls)"
            );
        };
        self.detached.send_modify(|count| *count += 1);
        let detached = self.detached.clone();
        runtime.spawn(async move {
            while answers.next().await.is_some() && answers.can_finish_alone() {}
            drop(share);
            detached.send_modify(|count| *count -= 1);
        });
    }
}
