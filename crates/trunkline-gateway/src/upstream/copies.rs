//! The copies of one list of one server: whose each is, and how long it lasts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trunkline::client::ServerSession;
use trunkline::endpoint::Principal;
use trunkline::model::{Freshness, List};
use trunkline::{Error, Result};

use super::{Inventory, Need};

/// The least time between two fetches, unless the server announces a change.
pub(super) const FLOOR: Duration = Duration::from_secs(1);
const LIFE_WITHOUT_A_HINT: Duration = Duration::from_secs(30);
const PRIVATE_COPIES: usize = 1024;

/// Whom a copy serves.
#[derive(Clone)]
pub(super) enum Owner {
    /// All who have none of their own. It is fetched as the local principal.
    Everyone,
    /// One user of a server that marks the list private.
    User(Principal),
    /// Whoever has this session of a legacy server. Until its first fetch, that is everyone's copy.
    Session(ServerSession),
}

#[derive(Default)]
pub(super) struct Shelf {
    /// Counts the changes that the server announced. A copy from an earlier epoch is invalid.
    pub(super) epoch: u64,
    pub(super) local: Slot,
    private: HashMap<String, Slot>,
    sessions: HashMap<u64, (ServerSession, Slot)>,
    /// The copy that was stored last. Owners who are shown the same items share its memory.
    pub(super) newest: Option<Arc<Inventory>>,
}

#[derive(Default, Clone)]
pub(super) struct Slot {
    /// The last good copy, which outlasts a failed fetch.
    pub(super) inventory: Option<Arc<Inventory>>,
    pub(super) hint: Option<Freshness>,
    pub(super) fetched: Option<Fetched>,
    pub(super) fetching_since: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Fetched {
    pub(super) at: Instant,
    pub(super) epoch: u64,
    pub(super) failure: Option<Error>,
    /// How long it lasts whatever the hint, where there is reason to doubt it.
    pub(super) short_life: Option<Duration>,
}

impl Shelf {
    /// Whose copy serves a principal who has no session.
    pub(super) fn owner(&self, principal: &Principal) -> Owner {
        let is_private = self.local.hint.is_some_and(|hint| !hint.public);
        match is_private && principal.name() != Principal::local().name() {
            true => Owner::User(principal.clone()),
            false => Owner::Everyone,
        }
    }

    /// A session's own changes count for its copy alone.
    pub(super) fn epoch_of(&self, list: List, owner: &Owner) -> u64 {
        self.epoch + if let Owner::Session(session) = owner { session.changes(list) } else { 0 }
    }

    pub(super) fn slot(&self, owner: &Owner) -> Option<&Slot> {
        match owner {
            Owner::Everyone => Some(&self.local),
            Owner::User(user) => self.private.get(user.name()),
            Owner::Session(it) => Some(self.sessions.get(&it.id()).map_or(&self.local, |it| &it.1)),
        }
    }

    pub(super) fn slot_of(&mut self, owner: &Owner) -> &mut Slot {
        match owner {
            Owner::Everyone => &mut self.local,
            Owner::User(user) => self.private_slot(user.name()),
            Owner::Session(session) => {
                let id = session.id();
                self.sessions.retain(|_, (it, slot)| {
                    it.id() == id || !it.is_closed() || slot.fetching_since.is_some()
                });
                let first =
                    || (session.clone(), Slot { fetching_since: None, ..self.local.clone() });
                &mut self.sessions.entry(id).or_insert_with(first).1
            }
        }
    }

    /// The open sessions that have a copy of their own, each with whether it differs from everyone's.
    pub(super) fn sessions(&self) -> Vec<(ServerSession, bool)> {
        let address = |slot: &Slot| slot.inventory.as_ref().map(Arc::as_ptr);
        let open = self.sessions.values().filter(|(session, _)| !session.is_closed());
        open.map(|(session, slot)| (session.clone(), address(slot) != address(&self.local)))
            .collect()
    }

    /// Each once, in an order that lasts while they do.
    pub(super) fn inventories(&self) -> Vec<Arc<Inventory>> {
        let open = self.sessions.values().filter(|(session, _)| !session.is_closed());
        let slots = self.private.values().chain(open.map(|(_, slot)| slot)).chain([&self.local]);
        let mut all: Vec<_> = slots.filter_map(|slot| slot.inventory.clone()).collect();
        all.sort_by_key(Arc::as_ptr);
        all.dedup_by(|a, b| Arc::ptr_eq(a, b));
        all
    }

    pub(super) fn forget_fetches(&mut self) {
        let sessions = self.sessions.values_mut().map(|(_, slot)| slot);
        let slots = self.private.values_mut().chain(sessions).chain([&mut self.local]);
        slots.for_each(|slot| slot.fetched = None);
    }

    pub(super) fn store(
        &mut self,
        owner: &Owner,
        epoch: u64,
        found: Result<(Arc<Inventory>, Option<Freshness>)>,
    ) {
        let slot = self.slot_of(owner);
        // A fetch over the connection before this one may end last.
        if slot.is_from(epoch + 1) {
            return;
        }
        let failure = found.as_ref().err().cloned();
        let short_life = failure.is_some().then_some(FLOOR);
        slot.fetched = Some(Fetched { at: Instant::now(), epoch, failure, short_life });
        if let Ok((inventory, hint)) = found {
            (slot.inventory, slot.hint) = (Some(inventory.clone()), hint);
            self.newest = Some(inventory);
        }
    }

    /// The copy at hand has to do for a moment, since the server couldn't be asked.
    pub(super) fn keep(&mut self, owner: &Owner, epoch: u64) {
        let fetched = Fetched { at: Instant::now(), epoch, failure: None, short_life: Some(FLOOR) };
        let slot = self.slot_of(owner);
        if !slot.is_from(epoch + 1) {
            slot.fetched = Some(fetched);
        }
    }

    fn private_slot(&mut self, name: &str) -> &mut Slot {
        if self.private.len() >= PRIVATE_COPIES && !self.private.contains_key(name) {
            let idle = self.private.iter().filter(|(_, slot)| slot.fetching_since.is_none());
            let oldest = idle.min_by_key(|(_, slot)| slot.fetched.as_ref().map(|it| it.at));
            if let Some(name) = oldest.map(|(name, _)| name.clone()) {
                self.private.remove(&name);
            }
        }
        self.private.entry(name.to_owned()).or_default()
    }
}

impl Slot {
    pub(super) fn is_from(&self, epoch: u64) -> bool {
        self.fetched.as_ref().is_some_and(|fetched| fetched.epoch >= epoch)
    }

    pub(super) fn meets(&self, need: Need, epoch: u64, now: Instant) -> bool {
        self.fetched.as_ref().is_some_and(|fetched| {
            let life = fetched.short_life.unwrap_or(match (need, self.hint) {
                (Need::Newest | Need::Check, _) => FLOOR,
                (_, Some(hint)) => hint.ttl.max(FLOOR),
                (_, None) => LIFE_WITHOUT_A_HINT,
            });
            fetched.epoch >= epoch && now < fetched.at + life
        })
    }
}
