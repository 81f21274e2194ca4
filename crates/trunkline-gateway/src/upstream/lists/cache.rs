//! The cached copies of one list of one server: whom each serves, and when it expires.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trunkline::client::ServerSession;
use trunkline::endpoint::Principal;
use trunkline::model::{Freshness, List};
use trunkline::{Error, Result};

use super::{Inventory, Refresh};
use crate::upstream::pace::Pace;

/// The least time between two fetches, unless the server announces a change.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_TTL: Duration = Duration::from_secs(30);
const MAX_PRIVATE_COPIES: usize = 1024;
/// For the copies of all users and sessions together.
pub(super) const MAX_PRIVATE_BYTES: usize = 64 << 20;

/// Whom a copy serves.
#[derive(Clone)]
pub(super) enum Audience {
    /// Everyone who has no copy of their own. It is fetched as the local principal.
    Everyone,
    /// One user of a server that marks the list private.
    User(Principal),
    /// The holder of this session at the server. Until its first fetch, it has everyone's copy.
    Session(ServerSession),
}

#[derive(Default)]
pub(super) struct ListCache {
    /// Counts the changes that the server announced. A copy from an earlier epoch is invalid.
    pub(super) epoch: u64,
    pub(super) common: CachedList,
    private: HashMap<String, CachedList>,
    sessions: HashMap<u64, (ServerSession, CachedList)>,
    /// The copy that was stored last. Audiences that are shown the same items share its memory.
    pub(super) newest: Option<Arc<Inventory>>,
}

#[derive(Default, Clone)]
pub(super) struct CachedList {
    /// The last good copy, which outlasts a failed fetch.
    pub(super) inventory: Option<Arc<Inventory>>,
    /// The hash of that copy once it is evicted, which tells whether the next one is a change.
    pub(super) evicted: Option<u64>,
    pub(super) hint: Option<Freshness>,
    pub(super) last_fetch: Option<LastFetch>,
    pub(super) fetching_since: Option<Instant>,
    /// That fetch will take long, so a list with other servers in it makes do with this copy.
    pub(super) is_slow: bool,
    pub(super) pace: Pace,
}

#[derive(Clone)]
pub(super) struct LastFetch {
    pub(super) at: Instant,
    pub(super) epoch: u64,
    pub(super) failure: Option<Error>,
    /// Replaces the server's TTL when the copy may be wrong.
    pub(super) ttl_override: Option<Duration>,
}

/// The memory that has been counted, so that what copies share counts once.
#[derive(Default)]
struct Counted {
    inventories: HashSet<*const Inventory>,
    batches: HashSet<u64>,
}

impl ListCache {
    /// Whose copy serves a principal who has no session.
    pub(super) fn audience(&self, principal: &Principal) -> Audience {
        let is_private = self.common.hint.is_some_and(|hint| !hint.public);
        match is_private && principal.name() != Principal::local().name() {
            true => Audience::User(principal.clone()),
            false => Audience::Everyone,
        }
    }

    /// A session's own changes count for its copy alone.
    pub(super) fn epoch_of(&self, list: List, audience: &Audience) -> u64 {
        self.epoch
            + if let Audience::Session(session) = audience { session.changes(list) } else { 0 }
    }

    pub(super) fn copy(&self, audience: &Audience) -> Option<&CachedList> {
        match audience {
            Audience::Everyone => Some(&self.common),
            Audience::User(user) => self.private.get(user.name()),
            Audience::Session(it) => {
                Some(self.sessions.get(&it.id()).map_or(&self.common, |it| &it.1))
            }
        }
    }

    pub(super) fn copy_mut(&mut self, audience: &Audience) -> &mut CachedList {
        match audience {
            Audience::Everyone => &mut self.common,
            Audience::User(user) => self.private_copy(user.name()),
            Audience::Session(session) => {
                let id = session.id();
                self.sessions.retain(|_, (it, copy)| {
                    it.id() == id || !it.is_closed() || copy.fetching_since.is_some()
                });
                let first = || {
                    let CachedList { inventory, hint, last_fetch, .. } = self.common.clone();
                    (
                        session.clone(),
                        CachedList { inventory, hint, last_fetch, ..Default::default() },
                    )
                };
                &mut self.sessions.entry(id).or_insert_with(first).1
            }
        }
    }

    /// The open sessions that have a copy of their own, each with whether it differs from everyone's.
    pub(super) fn sessions(&self) -> Vec<(ServerSession, bool)> {
        let address = |copy: &CachedList| copy.inventory.as_ref().map(Arc::as_ptr);
        let open = self.sessions.values().filter(|(session, _)| !session.is_closed());
        open.map(|(session, copy)| (session.clone(), address(copy) != address(&self.common)))
            .collect()
    }

    /// Each distinct copy once, in a stable order.
    pub(super) fn inventories(&self) -> Vec<Arc<Inventory>> {
        let open = self.sessions.values().filter(|(session, _)| !session.is_closed());
        let copies = self.private.values().chain(open.map(|(_, copy)| copy)).chain([&self.common]);
        let mut all: Vec<_> = copies.filter_map(|copy| copy.inventory.clone()).collect();
        all.sort_by_key(Arc::as_ptr);
        all.dedup_by(|a, b| Arc::ptr_eq(a, b));
        all
    }

    pub(super) fn forget_fetches(&mut self) {
        let sessions = self.sessions.values_mut().map(|(_, copy)| copy);
        let copies = self.private.values_mut().chain(sessions).chain([&mut self.common]);
        copies.for_each(|copy| copy.last_fetch = None);
    }

