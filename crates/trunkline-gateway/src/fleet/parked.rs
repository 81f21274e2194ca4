//! Calls that wait at a legacy server for their client's answer. Only this instance can resume one,
//! so its `requestState` starts with the instance's name.

use std::collections::HashMap;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::Instant;
use trunkline::wire::{Reply, Request};
use trunkline::{Error, Result};

use crate::store::random_hex;

pub(crate) struct Parked {
    instance: String,
    /// When each state that has yet to come back expires, by its digest.
    waiting: watch::Sender<HashMap<[u8; 32], Instant>>,
}

impl Parked {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { instance: random_hex::<8>()?, waiting: watch::Sender::default() })
    }

    pub(crate) fn instance(&self) -> &str {
        &self.instance
    }

    pub(crate) fn tie(&self, reply: &mut Reply, lifetime: Duration) {
        let Some(state) = reply.text("requestState").map(String::from) else { return };
        self.waiting.send_modify(|waiting| {
            let now = Instant::now();
            // Only when the table would grow, so that sweeping costs each call a constant.
            if waiting.len() == waiting.capacity() {
                waiting.retain(|_, expiry| *expiry > now);
                waiting.reserve(waiting.len());
            }
            waiting.insert(Sha256::digest(&state).into(), now + lifetime);
        });
        reply.insert("requestState", format!("{}.{state}", self.instance));
    }

    /// Takes our name off a retry's state. Another's would have been forwarded, had it been there.
    pub(crate) fn untie(&self, request: &mut Request) -> Result<()> {
        let state = request.state().unwrap_or_default();
        let Some((holder, state)) = state.as_deref().and_then(|it| it.split_once('.')) else {
            return Ok(());
        };
        if holder != self.instance {
            return Err(Error::invalid_params(
                "Invalid requestState: it was altered, or the instance where the call was waiting \
                 has stopped. The call may have done part of its work. Start it again without the state.",
            ));
        }
        let (digest, state) = (<[u8; 32]>::from(Sha256::digest(state)), state.to_owned());
        self.waiting.send_if_modified(|waiting| waiting.remove(&digest).is_some());
        request.params_mut().insert("requestState", state);
        Ok(())
    }

    /// Completes when no call is waiting for its retry.
    pub(crate) async fn all_resumed(&self) {
        let is_over = |expiry: &Instant| *expiry <= Instant::now();
        let mut waiting = self.waiting.subscribe();
        let _never_closed = waiting.wait_for(|it| it.values().all(is_over)).await;
    }
}
