//! Refuses a request with 503, without running it, when the listener is at a limit or stopping.

use std::sync::Arc;

use super::http1::Monitor;
use super::load::Limit;
use super::response::Refusal;
use crate::Limits;
use crate::wire::{Malformed, Message, method};

pub(super) fn at_limit(limit: Limit, limits: &Limits) -> Refusal {
    not_run(&limit.describe(limits))
}

pub(super) fn shutting_down() -> Refusal {
    not_run("shutting down")
}

fn not_run(state: &str) -> Refusal {
    Refusal::unavailable(format!(
        "The server is {state} and didn't run this request. Send it again."
    ))
}

/// An extension on each request from a listener, so that all its services share the limits. What a
/// request takes from them is released when its response ends.
#[derive(Debug, Clone)]
pub(super) struct Admission(pub(super) Arc<Monitor>);

impl Admission {
    /// Responses and notifications are always admitted, since they help running calls to end.
    pub(super) fn admit(&self, message: &Result<Message, Malformed>) -> Result<(), Refusal> {
        let max = self.0.load.limits.concurrent_requests;
        match message {
            Ok(Message::Request(id, request)) => {
                let admitted = match request.method() {
                    method::LISTEN => self.admit_subscription(),
                    // A retry finishes earlier work. Anyone can claim to be one, so it has a limit
                    // too.
                    _ if request.is_retry() => self.admit_requests(1, max.saturating_mul(2)),
                    _ => self.admit_requests(1, max),
                };
                admitted.map_err(|refusal| refusal.answering(Some(id.clone())))
            }
            Ok(Message::Batch(messages)) => {
                match messages.iter().filter(|it| matches!(it, Ok(Message::Request(..)))).count() {
                    0 => Ok(()),
                    count => self.admit_requests(count, max),
                }
            }
            _ => Ok(()),
        }
    }

    pub(super) fn admit_subscription(&self) -> Result<(), Refusal> {
        let load = &self.0.load;
        if !load.subscriptions.take(1, load.limits.subscriptions) {
            return Err(at_limit(Limit::Subscriptions, &load.limits));
        }
        self.0.hold(0, 1);
        Ok(())
    }

    fn admit_requests(&self, count: usize, max: usize) -> Result<(), Refusal> {
        let load = &self.0.load;
        if !load.requests.take(count, max) {
            return Err(at_limit(Limit::Requests, &load.limits));
        }
        self.0.hold(count, 0);
        Ok(())
    }
}
