//! Finding out whether a server can run twice. One that holds a lock or a port can't: its second
//! process exits, or waits for the first to end.

use std::sync::OnceLock;
use std::time::Duration;

use antidote::Mutex;
use tokio::time::timeout;

use super::seat::Seat;
use crate::{Error, Outcome, Result};

/// What a second start gets beyond twice the time of the first.
const START_ALLOWANCE: Duration = Duration::from_secs(5);
/// A process may answer `initialize` before it finds its port taken.
const EXIT_WAIT: Duration = Duration::from_millis(250);

pub(super) struct SecondSession {
    is_process: bool,
    start_timeout: Duration,
    /// `None` until one has been tried.
    works: Mutex<Option<bool>>,
    /// What a process showed after it had passed its trial. That is final.
    proves_to_work: OnceLock<bool>,
    /// One trial at a time, since many at once would be slow for want of a processor.
    trial: tokio::sync::Mutex<()>,
}

impl SecondSession {
    pub(super) fn new(is_process: bool, first_start: Duration) -> Self {
        let (works, proves_to_work, trial) = Default::default();
        let start_timeout = first_start * 2 + START_ALLOWANCE;
        Self { is_process, start_timeout, works, proves_to_work, trial }
    }

    pub(super) fn fails(&self) -> bool {
        self.exits_early() || *self.works.lock() == Some(false)
    }

    fn exits_early(&self) -> bool {
        self.proves_to_work.get() == Some(&false)
    }

    /// Whether a process that passes its trial may still show that the server can't run twice.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.is_process && self.proves_to_work.get().is_none()
    }

    pub(super) fn confirm(&self) {
        let _known_already = self.proves_to_work.set(true);
    }

    pub(super) fn exited_early(&self, seat: &Seat, cause: &Error) {
        if self.proves_to_work.set(false).is_ok() {
            warn(seat, cause);
        }
    }

    /// Opens the session. `has_company` says whether another is open.
    pub(super) async fn start(&self, seat: &Seat, has_company: impl Fn() -> bool) -> Result<()> {
        let before = *self.works.lock();
        let trial = self.trial.lock().await;
        let works = *self.works.lock();
        if (works == Some(true) && !self.exits_early()) || seat.is_closed() || !has_company() {
            drop(trial);
            return seat.link().await.map(drop);
        } else if works != before || self.exits_early() {
            return Err(refusal(seat));
        }
        let cause = match self.try_start(seat).await {
            Ok(()) => {
                *self.works.lock() = Some(true);
                return Ok(());
            }
            Err(error) if self.is_process || is_refusal(&error) => error,
            Err(error) => return Err(error),
        };
        if self.works.lock().replace(false).is_none() {
            warn(seat, &cause);
        }
        seat.end(refusal(seat));
        Err(refusal(seat))
    }

    async fn try_start(&self, seat: &Seat) -> Result<()> {
        if !self.is_process {
            return seat.link().await.map(drop);
        }
        let limit = self.start_timeout;
        let silence = |_| Error::transport(format!("no answer in {}s", limit.as_secs()));
        timeout(limit, seat.link()).await.map_err(silence)??;
        timeout(EXIT_WAIT, seat.until_closed()).await.map_or(Ok(()), Err)
    }
}

/// Whether a server on HTTP turned `initialize` down, as one with a single session does. An outage
/// or an expired login says nothing about that.
fn is_refusal(error: &Error) -> bool {
    match error.http_status() {
        Some(400 | 409) => true,
        None | Some(200) => error.code().is_some(),
        Some(_) => false,
    }
}

fn warn(seat: &Seat, cause: &Error) {
    let label = &seat.terms.label;
    let stderr = cause.details().filter(|(name, _)| *name == "stderr").map(|it| it.1);
    let cause =
        label.quote(&Vec::from_iter([cause.message()].into_iter().chain(stderr)).join(": "));
    tracing::warn!(
        "{label} can't run twice, so the clients of one user share it, and other users are refused \
         unless `shared = true` is set. The second start failed with {cause:?}"
    );
}

fn refusal(seat: &Seat) -> Error {
    let label = &seat.terms.label;
    let message = format!(
        "{label} is in use by another user, and can't be started a second time: it may hold a lock \
         or a port. Nothing was sent to it. If all users may share its state, set `shared = true` \
         for it in the gateway's configuration."
    );
    Error::new(Outcome::Denied, message)
}
