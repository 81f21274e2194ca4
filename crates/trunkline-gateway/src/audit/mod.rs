//! The audit log: who called what, what let it through, and how it ended.
//!
//! Each process appends to a keyed hash chain of its own in `audit/`, and keeps a checkpoint of it
//! in the store. [`Audit`] writes, [`Log`] reads, and `docs/audit.md` has the format.

mod chain;
mod describe;
mod fields;
mod files;
mod key;
mod log;
mod redact;
mod refusals;
mod repeats;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio::time::Instant;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline::{Outcome, Result};
use trunkline_config::AuditConfig;
use trunkline_redact::SecretSchema;

pub(crate) use fields::CallDetails;
pub use fields::GuardStep;
pub use log::{
    Cursor, Damage, FinishedCall, Follower, Log, LogEntry, Problem, Search, SearchResults,
    UncheckedChain, Verification,
};

use self::fields::RecordFields;
pub(crate) use self::redact::secrets_of;
use self::refusals::Refusals;
use self::writer::Writer;
use crate::state::State;

/// The id that records signed with this secret carry. It reveals nothing of the secret.
pub(crate) fn key_id(secret: &str) -> String {
    key::Key::of(secret).id
}

/// Writes this process's chain in the audit log. Clones share it.
#[derive(Clone)]
pub struct Audit(Arc<Inner>);

struct Inner {
    writer: Arc<Writer>,
    refusals: Arc<Refusals>,
    tasks: [AbortHandle; 3],
}

impl Audit {
    /// Prepares a chain. It starts with its first record, so until then nothing is on the disk.
    pub async fn open(state: &State, config: &AuditConfig) -> Result<Self> {
        let writer = Arc::new(Writer::new(state, config)?);
        let refusals = Arc::new(Refusals::new(writer.clone()));
        let tasks = [
            tokio::spawn(writer.clone().write_loop()).abort_handle(),
            tokio::spawn(writer.clone().checkpoint_loop()).abort_handle(),
            tokio::spawn(refusals.clone().count_loop()).abort_handle(),
        ];
        Ok(Self(Arc::new(Inner { writer, refusals, tasks })))
    }

    /// Records that a call is about to run. If this fails, the call must not run.
    pub(crate) async fn intent(&self, call: &CallDetails<'_>) -> Result<RunningCall> {
        let writer = &self.0.writer;
        writer.make_room().await.inspect_err(|_| writer.count_lost())?;
        let intent = writer.append(&writer.describer.call_of_any_size(call, None).await);
        let (started, outcome) = (Instant::now(), Outcome::Cancelled);
        let mut running = RunningCall { audit: self.clone(), intent, started, outcome };
        // After a failure the intent stays in the chain, and may reach the disk later.
        writer.commit(intent).await.inspect_err(|_| running.outcome = Outcome::Denied)?;
        Ok(running)
    }

    /// Records a call that didn't run, or counts it if its caller has had too many refused.
    pub(crate) async fn refusal(&self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) {
        let fields = self.0.writer.describer.call_of_any_size(call, Some((outcome, reason)));
        // Boxed, so that a call that runs doesn't pay for this future's size.
        Box::pin(self.0.refusals.record(call, outcome, fields)).await;
    }

    /// An [event](Audit::event) for a refusal, which is folded like that of a call.
    pub(crate) async fn refused_event(&self, by: Option<&Principal>, kind: &str, details: Object) {
        let call = CallDetails { principal: by, method: kind, ..CallDetails::default() };
        let fields = RecordFields::event(kind, &details.into(), &self.0.writer.describer.key);
        self.0.refusals.record(&call, Outcome::Denied, ready(fields)).await;
    }

    /// Whether the last write failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.0.writer.is_failing()
    }

    /// Fails if no call could run now, since it couldn't be recorded.
    pub(crate) async fn check_writable(&self) -> Result<()> {
        self.0.writer.check().await
    }

    /// Records a refusal that anyone can cause at will, without its arguments. Repeats are counted
    /// and share a record, so that they can't fill the disk.
    pub(crate) fn repeated_refusal(&self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) {
        self.0.refusals.record_repeated(call, outcome, reason);
    }

    /// Records a failed authentication. Repeats share one record, with a count. The reason must
    /// not quote anything that the caller sent.
    pub fn auth_failure(&self, reason: &str) {
        self.repeated_refusal(&CallDetails::unread(GuardStep::Authenticate), Outcome::Auth, reason);
    }

    /// The arguments as a record would show them. `None` if the log keeps only their digest.
    pub(crate) fn redacted(&self, arguments: &Raw, secrets: Option<&SecretSchema>) -> Option<Raw> {
        let call = CallDetails { arguments: Some(arguments), secrets, ..CallDetails::default() };
        self.0.writer.describer.call(&call, None).to_object()?.remove("arguments")
    }

    /// The id of this process's chain, which its records have as `chain`.
    pub fn chain_id(&self) -> &str {
        &self.0.writer.id
    }

    /// Records something other than a call, such as a change of policy.
    pub async fn event(&self, kind: &str, details: Object) {
        let writer = &self.0.writer;
        let fields = RecordFields::event(kind, &details.into(), &writer.describer.key);
        // It has happened, so it waits in memory for a full disk, as long as there is room there.
        if writer.make_room().await.is_err() && writer.is_full() {
            return writer.count_lost();
        }
        let _the_writer_logs_it = writer.commit(writer.append(&fields)).await;
    }

    /// Puts every record on the disk, and a checkpoint for the last one in the store.
    pub async fn close(&self) {
        self.0.refusals.append_counts();
        self.0.writer.checkpoint().await;
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
        self.refusals.append_counts();
        self.writer.flush();
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").finish_non_exhaustive()
    }
}

/// A call whose intent is in the log. Dropping it records the outcome `cancelled`.
#[derive(Debug)]
#[must_use = "dropping it records that the call was cancelled"]
pub(crate) struct RunningCall {
    audit: Audit,
    intent: u64,
    started: Instant,
    outcome: Outcome,
}

impl RunningCall {
    /// Records how the call ended, without waiting for the write.
    pub(crate) fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        let fields = RecordFields::outcome(self.intent, self.outcome, self.started.elapsed());
        // Always kept: there are no more of these than calls that were let through.
        self.audit.0.writer.append(&fields);
    }
}
