//! Queues the messages that answer one line from a stdio client, within `send_memory`.
//!
//! JSON-RPC answers a batch with one array. Only an event stream may carry it in parts, so here the
//! parts are joined.

use std::sync::Arc;

use super::write_queue::WriteQueue;
use crate::endpoint::Principal;
use crate::wire::{Malformed, Message};
use crate::{Error, Outcome, Share, Shares};

/// A result up to this size is always kept, like the error in its place.
const SMALL_RESULT: usize = 4 << 10;

/// What all of one client's replies share.
pub(super) struct Output {
    pub(super) queue: Arc<WriteQueue>,
    /// The bytes of the responses that wait for the rest of their batches.
    held: Shares,
    limit: usize,
}

pub(super) struct Replies {
    output: Arc<Output>,
    batch: Vec<Result<Message, Malformed>>,
    held: Vec<Share>,
}

impl Output {
    pub(super) fn new(queue: Arc<WriteQueue>, limit: usize) -> Arc<Self> {
        Arc::new(Self { queue, held: Shares::new(limit), limit })
    }

    /// A client that is reading gets twice the limit, for many results that come at once.
    fn is_full(&self) -> bool {
        let (unwritten, is_stalled) = self.queue.backlog();
        unwritten + self.held.total() > self.limit.saturating_mul(if is_stalled { 1 } else { 2 })
    }
}

impl Replies {
    pub(super) fn new(output: Arc<Output>) -> Self {
        Self { output, batch: Vec::new(), held: Vec::new() }
    }

    pub(super) fn push(&mut self, mut message: Message) {
        if self.output.is_full() {
            drop_large_results(&mut message, self.output.limit);
        }
        let size = message.size();
        match message {
            Message::Batch(responses) => {
                self.held.push(self.output.held.take_anyway(&Principal::local(), size));
                self.batch.extend(responses);
            }
            message => _ = self.output.queue.push(&message),
        }
    }

    pub(super) fn finish(self) {
        if !self.batch.is_empty() {
            self.output.queue.push(&Message::Batch(self.batch));
        }
    }
}

fn drop_large_results(message: &mut Message, limit: usize) {
    match message {
        Message::Response(_, result)
            if result.as_ref().is_ok_and(|it| it.size() > SMALL_RESULT) =>
        {
            let text = format!(
                "The call ran, but its result was dropped: more than the limit of {limit} bytes \
                 wait for the client (send_memory). Read responses as they come, and ask for less \
                 at once."
            );
            *result = Err(Error::new(Outcome::OutcomeUnknown, text));
        }
        Message::Batch(messages) => {
            messages.iter_mut().flatten().for_each(|it| drop_large_results(it, limit));
        }
        _ => {}
    }
}
