//! Who holds each session of a legacy server, and which one a newcomer may have.
//!
//! A session that has been used goes only to the same user.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::seat::Seat;
use crate::endpoint::Principal;
use crate::wire::Raw;

/// How many of a user's sessions may look abandoned, their streams closed, before the next takes
/// over the oldest. With fewer, they are as likely to be clients that will come back.
const MAX_DISCONNECTED: usize = 4;
/// The same for those that never had a stream. Nothing but their number says that they have gone.
const MAX_QUIET: usize = 16;

pub(super) struct Entry {
    pub(super) seat: Arc<Seat>,
    /// With a session, that one client of the user. `None` until the first use.
    pub(super) holder: Option<Principal>,
    pub(super) last_used: Instant,
    /// Whether it has ever been open for calls.
    pub(super) has_started: bool,
    /// Whether it started beside another only a moment ago.
    pub(super) is_watched: bool,
}

/// In the order of their opening.
pub(super) struct Holders {
    pub(super) entries: Vec<Entry>,
    pub(super) idle: Duration,
}

impl Entry {
    pub(super) fn unused(seat: Arc<Seat>) -> Self {
        Self {
            seat,
            holder: None,
            last_used: Instant::now(),
            has_started: false,
            is_watched: false,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.has_started && !self.seat.is_closed()
    }

    pub(super) fn give_to(&mut self, holder: &Principal) {
        if !self.is_held_by(holder) {
            self.seat.announcer.used_by(holder);
            self.seat.changed_hands.notify_waiters();
            self.holder = Some(holder.clone());
        }
        self.last_used = Instant::now();
    }

    pub(super) fn is_of(&self, user: &Principal) -> bool {
        let is_them = |it: &Principal| it.name() == user.name() && it.is_local() == user.is_local();
        self.holder.as_ref().is_some_and(is_them)
    }

    fn is_held_by(&self, holder: &Principal) -> bool {
        self.is_of(holder) && self.holder.as_ref().and_then(Principal::session) == holder.session()
    }

    fn ended_at(&self, idle: Duration) -> Option<Instant> {
        self.holder.as_ref()?.session()?.ended_at(idle)
    }

    fn is_connected(&self) -> bool {
        self.holder.as_ref().and_then(Principal::session).is_some_and(|it| it.is_active())
    }

    /// The subscriptions of a client that is gone keep nothing.
    fn is_busy(&self, idle: Duration) -> bool {
        self.seat.has_calls() || (self.seat.has_listeners() && self.ended_at(idle).is_none())
    }
}

impl Holders {
    pub(super) fn held_by(&self, holder: &Principal) -> Option<usize> {
        self.entries.iter().position(|entry| entry.is_held_by(holder))
    }

    pub(super) fn unused(&self) -> Option<usize> {
        self.entries.iter().position(|entry| entry.holder.is_none())
    }

    /// What a session of the same user has left behind, for a client with these roots.
    pub(super) fn left_for(&self, next: &Principal, roots: Option<&Raw>) -> Option<usize> {
        let free = self.entries.iter().enumerate().filter(|(_, entry)| {
            entry.is_of(next) && !entry.is_busy(self.idle) && entry.seat.roots.may_pass_to(roots)
        });
        let ended = free.clone().filter(|(_, entry)| entry.ended_at(self.idle).is_some());
        if let Some((index, _)) = ended.max_by_key(|(_, entry)| entry.last_used) {
            return Some(index);
        }
        let next = next.session()?;
        [(true, MAX_DISCONNECTED), (false, MAX_QUIET)].into_iter().find_map(|(had_stream, max)| {
            let abandoned = free.clone().filter(|(_, entry)| {
                let session = entry.holder.as_ref().and_then(Principal::session);
                session.is_some_and(|it| {
                    it.has_had_stream() == had_stream && it.looks_abandoned_for(next)
                })
            });
            let (index, _) = abandoned.clone().min_by_key(|(_, entry)| entry.last_used)?;
            (abandoned.count() >= max).then_some(index)
        })
    }

    /// What makes way at the cap: the caller's own first, then one whose client isn't connected,
    /// then the longest idle.
    pub(super) fn to_evict(&self, caller: &Principal) -> Option<usize> {
        let idle = self.entries.iter().enumerate().filter(|(_, entry)| !entry.is_busy(self.idle));
        let first = idle.min_by_key(|(_, it)| (!it.is_of(caller), it.is_connected(), it.last_used));
        first.map(|(index, _)| index)
    }

    /// One that has been without a client for too long. A user's own has no such end.
    pub(super) fn expired(&self) -> Option<usize> {
        self.entries.iter().position(|entry| {
            let vacant_since = match entry.holder {
                Some(_) => entry.ended_at(self.idle),
                None => (self.entries.len() > 1).then_some(entry.last_used),
            };
            vacant_since.is_some_and(|since| since.max(entry.last_used).elapsed() >= self.idle)
                && !entry.is_busy(self.idle)
        })
    }
}
