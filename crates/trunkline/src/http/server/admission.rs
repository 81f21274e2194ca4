//! Turning requests away, unrun, when the listener is at a limit or stopping.

use std::sync::Arc;

use http::header::RETRY_AFTER;
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::notes::Phase;
use super::response::Refusal;
use super::watchdog::Watchdog;
use crate::wire::{Malformed, Message, code, method};
use crate::{Error, Limits};

/// A limit on all of a listener's clients together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    Requests,
    Subscriptions,
    Connections,
    ReceiveMemory,
    SendMemory,
}

impl Limit {
    pub(super) fn value(self, limits: &Limits) -> usize {
        match self {
            Self::Requests => limits.concurrent_requests,
            Self::Subscriptions => limits.subscriptions,
            Self::Connections => limits.connections,
            Self::ReceiveMemory => limits.receive_memory,
            Self::SendMemory => limits.send_memory,
        }
    }

    pub(super) fn describe(self, limits: &Limits) -> String {
        let what = match self {
            Self::Requests => "requests at once (concurrent_requests)",
            Self::Subscriptions => "open subscriptions (subscriptions)",
            Self::Connections => "connections (connections)",
            Self::ReceiveMemory => "bytes of unfinished requests (receive_memory)",
            Self::SendMemory => "bytes of unread responses (send_memory)",
        };
        format!("at its limit of {} {what}", self.value(limits))
    }

    pub(super) fn refusal(self, limits: &Limits) -> Refusal {
        not_run(&self.describe(limits))
    }
}

pub(super) fn shutting_down() -> Refusal {
    not_run("shutting down")
}

fn not_run(state: &str) -> Refusal {
    unavailable(format!("The server is {state} and didn't run this request. Send it again."))
}

/// The 503 that proxies and gateways take as leave to send the request elsewhere.
pub(super) fn unavailable(text: String) -> Refusal {
    let error = Error::transport(text).with_code(code::INTERNAL_ERROR);
    let refusal = Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error);
    refusal.with_header(RETRY_AFTER, HeaderValue::from_static("1"))
}

/// Goes with each request from a listener, so that all its services share the limits. What a
/// request takes is given back when its response ends.
#[derive(Debug, Clone)]
pub(super) struct Admission(pub(super) Arc<Watchdog>);

impl Admission {
    pub(super) fn of(head: &Parts) -> Option<&Self> {
        head.extensions.get()
    }

    /// Until [`Admission::received`], it is the client who keeps us waiting.
    pub(super) fn receiving(&self) {
        self.0.note(|notes| notes.phase = Phase::Body);
    }

    pub(super) fn received(&self) {
        self.0.note(|notes| notes.begin_work());
    }

    /// Answers and notifications always pass, since they help running calls to end.
    pub(super) fn admit(&self, message: &Result<Message, Malformed>) -> Result<(), Refusal> {
        let most = self.0.load.limits.concurrent_requests;
        match message {
            Ok(Message::Request(id, request)) => {
                let admitted = match request.method() {
                    method::LISTEN => self.admit_subscription(),
                    // It brings answers. But anyone can say so, so it too has a limit.
                    _ if request.is_retry() => self.admit_requests(1, most.saturating_mul(2)),
                    _ => self.admit_requests(1, most),
                };
                admitted.map_err(|refusal| refusal.answering(Some(id.clone())))
            }
            Ok(Message::Batch(messages)) => {
                match messages.iter().filter(|it| matches!(it, Ok(Message::Request(..)))).count() {
                    0 => Ok(()),
                    count => self.admit_requests(count, most),
                }
            }
            _ => Ok(()),
        }
    }

    pub(super) fn admit_subscription(&self) -> Result<(), Refusal> {
        let load = &self.0.load;
        if !load.subscriptions.take(1, load.limits.subscriptions) {
            return Err(Limit::Subscriptions.refusal(&load.limits));
        }
        self.0.note(|notes| notes.took_subscription());
        Ok(())
    }

    fn admit_requests(&self, count: usize, most: usize) -> Result<(), Refusal> {
        let load = &self.0.load;
        if !load.requests.take(count, most) {
            return Err(Limit::Requests.refusal(&load.limits));
        }
        self.0.note(|notes| notes.took_requests(count));
        Ok(())
    }
}
