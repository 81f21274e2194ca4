//! Sending asks to a legacy client as JSON-RPC requests, and matching its responses to them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::oneshot;

use crate::endpoint::Caller;
use crate::model::{Answer, Ask};
use crate::transport::multiplexer::numeric_id;
use crate::wire::{Id, Notification, Reply, excerpt};
use crate::{Error, Outcome, Result, seal};

#[derive(Debug)]
pub(super) struct PendingAsks {
    /// `None` once the client is gone.
    open: Mutex<Option<HashMap<u64, oneshot::Sender<Result<Reply>>>>>,
    next_id: AtomicU64,
    /// The id of the first request since the client's roots last changed.
    first_current_id: AtomicU64,
    timeout: Duration,
}

impl PendingAsks {
    pub(super) fn new(timeout: Duration) -> Result<Self> {
        // Random, so that a session restored after a restart doesn't take a response meant for the
        // old one. It stays small, since some clients hold an id in 32 signed bits.
        let first_id = u64::from(u32::from_be_bytes(seal::random()?) >> 2) + 1;
        let open = Mutex::new(Some(HashMap::new()));
        Ok(Self { open, next_id: first_id.into(), first_current_id: first_id.into(), timeout })
    }

    /// Sends the ask on its call's stream, and waits for the response.
    pub(super) async fn send(&self, ask: Ask, caller: &Caller) -> Result<Answer> {
        let gone = || Error::new(Outcome::Cancelled, "The client left without answering");
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, response) = oneshot::channel();
        self.open.lock().as_mut().ok_or_else(gone)?.insert(id, sender);
        let _open = PendingGuard { asks: self, id };
        let (method, is_for_the_user) = (ask.method(), ask.is_for_the_user());
        let request =
            Notification { method: method.into(), params: ask.params, id: Some(id.into()) };
        caller.notify(request).await;
        let Ok(response) = crate::time::timeout(self.timeout, response).await else {
            caller.notify(Notification::cancelled(id.into())).await;
            let limit = self.timeout;
            let message =
                format!("{method} had no answer in {limit:?}, the limit (state_lifetime)");
            return Err(Error::new(Outcome::InputRequired, message));
        };
        match response.map_err(|_| gone())? {
            Ok(reply) => Ok(Answer(reply.into())),
            // The current revision has no error answer. The nearest is a cancelled elicitation.
            Err(_) if is_for_the_user => Ok(Answer::cancel()),
            Err(error) => {
                let message = format!("The client refused {method}: {}", excerpt(error.message()));
                Err(Error::new(Outcome::Denied, message))
            }
        }
    }

    /// False if no request waits for this response.
    pub(super) fn resolve(&self, id: Option<Id>, response: Result<Reply>) -> bool {
        let waiting = id.as_ref().and_then(numeric_id).and_then(|id| self.close(id));
        waiting.is_some_and(|waiting| waiting.send(response).is_ok())
    }

    pub(super) fn note_roots_change(&self) {
        self.first_current_id.store(self.next_id.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// Whether the request with this id was sent since the client's roots last changed.
    pub(super) fn is_current(&self, id: Option<&Id>) -> bool {
        let ids =
            self.first_current_id.load(Ordering::Relaxed)..self.next_id.load(Ordering::Relaxed);
        id.and_then(numeric_id).is_some_and(|id| ids.contains(&id))
    }

    pub(super) fn end(&self) {
        self.open.lock().take();
    }

    fn close(&self, id: u64) -> Option<oneshot::Sender<Result<Reply>>> {
        self.open.lock().as_mut()?.remove(&id)
    }
}

/// Removes a request from the table when its call ends or is cancelled.
struct PendingGuard<'a> {
    asks: &'a PendingAsks,
    id: u64,
}

impl Drop for PendingGuard<'_> {
    fn drop(&mut self) {
        self.asks.close(self.id);
    }
}