    /// With `Ok(None)` the server couldn't be asked, and the current copy is kept a little longer.
    pub(super) fn store(
        &mut self,
        audience: &Audience,
        epoch: u64,
        found: Result<Option<(Arc<Inventory>, Option<Freshness>)>>,
    ) {
        let copy = self.copy_mut(audience);
        // A fetch over an earlier connection may finish after a newer one.
        if copy.is_from(epoch + 1) {
            return;
        }
        let failure = found.as_ref().err().cloned();
        let found = found.ok().flatten();
        let ttl_override = found.is_none().then_some(MIN_FETCH_INTERVAL);
        copy.last_fetch = Some(LastFetch { at: Instant::now(), epoch, failure, ttl_override });
        if let Some((inventory, hint)) = found {
            (copy.inventory, copy.evicted, copy.hint) = (Some(inventory.clone()), None, hint);
            self.newest = Some(inventory);
        }
        self.evict();
    }

    /// Empties the oldest copies of users and sessions that are past the limit, so that their next
    /// use fetches them. One that was only just fetched stays, since its caller has yet to read it.
    fn evict(&mut self) {
        let sessions = self.sessions.values_mut().map(|(_, copy)| copy);
        let mut copies = Vec::from_iter(self.private.values_mut().chain(sessions));
        copies.sort_by_key(|copy| Reverse(copy.last_fetch.as_ref().map(|it| it.at)));
        let mut counted = Counted::default();
        self.common.inventory.iter().for_each(|it| counted.add(it));
        let (mut held, now) = (0, Instant::now());
        for copy in copies {
            let last_fetch = copy.last_fetch.as_ref();
            let failure = last_fetch.and_then(|it| it.failure.as_ref());
            let size = copy.inventory.as_ref().map_or(0, |it| counted.size_of_rest(it))
                + failure
                    .map_or(0, |it| it.message().len() + it.data().map_or(0, |it| it.json().len()));
            let is_fresh = last_fetch.is_some_and(|it| now < it.at + MIN_FETCH_INTERVAL);
            if size == 0 || is_fresh || held + size <= MAX_PRIVATE_BYTES {
                copy.inventory.iter().for_each(|it| counted.add(it));
                held += size;
            } else {
                copy.evicted = copy.inventory.take().map(|it| it.hash).or(copy.evicted);
                (copy.hint, copy.last_fetch) = (None, None);
            }
        }
    }

    fn private_copy(&mut self, name: &str) -> &mut CachedList {
        if self.private.len() >= MAX_PRIVATE_COPIES && !self.private.contains_key(name) {
            let idle = self.private.iter().filter(|(_, copy)| copy.fetching_since.is_none());
            let oldest = idle.min_by_key(|(_, copy)| copy.last_fetch.as_ref().map(|it| it.at));
            if let Some(name) = oldest.map(|(name, _)| name.clone()) {
                self.private.remove(&name);
            }
        }
        self.private.entry(name.to_owned()).or_default()
    }
}

impl CachedList {
    pub(super) fn is_from(&self, epoch: u64) -> bool {
        self.last_fetch.as_ref().is_some_and(|last_fetch| last_fetch.epoch >= epoch)
    }

    pub(super) fn satisfies(&self, refresh: Refresh, epoch: u64, now: Instant) -> bool {
        self.last_fetch.as_ref().is_some_and(|last_fetch| {
            let ttl = last_fetch.ttl_override.unwrap_or(match (refresh, self.hint) {
                (Refresh::Now | Refresh::PinCheck, _) => MIN_FETCH_INTERVAL,
                (_, Some(hint)) => hint.ttl.max(MIN_FETCH_INTERVAL),
                (_, None) => DEFAULT_TTL,
            });
            last_fetch.epoch >= epoch && now < last_fetch.at + ttl
        })
    }
}

impl Counted {
    fn size_of_rest(&self, inventory: &Arc<Inventory>) -> usize {
        if self.inventories.contains(&Arc::as_ptr(inventory)) {
            return 0;
        }
        let batches = inventory.batches.iter().filter(|(id, _)| !self.batches.contains(id));
        size_of_val(&*inventory.entries) + batches.map(|(_, size)| size).sum::<usize>()
    }

    fn add(&mut self, inventory: &Arc<Inventory>) {
        if self.inventories.insert(Arc::as_ptr(inventory)) {
            self.batches.extend(inventory.batches.keys());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_oldest_private_copies_make_room_and_a_shared_one_counts_once() {
        let large = || {
            let mut inventory = Inventory::default();
            inventory.batches.insert(trunkline::work::unique_id(), MAX_PRIVATE_BYTES / 2);
            Arc::new(inventory)
        };
        let (mut cache, shared) = (ListCache::default(), large());
        let users = ["a", "b", "c", "d"].map(|name| Audience::User(Principal::new(name, [])));
        for (user, inventory) in users.iter().zip([large(), shared.clone(), shared, large()]) {
            cache.store(user, 0, Ok(Some((inventory, None))));
            tokio::time::advance(2 * MIN_FETCH_INTERVAL).await;
        }
        let copies = users.map(|user| cache.copy(&user).cloned().unwrap_or_default());
        let held =
            copies.map(|copy| (copy.inventory.is_some(), copy.is_from(0), copy.evicted.is_some()));
        assert_eq!(
            held,
            [(false, false, true), (true, true, false), (true, true, false), (true, true, false)]
        );
    }
}
