//! The gateway's copies of one list of one server, and when they are fetched again.
//!
//! The gateway lists as the local principal, and that copy serves everyone unless the server marks
//! it private. Then each principal has a copy of its own. A fetch runs in a task of its own, so
//! all who need it share it, and none who gives up can cancel it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use trunkline::client::{Connection, Listing};
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::{Freshness, List};
use trunkline::{Error, Outcome, Result};

use super::claims::BETWEEN_CHECKS;
use super::{Aim, Inventory, Repeat, Upstream, Way};
use crate::trust::Kind;

/// The least time between two fetches, unless the server announces a change.
const FLOOR: Duration = Duration::from_secs(1);
const LIFE_WITHOUT_A_HINT: Duration = Duration::from_secs(30);
/// How long one server's fetch may hold up a list that has other servers in it.
const PATIENCE: Duration = Duration::from_secs(3);
const PRIVATE_COPIES: usize = 1024;

static LOCAL: Principal = Principal::local();

/// How new a copy must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// Within its time to live.
    Fresh,
    /// The same, but a slow fetch is left to finish alone, and announces what it finds.
    FreshIfQuick,
    /// As new as the floor allows, because a name was missing from it.
    Newest,
}

#[derive(Default)]
pub(super) struct Shelf {
    /// Counts the changes that the server announced. A copy from an earlier epoch is invalid.
    epoch: u64,
    local: Slot,
    private: HashMap<String, Slot>,
    /// The copy that was stored last. Principals who are shown the same items share its memory.
    newest: Option<Arc<Inventory>>,
}

#[derive(Default)]
struct Slot {
    /// The last good copy, which outlasts a failed fetch.
    inventory: Option<Arc<Inventory>>,
    hint: Option<Freshness>,
    fetched: Option<Fetched>,
    fetching_since: Option<Instant>,
}

struct Fetched {
    at: Instant,
    epoch: u64,
    failure: Option<Error>,
}

impl Upstream {
    /// The copy that `principal` would be shown now, however old.
    pub(crate) fn inventory(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        self.shelf(list).borrow().slot(principal)?.inventory.clone()
    }

    /// Why the last fetch failed, if it did.
    pub(crate) fn failure(&self, list: List, principal: &Principal) -> Option<Error> {
        self.shelf(list).borrow().slot(principal)?.fetched.as_ref()?.failure.clone()
    }

    /// What is left of the server's hint.
    pub(crate) fn freshness(&self, list: List, principal: &Principal) -> Freshness {
        let shelf = self.shelf(list).borrow();
        let left = shelf.slot(principal).and_then(|slot| {
            let (mut hint, fetched) = (slot.hint?, slot.fetched.as_ref()?);
            let is_valid = fetched.epoch == shelf.epoch && fetched.failure.is_none();
            let age = if is_valid { fetched.at.elapsed() } else { Duration::MAX };
            hint.ttl = hint.ttl.saturating_sub(age);
            Some(hint)
        });
        left.unwrap_or(Freshness::NONE)
    }

    /// Whether a call may go by the copy at hand. One that has merely aged will do, and is fetched
    /// again meanwhile; one that the server has said is wrong won't.
    pub(crate) fn can_route(self: &Arc<Self>, list: List, principal: &Principal) -> bool {
        let shelf = self.shelf(list).borrow();
        let (epoch, now) = (shelf.epoch, Instant::now());
        let Some(slot) = shelf.slot(principal).filter(|slot| slot.is_from(epoch)) else {
            return false;
        };
        let is_due = slot.fetching_since.is_none() && !slot.meets(Need::Fresh, epoch, now);
        drop(shelf);
        if is_due {
            self.fetch_if_needed(list, principal, Need::Fresh, epoch, now);
        }
        true
    }

