//! Records refusals while their principal's [budget](super::repeats) lasts, and counts the rest.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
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
/// As many as the store holds.
const MAX_APPROVALS: usize = 4096;

pub(super) struct Refusals {
    writer: Arc<Writer>,
    refused: Mutex<RepeatCounter>,
    /// Calls that wait for consent have their own budget, so that they don't use up that of denials.
    waiting: Mutex<RepeatCounter>,
    /// The latest approvals whose request has a record.
    recorded_approvals: Mutex<VecDeque<String>>,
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
        let (refused, waiting, recorded_approvals) = Default::default();
        Self { writer, refused, waiting, recorded_approvals, wants_count: Notify::new() }
    }

    fn counter(&self, outcome: Outcome) -> MutexGuard<'_, RepeatCounter> {
        if outcome == Outcome::InputRequired { self.waiting.lock() } else { self.refused.lock() }
    }

    /// `fields` is awaited only if there is a budget for them. The first request for an approval
    /// needs none: the store limits those.
    pub(super) async fn record(
        &self,
        call: &CallDetails<'_>,
        outcome: Outcome,
        fields: impl Future<Output = RecordFields>,
    ) {
        let mut unrecorded = Unrecorded { refusals: self, call, outcome: Some(outcome) };
        let new_approval =
            || call.approval.filter(|id| !self.recorded_approvals.lock().iter().any(|it| it == id));
        let has_budget = || self.counter(outcome).has_budget(call) || new_approval().is_some();
        if !has_budget() || self.writer.make_room().await.is_err() {
            // A flood must yield too.
            return yield_now().await;
        }
        let fields = fields.await;
        // Others may have used it up meanwhile.
        if has_budget() {
            self.counter(outcome).spend(call, fields.0.len() + LINK_BYTES);
            if let Some(id) = new_approval() {
                let mut recorded = self.recorded_approvals.lock();
                recorded.push_front(id.into());
                recorded.truncate(MAX_APPROVALS);
            }
            unrecorded.outcome = None;
            self.wants_count.notify_one();
            let _the_writer_logs_it = self.writer.commit(self.writer.append(&fields)).await;
        }
    }

    pub(super) fn record_repeated(&self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) {
        let can_write =
            call.method.len() + call.name.len() <= MAX_INLINE_NAME && self.writer.has_room();
        if self.counter(outcome).is_first(call, outcome, reason, can_write) {
            let call = CallDetails { arguments: None, ..*call };
            let fields = self.writer.describer.call(&call, Some((outcome, reason)));
            // Twice, since the count of its repeats takes as much.
            self.counter(outcome).spend(&call, 2 * (fields.0.len() + LINK_BYTES));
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
                if [&self.refused, &self.waiting].map(|it| it.lock().refill()) == [false; 2] {
                    break;
                }
            }
        }
    }

    pub(super) fn append_counts(&self) {
        for it in [&self.refused, &self.waiting].into_iter().flat_map(|it| it.lock().take()) {
            let fields = self.writer.describer.call(&it.call(), Some((it.outcome, &it.reason)));
            self.writer.append(&fields.with_count(it.count));
        }
    }
}

impl Drop for Unrecorded<'_> {
    fn drop(&mut self) {
        if let Some(outcome) = self.outcome {
            self.refusals.counter(outcome).fold(self.call, outcome);
            self.refusals.wants_count.notify_one();
        }
    }
}
