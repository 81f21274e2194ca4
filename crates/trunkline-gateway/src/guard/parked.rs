//! Parked calls, which wait at a server for their client's answer. Only this gateway can resume one,
//! so its `requestState` starts with the instance's name.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use trunkline::wire::{Reply, Request};
use trunkline::{Error, Result};

use crate::counted::Counted;
use crate::store::random_hex;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A few MiB. Past it the older half is forgotten, and a stopping gateway doesn't wait for those.
const MAX_WAITING: usize = 1 << 15;

pub(crate) struct Parked {
    instance: String,
    /// When each state that has yet to come back expires, by its digest.
    waiting: Mutex<HashMap<[u8; 32], Instant>>,
    running: AtomicUsize,
}

impl Parked {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { instance: random_hex::<8>()?, waiting: Mutex::default(), running: 0.into() })
    }

    pub(crate) fn instance(&self) -> &str {
        &self.instance
    }

    /// Counts a call that may yet be parked.
    pub(super) fn begin(&self) -> Counted<'_> {
        Counted::new(&self.running)
    }

    pub(super) fn tag_state(&self, reply: &mut Reply, lifetime: Duration) {
        let Some(state) = reply.text("requestState").map(String::from) else { return };
        let (now, mut waiting) = (Instant::now(), self.waiting.lock());
        // Only when the table would grow, so that sweeping costs each call a constant.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|_, expiry| *expiry > now);
            let kept = waiting.len();
            waiting.reserve(kept);
        }
        if waiting.len() >= MAX_WAITING {
            let mut expiries = Vec::from_iter(waiting.values().copied());
            let median = *expiries.select_nth_unstable(MAX_WAITING / 2).1;
            waiting.retain(|_, expiry| *expiry > median);
        }
        waiting.insert(Sha256::digest(&state).into(), now + lifetime);
        reply.insert("requestState", format!("{}.{state}", self.instance));
    }

    /// Removes our name from a retry's state. One for another running gateway was forwarded before this.
    pub(super) fn untag_state(&self, request: &mut Request) -> Result<()> {
        let state = request.state().unwrap_or_default();
        let Some((instance, state)) = state.as_deref().and_then(|it| it.split_once('.')) else {
            return Ok(());
        };
        if instance != self.instance {
            return Err(Error::invalid_params(
                "Invalid requestState: it was altered, or the instance where the call was waiting \
                 has stopped. The call may have done part of its work. Start it again without the state.",
            ));
        }
        let (digest, state) = (<[u8; 32]>::from(Sha256::digest(state)), state.to_owned());
        self.waiting.lock().remove(&digest);
        request.params_mut().insert("requestState", state);
        Ok(())
    }

    /// Completes when no call is parked, and none is running that could be.
    pub(crate) async fn all_resumed(&self) {
        let is_idle = || {
            let waiting = self.waiting.lock();
            self.running.load(Ordering::SeqCst) == 0
                && waiting.values().all(|expiry| *expiry <= Instant::now())
        };
        while !is_idle() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
