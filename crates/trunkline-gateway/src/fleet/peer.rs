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
    probe: Arc<ProbeState>,
}

struct ProbeState {
    is_requested: AtomicBool,
    is_reported: AtomicBool,
}

impl Peer {
    pub(super) fn new(url: &str, alive: watch::Receiver<()>) -> Result<Self> {
        // Requests carry the caller's token, so they must not pass through a proxy.
        let sender = Sender::new(Address::new(url)?.direct())?;
        let probe = ProbeState { is_requested: true.into(), is_reported: false.into() };
        Ok(Self { sender, alive, probe: Arc::new(probe) })
    }

    pub(super) fn request_probe(&self) {
        self.probe.is_requested.store(true, Ordering::Relaxed);
    }

    /// Checks `/healthz` of a peer that is new or has failed. Call it after the peer's heartbeat.
    pub(super) fn probe_if_requested(&self) {
        if !self.probe.is_requested.swap(false, Ordering::Relaxed) {
            return;
        }
        let Self { sender, probe, alive } = self.clone();
        tokio::spawn(async move {
            let health =
                sender.relay(Method::GET, Some("/healthz"), HeaderMap::new(), Bytes::new());
            let failure = health.await.err();
            // A peer that has just stopped needs time to leave the store.
            tokio::time::sleep(2 * super::membership::HEARTBEAT_INTERVAL).await;
            let was_reported = probe.is_reported.swap(failure.is_some(), Ordering::Relaxed);
            if let Some(error) = failure.filter(|_| !was_reported && alive.has_changed().is_ok()) {
                tracing::warn!(
                    "another instance writes to the store but takes no requests from this one, so \
                     older clients' asks and retries may fail: check its `advertise`: {error:#}"
                );
            }
        });
    }
}
