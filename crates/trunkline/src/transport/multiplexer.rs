//! Concurrent calls to one server over one stream. Responses are matched to calls by id.

mod incoming;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use antidote::Mutex;
use tokio::sync::{SetOnce, oneshot, watch};

pub(crate) use self::incoming::log_unclaimed;
#[cfg(feature = "http")]
pub(crate) use self::incoming::{malformed_answer, take_call_id};
use super::link::{Label, StrayHandler};
use super::write_queue::WriteQueue;
use crate::endpoint::Caller;
use crate::wire::{Id, Message, Notification, Reply, Request, method};
use crate::{Error, Outcome, Result, legacy};

pub(crate) struct Multiplexer {
    pub(crate) label: Label,
    pub(crate) outgoing: WriteQueue,
    pub(super) limit: usize,
    pub(crate) opened: tokio::time::Instant,
    /// Set when the owner is done with the stream.
    pub(crate) closing: watch::Sender<bool>,
    /// Set when someone waits for a closing process to be gone.
    pub(super) hurried: SetOnce<()>,
    /// Set, with the reason, when the stream is gone.
    ended: watch::Sender<Option<Error>>,
    calls: Mutex<CallTable>,
    next_id: AtomicU64,
    stray: OnceLock<StrayHandler>,
    has_warned_of_junk: AtomicBool,
    has_warned_of_backlog: AtomicBool,
    is_parsing: AtomicBool,
}

#[derive(Default)]
struct CallTable {
    pending: HashMap<u64, Waiter>,
    /// The first principal to use the stream for more than lists, and whether another has since.
    principal: Option<(String, bool)>,
}

struct Waiter {
    caller: Caller,
    result: oneshot::Sender<Result<Reply>>,
    is_subscription: bool,
    runs_handler: bool,
}

impl Multiplexer {
    pub(crate) fn new(label: Label, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            label,
            limit,
            opened: tokio::time::Instant::now(),
            outgoing: WriteQueue::default(),
            closing: watch::Sender::new(false),
            hurried: SetOnce::new(),
            ended: watch::Sender::new(None),
            calls: Mutex::default(),
            next_id: AtomicU64::new(1),
            stray: OnceLock::new(),
            has_warned_of_junk: AtomicBool::new(false),
            has_warned_of_backlog: AtomicBool::new(false),
            is_parsing: AtomicBool::new(false),
        })
    }

    pub(crate) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Assigns an id to a request that is about to be sent, and registers it for its response.
    pub(crate) fn expect(&self, request: &Request, caller: Caller) -> PendingCall<'_> {
        let id = self.new_id();
        let (result, answered) = oneshot::channel();
        let (is_subscription, runs_handler) =
            (request.method() == method::LISTEN, request.may_ask());
        let mut calls = self.calls.lock();
        if runs_handler {
            let name = caller.principal().name();
            let (first, others) = calls.principal.get_or_insert_with(|| (name.to_owned(), false));
            *others |= first != name;
        }
        calls.pending.insert(id, Waiter { caller, result, is_subscription, runs_handler });
        PendingCall { stream: self, id, may_cancel: legacy::may_cancel(request.method()), answered }
    }

    /// Runs a call that is sent outside the stream, and fails it if the stream ends.
    #[cfg(feature = "http")]
    pub(crate) async fn while_open(
        &self,
        call: std::pin::Pin<&mut impl Future<Output = Result<Reply>>>,
    ) -> Result<Reply> {
        if let Some(reason) = self.ending() {
            return Err(reason);
        }
        tokio::select! {
            biased;
            result = call => result,
            reason = self.reason() => Err(interrupted(reason)),
        }
    }

    pub(crate) fn begin_session(&self, stray: StrayHandler) {
        self.stray.get_or_init(|| stray);
    }

    pub(crate) fn begin_closing(&self) {
        self.outgoing.close();
        self.closing.send_replace(true);
    }

    /// Shortens the time that its process gets to exit.
    pub(crate) fn hurry(&self) {
        let _hurried_already = self.hurried.set(());
    }

    /// Fails every call. Those already sent may have run.
    pub(crate) fn end(&self, reason: Error) {
        self.outgoing.close();
        self.ended.send_replace(Some(reason.clone()));
        let unanswered = interrupted(reason);
        for (_, pending) in std::mem::take(&mut self.calls.lock().pending) {
            let _gone = pending.result.send(Err(unanswered.clone()));
        }
    }

    /// Answers a request of the server's without waiting.
    pub(crate) fn respond(&self, id: Id, response: Result<Reply>) {
        self.offer(&Message::Response(Some(id), response));
    }

    fn send_cancellation(&self, id: u64) {
        self.offer(&Message::Notification(Notification::cancelled(id.into())));
    }

    fn offer(&self, message: &Message) {
        if !self.outgoing.offer(message)
            && !self.has_warned_of_backlog.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "{} doesn't read the answers to its requests. While 1 MiB of answers and \
                 cancellations wait, further ones are dropped",
                self.label
            );
        }
    }

    /// False if no call has this id.
    fn finish(&self, id: Option<u64>, result: Result<Reply>) -> bool {
        let pending = id.and_then(|id| self.calls.lock().pending.remove(&id));
        pending.map(|pending| drop(pending.result.send(result))).is_some()
    }

    /// Why the stream is gone, if it is.
    pub(crate) fn ending(&self) -> Option<Error> {
        self.ended.borrow().clone()
    }

    pub(crate) async fn reason(&self) -> Error {
        let mut ended = self.ended.subscribe();
        let reason = ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| self.label.closed())
    }
}

/// Parses an id. Some servers return a numeric id as a string.
pub(crate) fn numeric_id(id: &Id) -> Option<u64> {
    id.json().trim_matches('"').parse().ok()
}

fn interrupted(reason: Error) -> Error {
    let message = format!("{} before answering", reason.message());
    reason.with_message(message).with_outcome(Outcome::OutcomeUnknown)
}

/// A call that awaits its response. Dropping it early sends `notifications/cancelled`.
pub(crate) struct PendingCall<'a> {
    stream: &'a Multiplexer,
    pub(crate) id: u64,
    may_cancel: bool,
    answered: oneshot::Receiver<Result<Reply>>,
}

impl PendingCall<'_> {
    pub(crate) async fn answer(&mut self) -> Result<Reply> {
        match (&mut self.answered).await {
            Ok(result) => result,
            Err(_) => Err(self.stream.reason().await),
        }
    }

    /// The call has ended some other way, so there is nothing to cancel.
    #[cfg(feature = "http")]
    pub(crate) fn settle(mut self) {
        self.may_cancel = false;
    }
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        let was_pending = self.stream.calls.lock().pending.remove(&self.id).is_some();
        if was_pending && self.may_cancel {
            self.stream.send_cancellation(self.id);
        }
    }
}
