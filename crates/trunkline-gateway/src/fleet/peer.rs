//! A connection to another instance. Warns if that instance is alive but unreachable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method};
use tokio::sync::watch;
use trunkline::Result;
use trunkline::http::{Address, Sender};

#[derive(Clone)]
pub(super) struct Peer {
    pub(super) sender: Sender,
    /// It closes when the instance is gone.
    pub(super) alive: watch::Receiver<()>,
    needs_probe: Arc<AtomicBool>,
    has_warned: Arc<AtomicBool>,
}

impl Peer {
    pub(super) fn new(url: &str, alive: watch::Receiver<()>) -> Result<Self> {
        // Requests carry the caller's token, so they must not pass through a proxy.
        let sender = Sender::new(Address::new(url)?.direct())?;
        Ok(Self { sender, alive, needs_probe: Arc::new(true.into()), has_warned: Arc::default() })
    }

    pub(super) fn request_probe(&self) {
        self.needs_probe.store(true, Ordering::Relaxed);
    }

    /// Checks `/healthz` of a peer that is new or has failed. Call it after the peer's heartbeat.
    pub(super) fn probe_if_requested(&self) {
        if !self.needs_probe.swap(false, Ordering::Relaxed) {
            return;
        }
        let Self { sender, alive, has_warned, .. } = self.clone();
        tokio::spawn(async move {
            let health =
                sender.relay(Method::GET, Some("/healthz"), HeaderMap::new(), Bytes::new());
            let failure = health.await.err();
            // A peer that has just stopped needs time to leave the store.
            tokio::time::sleep(2 * super::membership::HEARTBEAT_INTERVAL).await;
            let was_reported = has_warned.swap(failure.is_some(), Ordering::Relaxed);
            if let Some(error) = failure.filter(|_| !was_reported && alive.has_changed().is_ok()) {
                tracing::warn!(
                    "another instance writes to the store but takes no requests from this one, so \
                     older clients' asks and retries may fail: check its `advertise`: {error:#}"
                );
            }
        });
    }
}
