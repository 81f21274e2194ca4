//! The way to another instance, and saying so when it is blocked though that instance lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method};
use tokio::sync::watch;
use trunkline::Result;
use trunkline::http::{Address, Sender};

#[derive(Clone)]
pub(super) struct Way {
    pub(super) sender: Sender,
    /// It closes when the instance is gone.
    pub(super) alive: watch::Receiver<()>,
    doubt: Arc<Doubt>,
}

struct Doubt {
    is_open: AtomicBool,
    is_reported: AtomicBool,
}

impl Way {
    pub(super) fn to(url: &str, alive: watch::Receiver<()>) -> Result<Self> {
        // A caller's token goes along, so it stays away from any proxy.
        let sender = Sender::new(Address::new(url)?.direct())?;
        let doubt = Doubt { is_open: true.into(), is_reported: false.into() };
        Ok(Self { sender, alive, doubt: Arc::new(doubt) })
    }

    pub(super) fn doubt(&self) {
        self.doubt.is_open.store(true, Ordering::Relaxed);
    }

    /// Tries a way that is new or has failed. Call it when the instance has given a sign of life.
    pub(super) fn settle_doubt(&self) {
        if !self.doubt.is_open.swap(false, Ordering::Relaxed) {
            return;
        }
        let Self { sender, doubt, alive } = self.clone();
        tokio::spawn(async move {
            let probe = sender.relay(Method::GET, Some("/healthz"), HeaderMap::new(), Bytes::new());
            let failure = probe.await.err();
            // One that has just stopped gets the time to leave.
            tokio::time::sleep(2 * super::roster::BETWEEN_BEATS).await;
            let was_reported = doubt.is_reported.swap(failure.is_some(), Ordering::Relaxed);
            if let Some(error) = failure.filter(|_| !was_reported && alive.has_changed().is_ok()) {
                tracing::warn!(
                    "another instance writes to the store but takes no requests from this one, so \
                     older clients' asks and retries may fail: check its `advertise`: {error:#}"
                );
            }
        });
    }
}
