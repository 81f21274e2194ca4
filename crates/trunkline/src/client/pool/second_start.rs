//! Detecting whether a server can run twice. One that holds a lock or a port can't: its second
//! process exits, perhaps after starting well, or waits for the first to end.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use antidote::Mutex;

use super::{Pool, Pooled, Slot};
use crate::task::detach;
use crate::time::timeout;
use crate::transport::link::Label;
use crate::{Error, Outcome, Result};

/// A second start may take twice as long as the first, plus this.
const START_GRACE: Duration = Duration::from_secs(5);
/// How long the trial waits for an exit, since a process may answer before it finds its port taken.
const EXIT_WAIT: Duration = Duration::from_millis(250);
/// For how long after the trial an exit still counts as a failure to start.
const EARLY_EXIT_WINDOW: Duration = Duration::from_secs(10);

pub(super) struct SecondStart {
    label: Label,
    is_process: bool,
    start_timeout: Duration,
    /// `None` until a trial has ended.
    passed_trial: Mutex<Option<bool>>,
    /// Whether a process that passed its trial kept running. That is final.
    kept_running: OnceLock<bool>,
    /// One trial at a time, since many would compete for the CPU and time out.
    trial: tokio::sync::Mutex<()>,
}

impl SecondStart {
    pub(super) fn new(label: Label, is_process: bool, first_start: Duration) -> Self {
        let (passed_trial, kept_running, trial) = Default::default();
        let start_timeout = first_start * 2 + START_GRACE;
        Self { label, is_process, start_timeout, passed_trial, kept_running, trial }
    }

    pub(super) fn fails(&self) -> bool {
        self.exits_early() || *self.passed_trial.lock() == Some(false)
    }

    fn exits_early(&self) -> bool {
        self.kept_running.get() == Some(&false)
    }

    /// Opens the connection, as a trial if others are open and no trial has passed.
    pub(super) async fn start(
        &self,
        connection: &impl Pooled,
        has_others: impl Fn() -> bool,
    ) -> Result<()> {
        let before = *self.passed_trial.lock();
        let trial = self.trial.lock().await;
        let passed = *self.passed_trial.lock();
        if (passed == Some(true) && !self.exits_early()) || connection.is_closed() || !has_others()
        {
            drop(trial);
            return connection.open().await;
        } else if passed != before || self.exits_early() {
            return Err(self.refusal());
        }
        let cause = match self.run_trial(connection).await {
            Ok(()) => {
                *self.passed_trial.lock() = Some(true);
                return Ok(());
            }
            Err(error) if self.is_process || is_refusal(&error) => error,
            Err(error) => return Err(error),
        };
        if self.passed_trial.lock().replace(false).is_none() {
            self.warn(&cause);
        }
        connection.end(self.refusal());
        Err(self.refusal())
    }

    async fn run_trial(&self, connection: &impl Pooled) -> Result<()> {
        if !self.is_process {
            return connection.open().await;
        }
        let limit = self.start_timeout;
        let timed_out = |_| Error::transport(format!("no answer in {}s", limit.as_secs()));
        timeout(limit, connection.open()).await.map_err(timed_out)??;
        timeout(EXIT_WAIT, connection.closed()).await.map_or(Ok(()), Err)
    }

    /// Must run before closed connections are removed.
    pub(super) fn check_early_exits(&self, slots: &[Slot<impl Pooled>]) {
        for (index, slot) in slots.iter().enumerate() {
            if slot.is_watched
                && !slot.has_answered()
                && let Some(exit) = slot.connection.exit()
                && slots.iter().take(index).any(Slot::is_open)
                // If two others are serving, this one exited for another reason.
                && slots.iter().filter(|it| it.is_open() && it.has_answered()).count() < 2
                && self.kept_running.set(false).is_ok()
            {
                self.warn(&exit);
            }
        }
    }

    fn warn(&self, cause: &Error) {
        let label = &self.label;
        let stderr = cause.details().filter(|(name, _)| *name == "stderr").map(|it| it.1);
        let cause =
            label.quote(&Vec::from_iter([cause.message()].into_iter().chain(stderr)).join(": "));
        tracing::warn!(
            "{label} can't run twice, so the clients of one user share it, and other users are \
             refused unless `shared = true` is set. The second start failed with {cause:?}"
        );
    }

    fn refusal(&self) -> Error {
        let label = &self.label;
        let message = format!(
            "{label} is in use by another user, and can't be started a second time: it may hold a \
             lock or a port. Nothing was sent to it. If all users may share its state, set \
             `shared = true` for it in the gateway's configuration."
        );
        Error::new(Outcome::Denied, message)
    }
}

impl<C: Pooled> Pool<C> {
    /// Watches a process that has just started beside another, for [`EARLY_EXIT_WINDOW`].
    pub(super) fn watch_for_exit(self: &Arc<Self>, slot: &mut Slot<C>) {
        let is_settled =
            !self.second_start.is_process || self.second_start.kept_running.get().is_some();
        if is_settled || std::mem::replace(&mut slot.is_watched, true) {
            return;
        }
        let (pool, connection) = (Arc::downgrade(self), slot.connection.clone());
        detach(async move {
            let _ = timeout(EARLY_EXIT_WINDOW, connection.closed()).await;
            pool.upgrade().and_then(|pool| pool.stop_watching(&connection));
        });
    }

    fn stop_watching(&self, connection: &Arc<C>) -> Option<()> {
        let slots = &mut self.lock_pruned().ok()?.slots.all;
        let index = slots.iter().position(|it| Arc::ptr_eq(&it.connection, connection))?;
        let (slot, older) = slots.get_mut(..=index)?.split_last_mut()?;
        if slot.has_answered() && older.iter().any(Slot::is_open) {
            let _ = self.second_start.kept_running.set(true);
        }
        slot.is_watched = false;
        Some(())
    }
}

/// Whether an HTTP server refused a second connection, as one with a single session does. An outage
/// or an expired login says nothing about that.
fn is_refusal(error: &Error) -> bool {
    match error.http_status() {
        Some(400 | 409) => true,
        None | Some(200) => error.code().is_some(),
        Some(_) => false,
    }
}
