//! Finding room in a pool for a caller who has no connection: by evicting one, or by waiting.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Lease, Pool, Pooled, State};
use crate::endpoint::Principal;
use crate::time::timeout_at;
use crate::wire::Raw;
use crate::{Error, Exceeded, Outcome, Result, Shares};

/// How long a caller waits for a call to end, once no connection is starting.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a caller waits while connections keep passing to others.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

/// Every connection that a caller could have is busy.
pub(super) struct Full {
    exceeded: Exceeded,
    /// The latest start among those that run a call. The others wait for a person, or for changes.
    last_start: Option<Instant>,
}

impl<C: Pooled> Pool<C> {
    /// The index of a slot for this caller.
    pub(super) fn make_room(
        self: &Arc<Self>,
        state: &mut State<C>,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<usize, Full> {
        if caller.session().is_some() {
            self.start_sweeper(state);
        }
        let (slots, limit) = (&mut state.slots, self.max_size);
        if let Some((index, _)) = slots.reusable(caller, roots) {
            return Ok(index);
        }
        // The caller's idle connections count, since they can all become busy at once.
        let (own, others_busy) = slots.count_for(caller);
        let fair =
            Shares::check(limit, own + others_busy, if caller.is_local() { 0 } else { own }, 1);
        if let (Ok(()), Some((index, _))) = (fair, slots.unused()) {
            return Ok(index);
        }
        if fair.is_err() || slots.all.len() >= limit {
            let exceeded = fair.err().unwrap_or(Exceeded::Limit);
            let only_own = exceeded == Exceeded::Share;
            let full =
                || Full { exceeded, last_start: slots.last_start(only_own.then_some(caller)) };
            let index = slots.to_evict(caller, only_own).ok_or_else(full)?;
            state.limit_warning.record_hit(&self.label, limit);
            slots.all.remove(index).connection.evict(self.label.closed());
        }
        self.add(slots);
        Ok(slots.all.len() - 1)
    }

    /// Waits for a connection to become idle, so that many callers who come at once are all served.
    pub(super) async fn assign_when_free(
        self: &Arc<Self>,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<(Lease<C>, bool)> {
        let arrived = Instant::now();
        loop {
            let became_idle = self.subscribers.became_idle.notified();
            let full = match self.assign(caller, roots)? {
                Ok(assigned) => return Ok(assigned),
                Err(full) => full,
            };
            let deadline =
                |start: Instant| (start.max(arrived) + BUSY_TIMEOUT).min(arrived + QUEUE_TIMEOUT);
            match full.last_start.map(deadline).filter(|it| *it > Instant::now()) {
                Some(deadline) => drop(timeout_at(deadline, became_idle).await),
                None => return Err(self.refuse(full.exceeded)),
            }
        }
    }

    fn refuse(&self, exceeded: Exceeded) -> Error {
        let (label, limit) = (&self.label, self.max_size);
        self.state.lock().limit_warning.record_hit(label, limit);
        let message = match exceeded {
            Exceeded::Limit => format!(
                "{label} has {limit} sessions in use, the limit (legacy_sessions). Try later."
            ),
            Exceeded::Share => format!(
                "Your clients are using your share of the {limit} sessions of {label}, the limit \
                 (legacy_sessions). Try again when one of them has finished."
            ),
        };
        Error::new(Outcome::Denied, message)
    }
}
