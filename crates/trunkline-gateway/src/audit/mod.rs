//! The audit log: who called what, what let it through, and how it ended.
//!
//! Each process appends to a keyed hash chain of its own in `audit/`, and notes in the store how
//! far it has come. [`Audit`] writes, [`Log`] reads, and `docs/audit.md` has the format.

mod act;
mod chain;
mod files;
mod flood;
mod key;
mod log;
mod redact;
mod writer;

use std::fmt;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio::time::Instant;
use trunkline::wire::{Object, Raw};
use trunkline::{Outcome, Result};
use trunkline_redact::SecretSchema;

pub use act::{Act, Step};
pub use log::{
    Damage, Elsewhere, Ending, Entry, Follower, Found, Log, Place, Problem, Search, Verification,
};

use self::act::Fields;
pub(crate) use self::redact::secrets_of;
use self::writer::Writer;
use crate::State;
use crate::config::AuditConfig;

/// The name by which a record says that this secret signed it. It gives nothing of the secret away.
pub(crate) fn key_name(secret: &str) -> String {
    key::Key::of(secret).id().into()
}

/// This process's chain in the audit log. Clones share it.
#[derive(Clone)]
pub struct Audit(Arc<Running>);

struct Running {
    writer: Arc<Writer>,
    chores: [AbortHandle; 3],
}

impl Audit {
    /// Prepares a chain. It starts with its first record, so until then nothing is on the disk.
    pub async fn open(state: &State, config: &AuditConfig) -> Result<Self> {
        let writer = Arc::new(Writer::new(state, config)?);
        let chores = [
            tokio::spawn(writer.clone().keep_writing()).abort_handle(),
            tokio::spawn(writer.clone().keep_checkpoints()).abort_handle(),
            tokio::spawn(writer.clone().keep_counting()).abort_handle(),
        ];
        Ok(Self(Arc::new(Running { writer, chores })))
    }

    /// Records that a call is about to run. If this fails, the call must not run.
    #[doc(hidden)]
    pub async fn intent(&self, act: &Act<'_>) -> Result<Ticket> {
        let writer = self.writer();
        let intent = writer.append(&writer.describe("intent", act, None))?;
        let mut ticket = Ticket {
            audit: self.clone(),
            intent,
            started: Instant::now(),
            outcome: Outcome::Cancelled,
        };
        match writer.commit(intent).await {
            Ok(()) => Ok(ticket),
            Err(error) => {
                // The intent stays in the chain, and may reach the disk later.
                ticket.outcome = Outcome::Denied;
                Err(error)
            }
        }
    }

    /// Records a call that didn't run.
    #[doc(hidden)]
    pub async fn refusal(&self, act: &Act<'_>, outcome: Outcome, reason: &str) {
        self.record(self.writer().describe("refusal", act, Some((outcome, reason)))).await;
    }

    /// Records a refusal that anyone can cause at will, without its arguments. Repeats are counted
    /// and share a record, so that they can't fill the disk.
    #[doc(hidden)]
    pub fn flood(&self, act: &Act<'_>, outcome: Outcome, reason: &str) {
        self.writer().flood(act, outcome, reason);
    }

    /// Records that someone brought no valid credential. The reason must quote nothing of theirs.
    #[doc(hidden)]
    pub fn turn_away(&self, reason: &str) {
        self.flood(&Act::at_the_door(Step::Authenticate), Outcome::Auth, reason);
    }

    /// Arguments as a record would have them, which is not at all if it has their digest.
    pub(crate) fn redacted(&self, arguments: &Raw, secrets: Option<&SecretSchema>) -> Option<Raw> {
        let act = Act { arguments: Some(arguments), secrets, ..Act::default() };
        self.writer().describe("intent", &act, None).to_object()?.remove("arguments")
    }

    /// The name of this process's chain.
    #[doc(hidden)]
    pub fn chain(&self) -> &str {
        self.writer().id()
    }

    /// Records something other than a call, such as a change of policy.
    pub async fn event(&self, kind: &str, details: Object) {
        self.record(Fields::event(kind, &details.into(), self.writer().key())).await;
    }

    /// Puts every record on the disk, and a checkpoint for the last one in the store.
    pub async fn close(&self) {
        self.writer().close().await;
    }

    /// The writer reports a failure, and counts what it cost.
    async fn record(&self, fields: Fields) {
        if let Ok(sequence) = self.writer().append(&fields) {
            let _ = self.writer().commit(sequence).await;
        }
    }

    fn writer(&self) -> &Writer {
        &self.0.writer
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.chores.iter().for_each(AbortHandle::abort);
        self.writer.write_everything();
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").finish_non_exhaustive()
    }
}

/// A call whose intent is in the log. Dropping it records the outcome `cancelled`.
#[derive(Debug)]
#[must_use = "dropping a ticket records that the call was cancelled"]
#[doc(hidden)]
pub struct Ticket {
    audit: Audit,
    intent: u64,
    started: Instant,
    outcome: Outcome,
}

impl Ticket {
    /// Records how the call ended, without waiting for the write.
    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let fields = Fields::outcome(self.intent, self.outcome, self.started.elapsed());
        self.audit.writer().append_outcome(&fields);
    }
}
