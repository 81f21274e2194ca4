//! Who holds each pooled connection, and which one to reuse, evict or expire.
//!
//! A connection that has been used is only ever reused by the same user.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use tokio::time::Instant;

use super::{Pool, Pooled, State};
use crate::endpoint::{ClientSession, Principal};
use crate::task::Task;
use crate::wire::Raw;

/// When this many of a user's clients have closed their streams and look abandoned, a new client
/// takes over the oldest one's connection. With fewer, they are as likely to come back.
const MAX_DISCONNECTED: usize = 4;
/// The same for clients that never had a stream, whose number is the only sign that they have gone.
const MAX_STREAMLESS: usize = 16;
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Slot<C> {
    pub(super) connection: Arc<C>,
    /// A user, or one of their clients if it has a session. `None` until the first use.
    pub(super) holder: Option<Principal>,
    pub(super) last_used: Instant,
    /// Whether it has ever been open for calls.
    pub(super) has_started: bool,
    pub(super) started_at: Instant,
    /// Whether it started beside another so recently that an exit counts as a failure to start.
    pub(super) is_watched: bool,
}

pub(super) struct Slots<C> {
    /// Oldest first.
    pub(super) all: Vec<Slot<C>>,
    pub(super) idle: Duration,
}

impl<C: Pooled> Slot<C> {
    pub(super) fn unused(connection: Arc<C>) -> Self {
        let now = Instant::now();
        Self {
            connection,
            holder: None,
            last_used: now,
            has_started: false,
            started_at: now,
            is_watched: false,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.has_started && !self.connection.is_closed()
    }

    pub(super) fn has_answered(&self) -> bool {
        self.connection.usage().has_answered.load(Relaxed)
    }

    pub(super) fn give_to(&mut self, holder: &Principal) {
        if !self.is_held_by(holder) {
            self.connection.usage().reassign(holder);
            self.holder = Some(holder.clone());
        }
        self.last_used = Instant::now();
    }

    pub(super) fn is_of_user(&self, user: &Principal) -> bool {
        let is_them = |it: &Principal| it.name() == user.name() && it.is_local() == user.is_local();
        self.holder.as_ref().is_some_and(is_them)
    }

    pub(super) fn is_held_by(&self, holder: &Principal) -> bool {
        self.is_of_user(holder) && self.client() == holder.session()
    }

    fn client(&self) -> Option<&ClientSession> {
        self.holder.as_ref()?.session()
    }

    fn client_left_at(&self, idle: Duration) -> Option<Instant> {
        self.client()?.ended_at(idle)
    }

    /// The subscriptions of a client that has left don't count.
    fn is_busy(&self, idle: Duration) -> bool {
        let usage = self.connection.usage();
        usage.calls.load(SeqCst) > 0
            || self.connection.has_parked_calls()
            || (usage.subscriptions.load(SeqCst) > 0 && self.client_left_at(idle).is_none())
    }
}

impl<C: Pooled> Slots<C> {
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Slot<C>)> + Clone {
        self.all.iter().enumerate()
    }

    pub(super) fn unused(&self) -> Option<(usize, &Slot<C>)> {
        self.iter().find(|(_, slot)| slot.holder.is_none())
    }

    /// A connection that another client of the same user has left, for a client with these roots.
    pub(super) fn reusable(
        &self,
        next: &Principal,
        roots: Option<&Raw>,
    ) -> Option<(usize, &Slot<C>)> {
        let free = self.iter().filter(|(_, slot)| {
            slot.is_of_user(next) && !slot.is_busy(self.idle) && slot.connection.may_pass_to(roots)
        });
        let left = free.clone().filter(|(_, slot)| slot.client_left_at(self.idle).is_some());
        if let Some(latest) = left.max_by_key(|(_, slot)| slot.last_used) {
            return Some(latest);
        }
        let next = next.session()?;
        [(true, MAX_DISCONNECTED), (false, MAX_STREAMLESS)].into_iter().find_map(
            |(had_stream, max)| {
                let is_abandoned = |it: &ClientSession| {
                    it.has_had_stream() == had_stream && it.looks_abandoned_for(next)
                };
                let abandoned =
                    free.clone().filter(|(_, slot)| slot.client().is_some_and(is_abandoned));
                let oldest = abandoned.clone().min_by_key(|(_, slot)| slot.last_used)?;
                (abandoned.count() >= max).then_some(oldest)
            },
        )
    }

    /// How many connections this user has, and how many of the others' are busy.
    pub(super) fn count_for(&self, user: &Principal) -> (usize, usize) {
        let own = self.all.iter().filter(|it| it.is_of_user(user));
        let others = self.all.iter().filter(|it| !it.is_of_user(user) && it.is_busy(self.idle));
        (own.count(), others.count())
    }

    /// The latest start of a connection that runs a call, among one user's or all.
    pub(super) fn last_start(&self, user: Option<&Principal>) -> Option<Instant> {
        let running = self.all.iter().filter(|it| {
            it.connection.usage().calls.load(SeqCst) > 0
                && user.is_none_or(|user| it.is_of_user(user))
        });
        running.map(|it| if it.has_started { it.started_at } else { Instant::now() }).max()
    }

    /// The connection to close at the limit: the same user's first, then one whose client isn't
    /// connected, then the longest idle.
    pub(super) fn to_evict(&self, caller: &Principal, only_own: bool) -> Option<usize> {
        let idle = self
            .iter()
            .filter(|(_, it)| !it.is_busy(self.idle) && (!only_own || it.is_of_user(caller)));
        let first = idle.min_by_key(|(_, it)| {
            let is_connected = it.client().is_some_and(ClientSession::is_active);
            (!it.is_of_user(caller), is_connected, it.last_used)
        });
        first.map(|(index, _)| index)
    }

    /// A connection that has had no client for too long. One held by a user never expires.
    fn expired(&self) -> Option<usize> {
        self.all.iter().position(|slot| {
            let vacant_since = match slot.holder {
                Some(_) => slot.client_left_at(self.idle),
                None => (self.all.len() > 1).then_some(slot.last_used),
            };
            vacant_since.is_some_and(|since| since.max(slot.last_used).elapsed() >= self.idle)
                && !slot.is_busy(self.idle)
        })
    }
}

impl<C: Pooled> Pool<C> {
    /// Starts the task that closes the connections whose clients have gone.
    pub(super) fn start_sweeper(self: &Arc<Self>, state: &mut State<C>) {
        let (pool, interval) =
            (Arc::downgrade(self), (state.slots.idle / 10).max(MIN_SWEEP_INTERVAL));
        let sweep = async move {
            loop {
                tokio::time::sleep(interval).await;
                let Some(pool) = pool.upgrade() else { return };
                if let Some(replacement) = pool.close_expired() {
                    // A failure empties the pool, which `Pool::closed` reports.
                    let _ = pool.start(&replacement).await;
                }
            }
        };
        state.sweeper.get_or_insert_with(|| Task::spawn(sweep));
    }

    /// If that closes the last connection, it is replaced with an unused one, which is returned.
    fn close_expired(&self) -> Option<Arc<C>> {
        let slots = &mut self.lock_pruned().ok()?.slots;
        while let Some(index) = slots.expired() {
            slots.all.remove(index).connection.end(self.label.closed());
        }
        slots.all.is_empty().then(|| self.add(slots))
    }
}
