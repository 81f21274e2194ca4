//! Refuses a request with 503, without running it, when the listener is at a limit or stopping.

use std::sync::Arc;

use super::http1::Monitor;
use super::load::Limit;
use super::response::Refusal;
use crate::wire::{Malformed, Message, method};

/// `state` completes the sentence "The server is".
pub(super) fn not_run(state: &str) -> Refusal {
    let text = format!("The server is {state} and didn't run this request. Send it again.");
    Refusal::unavailable(text)
}

pub(super) fn count_requests(message: &Result<Message, Malformed>) -> usize {
    match message {
        Ok(Message::Batch(messages)) => messages.iter().map(count_requests).sum(),
        other => matches!(other, Ok(Message::Request(..))).into(),
    }
}

/// An extension on each request from a listener, so that all its services share the limits. What a
/// request takes from them is released when its response ends.
#[derive(Debug, Clone)]
pub(super) struct Admission(pub(super) Arc<Monitor>);

impl Admission {
    /// Responses and notifications are always admitted, since they help running calls to end.
    pub(super) fn admit(&self, message: &Result<Message, Malformed>) -> Result<(), Refusal> {
        let (load, count) = (&self.0.load, count_requests(message));
        let mut max = load.limits.concurrent_requests;
        match message {
            _ if count == 0 => return Ok(()),
            Ok(Message::Request(_, it)) if it.method() == method::LISTEN => {
                return self.admit_subscription();
            }
            // A retry finishes earlier work, but anyone can claim to be one, so it has a limit too.
            Ok(Message::Request(_, it)) if it.is_retry() => max = max.saturating_mul(2),
            _ => {}
        }
        if !load.requests.take(count, max) {
            return Err(not_run(&Limit::Requests.describe(&load.limits)));
        }
        self.0.hold(count, 0);
        Ok(())
    }

    pub(super) fn admit_subscription(&self) -> Result<(), Refusal> {
        let load = &self.0.load;
        if !load.subscriptions.take(1, load.limits.subscriptions) {
            return Err(not_run(&Limit::Subscriptions.describe(&load.limits)));
        }
        self.0.hold(0, 1);
        Ok(())
    }
}
