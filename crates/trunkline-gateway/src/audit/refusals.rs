//! Records refusals while their principal's [budget](super::repeats) lasts, and counts the rest.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::sleep;
use trunkline::Outcome;

use super::chain::LINK_BYTES;
use super::fields::{CallDetails, RecordFields};
use super::repeats::{RepeatCounter, WINDOW};
use super::writer::Writer;

/// A longer name would be hashed on the serving thread, so its refusal is only counted.
const MAX_INLINE_NAME: usize = 16 << 10;

pub(super) struct Refusals {
    writer: Arc<Writer>,
    counter: Mutex<RepeatCounter>,
    wants_count: Notify,
}

/// A refusal that has no record yet. Dropping it counts it, as when its caller hangs up.
struct Unrecorded<'a> {
    refusals: &'a Refusals,
    call: &'a CallDetails<'a>,
    outcome: Option<Outcome>,
}

impl Refusals {
    pub(super) fn new(writer: Arc<Writer>) -> Self {
        Self { writer, counter: Mutex::default(), wants_count: Notify::new() }
    }

    /// `fields` is awaited only if there is a budget for them.
    pub(super) async fn record(
        &self,
        call: &CallDetails<'_>,
        outcome: Outcome,
        fields: impl Future<Output = RecordFields>,
    ) {
        let mut unrecorded = Unrecorded { refusals: self, call, outcome: Some(outcome) };
        let has_budget = || self.counter.lock().has_budget(call);
        if !has_budget() || self.writer.make_room().await.is_err() {
            // A flood must yield too.
            return yield_now().await;
        }
        let fields = fields.await;
        // Others may have used it up meanwhile.
        if has_budget() {
            self.counter.lock().spend(call, fields.0.len() + LINK_BYTES);
            unrecorded.outcome = None;
            self.wants_count.notify_one();
            let _the_writer_logs_it = self.writer.commit(self.writer.append(&fields)).await;
        }
    }

    pub(super) fn record_repeated(&self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) {
        let can_write =
            call.method.len() + call.name.len() <= MAX_INLINE_NAME && self.writer.has_room();
        if self.counter.lock().is_first(call, outcome, reason, can_write) {
            let call = CallDetails { arguments: None, ..*call };
            let fields = self.writer.describer.call(&call, Some((outcome, reason)));
            // Twice, since the count of its repeats takes as much.
            self.counter.lock().spend(&call, 2 * (fields.0.len() + LINK_BYTES));
            self.writer.append(&fields);
        }
        self.wants_count.notify_one();
    }

    pub(super) async fn count_loop(self: Arc<Self>) {
        loop {
            self.wants_count.notified().await;
            loop {
                sleep(WINDOW).await;
                // While the log can't be written the counts go on, and take no more memory.
                if self.writer.has_room() {
                    self.append_counts();
                }
                if !self.counter.lock().refill() {
                    break;
                }
            }
        }
    }

    pub(super) fn append_counts(&self) {
        let repeats = self.counter.lock().take();
        for it in repeats {
            let fields = self.writer.describer.call(&it.call(), Some((it.outcome, &it.reason)));
            self.writer.append(&fields.with_count(it.count));
        }
    }
}

impl Drop for Unrecorded<'_> {
    fn drop(&mut self) {
        if let Some(outcome) = self.outcome {
            self.refusals.counter.lock().fold(self.call, outcome);
            self.refusals.wants_count.notify_one();
        }
    }
}