    /// Waits until `principal`'s copy is as new as needed, or the attempt to get one has failed.
    pub(crate) async fn refresh(self: &Arc<Self>, list: List, principal: &Principal, need: Need) {
        let mut shelf = self.shelf(list).subscribe();
        let (epoch, now) = (shelf.borrow().epoch, Instant::now());
        loop {
            let meets =
                |shelf: &Shelf| shelf.slot(principal).is_some_and(|it| it.meets(need, epoch, now));
            if meets(&shelf.borrow_and_update()) {
                return;
            }
            let Some(since) = self.fetch_if_needed(list, principal, need, epoch, now) else {
                return;
            };
            if need != Need::FreshIfQuick {
                let _never_closed = shelf.changed().await;
            } else if timeout_at(since + PATIENCE, shelf.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(super) fn invalidate(&self, list: List) {
        self.shelf(list).send_modify(|shelf| shelf.epoch += 1);
    }

    /// After a time without a subscription: fetches the lists in use, and announces what differs.
    pub(super) fn recheck_lists(self: &Arc<Self>) {
        for list in List::ALL.into_iter().filter(|list| self.inventory(*list, &LOCAL).is_some()) {
            self.shelf(list).send_modify(|shelf| {
                let slots = shelf.private.values_mut().chain([&mut shelf.local]);
                slots.for_each(|slot| slot.fetched = None);
            });
            self.fetch_if_needed(list, &LOCAL, Need::Fresh, 0, Instant::now());
        }
    }

    /// Fetches over a connection that isn't offered to callers yet.
    pub(super) async fn stock(&self, list: List, connection: &Connection) {
        let epoch = self.shelf(list).borrow().epoch;
        let limit = self.config.startup_timeout;
        let listing = timeout(limit, fetch(connection.clone(), list, LOCAL.clone())).await;
        let listing = listing.unwrap_or_else(|_| {
            let (name, method) = (self.name(), list.method());
            let message =
                format!("server {name:?} didn't answer {method} in {limit:?} (startup_timeout)");
            Err(Error::new(Outcome::OutcomeUnknown, message))
        });
        self.store(list, &LOCAL, epoch, listing.map_err(|error| self.for_callers(&error)));
    }

    /// Returns when the fetch that the principal depends on began, or `None` if none is needed.
    fn fetch_if_needed(
        self: &Arc<Self>,
        list: List,
        principal: &Principal,
        need: Need,
        epoch: u64,
        now: Instant,
    ) -> Option<Instant> {
        let (mut since, mut begun) = (None, None);
        self.shelf(list).send_if_modified(|shelf| {
            let (owner, current_epoch) = (shelf.owner(principal), shelf.epoch);
            let slot = shelf.slot_of(owner);
            if !slot.meets(need, epoch, now) {
                begun = slot.fetching_since.is_none().then(|| (owner.clone(), current_epoch));
                since = Some(*slot.fetching_since.get_or_insert_with(Instant::now));
            }
            false
        });
        if let Some((owner, epoch)) = begun {
            self.shared.runtime.spawn(self.clone().fetch_for(list, owner, epoch));
        }
        since
    }

    async fn fetch_for(self: Arc<Self>, list: List, owner: Principal, epoch: u64) {
        let since = Instant::now();
        let fetch = |way: Way| fetch(way.connection, list, owner.clone());
        let listing = self.reach(Aim::First, Repeat::Once, fetch).await;
        let was_expected = {
            let shelf = self.shelf(list).borrow();
            let slot = shelf.slot(&owner);
            // Either nobody has seen the list yet, or everyone has been told that it changed.
            slot.is_none_or(|slot| match &slot.fetched {
                Some(fetched) => fetched.epoch < epoch,
                None => slot.inventory.is_none(),
            })
        };
        let has_changed = self.store(list, &owner, epoch, listing);
        self.shelf(list).send_modify(|shelf| shelf.slot_of(&owner).fetching_since = None);
        if has_changed && (!was_expected || since.elapsed() >= PATIENCE) {
            self.announce(list.change());
        }
    }

    /// Returns whether the owner's items have changed.
    fn store(&self, list: List, owner: &Principal, epoch: u64, listing: Result<Listing>) -> bool {
        let (own, newest) = (self.inventory(list, owner), self.shelf(list).borrow().newest.clone());
        let found = listing.map(|mut listing| {
            // A server can't put off the next look at what is pinned, in any principal's copy.
            if self.shared.keeper.is_some() && Kind::of(list).is_some() {
                listing.freshness.iter_mut().for_each(|it| it.ttl = it.ttl.min(BETWEEN_CHECKS));
            }
            let inventory =
                Inventory::new(list, listing.items, own.as_deref().or(newest.as_deref()), self);
            let known = own.iter().chain(&newest).find(|known| known.has_same_items(&inventory));
            (known.cloned().unwrap_or_else(|| Arc::new(inventory)), listing.freshness)
        });
        let has_changed = found.as_ref().is_ok_and(|(inventory, _)| match &own {
            Some(own) => !Arc::ptr_eq(own, inventory),
            None => !inventory.entries.is_empty(),
        });
        if let Err(error) = &found
            && self.failure(list, owner).is_none()
            && error.outcome() != Outcome::Transport
        {
            let error = self.redact(error);
            tracing::warn!("server {:?} failed {}: {error}", self.name(), list.method());
        }
        self.shelf(list).send_modify(|shelf| shelf.store(owner, epoch, found));
        if has_changed {
            self.shared.news.send_replace(());
        }
        has_changed
    }

    fn shelf(&self, list: List) -> &watch::Sender<Shelf> {
        &self.shelves[list as usize]
    }
}

async fn fetch(connection: Connection, list: List, owner: Principal) -> Result<Listing> {
    if !connection.discovery().offers(list) {
        return Ok(Listing::default());
    }
    connection.list(list, &Caller::new(owner)).await
}

impl Shelf {
    /// Whose copy serves this principal.
    fn owner<'a>(&self, principal: &'a Principal) -> &'a Principal {
        if self.local.hint.is_some_and(|hint| !hint.public) { principal } else { &LOCAL }
    }

    fn slot(&self, principal: &Principal) -> Option<&Slot> {
        let owner = self.owner(principal).name();
        if owner == LOCAL.name() { Some(&self.local) } else { self.private.get(owner) }
    }

    fn slot_of(&mut self, owner: &Principal) -> &mut Slot {
        if owner.name() == LOCAL.name() {
            return &mut self.local;
        }
        if self.private.len() >= PRIVATE_COPIES && !self.private.contains_key(owner.name()) {
            let idle = self.private.iter().filter(|(_, slot)| slot.fetching_since.is_none());
            let oldest = idle.min_by_key(|(_, slot)| slot.fetched.as_ref().map(|it| it.at));
            if let Some(name) = oldest.map(|(name, _)| name.clone()) {
                self.private.remove(&name);
            }
        }
        self.private.entry(owner.name().to_owned()).or_default()
    }

    fn store(
        &mut self,
        owner: &Principal,
        epoch: u64,
        found: Result<(Arc<Inventory>, Option<Freshness>)>,
    ) {
        let slot = self.slot_of(owner);
        // A fetch over the connection before this one may end last.
        if slot.is_from(epoch + 1) {
            return;
        }
        slot.fetched =
            Some(Fetched { at: Instant::now(), epoch, failure: found.as_ref().err().cloned() });
        if let Ok((inventory, hint)) = found {
            (slot.inventory, slot.hint) = (Some(inventory.clone()), hint);
            self.newest = Some(inventory);
        }
    }
}

impl Slot {
    fn is_from(&self, epoch: u64) -> bool {
        self.fetched.as_ref().is_some_and(|fetched| fetched.epoch >= epoch)
    }

    fn meets(&self, need: Need, epoch: u64, now: Instant) -> bool {
        self.fetched.as_ref().is_some_and(|fetched| {
            let life = match self.hint {
                _ if need == Need::Newest || fetched.failure.is_some() => FLOOR,
                Some(hint) => hint.ttl.max(FLOOR),
                None => LIFE_WITHOUT_A_HINT,
            };
            fetched.epoch >= epoch && now < fetched.at + life
        })
    }
}
