//! The gateway's copies of one list of one server, and when they are fetched again.
//!
//! The gateway lists as the local principal, and that copy serves everyone unless the server marks
//! it private. Then each principal has a copy of its own, as has each session of a legacy server.
//! A fetch runs in a task of its own, so all who need it share it, and none who gives up can cancel it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use trunkline::client::{Connection, Listing};
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::{Freshness, List};
use trunkline::{Error, Outcome, Result};

use super::claims::BETWEEN_CHECKS;
use super::copies::{Owner, Shelf};
use super::{Aim, Inventory, Repeat, Upstream, Way};
use crate::trust::Kind;

/// How long one server's fetch may hold up a list that has other servers in it.
const PATIENCE: Duration = Duration::from_secs(3);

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
    /// The same for the gateway's own look at what is pinned, which covers every session's copy.
    Check,
}

impl Upstream {
    /// The copy that `principal` would be shown now, however old.
    pub(crate) fn inventory(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        let (shelf, owner) = self.shelf_for(list, principal);
        shelf.slot(&owner)?.inventory.clone()
    }

    /// The copy of all who have none of their own.
    pub(crate) fn common_copy(&self, list: List) -> Option<Arc<Inventory>> {
        self.shelf(list).borrow().local.inventory.clone()
    }

    pub(super) fn every_copy(&self, list: List) -> Vec<Arc<Inventory>> {
        self.shelf(list).borrow().inventories()
    }

    /// Whether a principal may be listed something else than the gateway is.
    pub(crate) fn lists_privately(&self, list: List) -> bool {
        self.shelf(list).borrow().local.hint.is_some_and(|hint| !hint.public)
    }

    /// Why the last fetch failed, if it did.
    pub(crate) fn failure(&self, list: List, principal: &Principal) -> Option<Error> {
        let (shelf, owner) = self.shelf_for(list, principal);
        shelf.slot(&owner)?.fetched.as_ref()?.failure.clone()
    }

    /// What is left of the server's hint.
    pub(crate) fn freshness(&self, list: List, principal: &Principal) -> Freshness {
        let (shelf, owner) = self.shelf_for(list, principal);
        let left = shelf.slot(&owner).and_then(|slot| {
            let (mut hint, fetched) = (slot.hint?, slot.fetched.as_ref()?);
            let is_valid =
                fetched.epoch == shelf.epoch_of(list, &owner) && fetched.short_life.is_none();
            let age = if is_valid { fetched.at.elapsed() } else { Duration::MAX };
            hint.ttl = hint.ttl.saturating_sub(age);
            hint.public &= matches!(owner, Owner::Everyone);
            Some(hint)
        });
        left.unwrap_or(Freshness::NONE)
    }

    /// Whether a call may go by the copy at hand. One that has merely aged will do, and is fetched
    /// again meanwhile; one that the server has said is wrong won't.
    pub(crate) fn can_route(self: &Arc<Self>, list: List, principal: &Principal) -> bool {
        let (shelf, owner) = self.shelf_for(list, principal);
        let (epoch, now) = (shelf.epoch_of(list, &owner), Instant::now());
        let Some(slot) = shelf.slot(&owner).filter(|slot| slot.is_from(epoch)) else {
            return false;
        };
        let is_due = slot.fetching_since.is_none() && !slot.meets(Need::Fresh, epoch, now);
        drop(shelf);
        if is_due {
            self.fetch_if_needed(list, &owner, Need::Check, epoch, now);
        }
        true
    }

    /// Waits until `principal`'s copy is as new as needed, or the attempt to get one has failed.
    pub(crate) async fn refresh(self: &Arc<Self>, list: List, principal: &Principal, need: Need) {
        let own = self.refresh_copy(list, || self.shelf_for(list, principal).1, need);
        if need != Need::Check {
            return own.await;
        }
        let sessions = self.shelf(list).borrow().sessions();
        let sessions = sessions.into_iter().map(|(session, _)| {
            self.refresh_copy(list, move || Owner::Session(session.clone()), need)
        });
        join(own, join_all(sessions)).await;
    }

    /// The owner is looked up again after each fetch, which may show that the list is private.
    async fn refresh_copy(self: &Arc<Self>, list: List, owner: impl Fn() -> Owner, need: Need) {
        let mut shelf = self.shelf(list).subscribe();
        let (first, now) = (owner(), Instant::now());
        let (common_epoch, own_epoch) = {
            let shelf = shelf.borrow();
            (shelf.epoch, shelf.epoch_of(list, &first))
        };
        loop {
            let (owner, epoch) = match first {
                Owner::Session(_) => (first.clone(), own_epoch),
                _ => (owner(), common_epoch),
            };
            if shelf.borrow_and_update().slot(&owner).is_some_and(|it| it.meets(need, epoch, now)) {
                return;
            }
            let Some(since) = self.fetch_if_needed(list, &owner, need, epoch, now) else {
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

    /// Ages everyone's copy. Calls may still go by it.
    pub(super) fn expire(&self, list: List) {
        self.shelf(list).send_modify(|shelf| {
            shelf.local.fetched.iter_mut().for_each(|it| it.short_life = Some(Duration::ZERO));
        });
    }

    /// After a time without a subscription: fetches the lists in use, and announces what differs.
    pub(super) fn recheck_lists(self: &Arc<Self>) {
        for list in List::ALL.into_iter().filter(|list| self.inventory(*list, &LOCAL).is_some()) {
            self.shelf(list).send_modify(Shelf::forget_fetches);
            let (owner, sessions) = {
                let (shelf, owner) = self.shelf_for(list, &LOCAL);
                (owner, shelf.sessions())
            };
            self.fetch_if_needed(list, &owner, Need::Check, 0, Instant::now());
            // What only one session lists may just have been approved.
            for (session, _) in sessions.into_iter().filter(|(_, differs)| *differs) {
                self.announce_in(session.id(), list.change());
            }
        }
    }

    /// Fetches over a connection that isn't offered to callers yet.
    pub(super) async fn stock(&self, list: List, connection: &Connection) {
        let epoch = self.shelf(list).borrow().epoch;
        let limit = self.config.startup_timeout;
        let listing = timeout(limit, fetch(connection.clone(), list, &LOCAL, true)).await;
        let listing = listing.unwrap_or_else(|_| {
            let (name, method) = (self.name(), list.method());
            let message =
                format!("server {name:?} didn't answer {method} in {limit:?} (startup_timeout)");
            Err(Error::new(Outcome::OutcomeUnknown, message))
        });
        let listing = listing.map_err(|error| self.for_callers(&error));
        self.store_or_keep(list, &Owner::Everyone, epoch, listing);
    }

    /// Returns when the fetch that the owner depends on began, or `None` if none is needed.
    fn fetch_if_needed(
        self: &Arc<Self>,
        list: List,
        owner: &Owner,
        need: Need,
        epoch: u64,
        now: Instant,
    ) -> Option<Instant> {
        let (mut since, mut begun) = (None, None);
        self.shelf(list).send_if_modified(|shelf| {
            let current_epoch = shelf.epoch_of(list, owner);
            let slot = shelf.slot_of(owner);
            if !slot.meets(need, epoch, now) {
                begun = slot.fetching_since.is_none().then_some(current_epoch);
                since = Some(*slot.fetching_since.get_or_insert_with(Instant::now));
            }
            false
        });
        if let Some(epoch) = begun {
            self.shared.runtime.spawn(self.clone().fetch_for(list, owner.clone(), epoch, need));
        }
        since
    }

    async fn fetch_for(self: Arc<Self>, list: List, owner: Owner, epoch: u64, need: Need) {
        let since = Instant::now();
        let listing = match &owner {
            Owner::Session(_) if self.offers(list) == Some(false) => Ok(Some(Listing::default())),
            Owner::Session(session) => {
                session.list(list).await.map(Some).map_err(|error| self.for_callers(&error))
            }
            Owner::Everyone | Owner::User(_) => {
                let user = if let Owner::User(user) = &owner { user } else { &LOCAL };
                // No process is started unless a caller waits for the list.
                let fetch = |way: Way| fetch(way.connection, list, user, need != Need::Check);
                self.reach(Aim::First, Repeat::Once, fetch).await
            }
        };
        let was_expected = {
            let shelf = self.shelf(list).borrow();
            let slot = shelf.slot(&owner);
            // Either nobody has seen the list yet, or everyone has been told that it changed.
            slot.is_none_or(|slot| match &slot.fetched {
                Some(fetched) => fetched.epoch < epoch,
                None => slot.inventory.is_none(),
            })
        };
        let has_changed = self.store_or_keep(list, &owner, epoch, listing);
        self.shelf(list).send_modify(|shelf| shelf.slot_of(&owner).fetching_since = None);
        if has_changed && (!was_expected || since.elapsed() >= PATIENCE) {
            match owner {
                Owner::Session(session) => self.changed_in(session.id(), list.change()),
                _ => self.announce(list.change()),
            }
        }
    }

    /// There is no listing where every session of a legacy server is some caller's.
    fn store_or_keep(
        &self,
        list: List,
        owner: &Owner,
        epoch: u64,
        listing: Result<Option<Listing>>,
    ) -> bool {
        let Some(listing) = listing.transpose() else {
            self.shelf(list).send_modify(|shelf| shelf.keep(owner, epoch));
            return false;
        };
        self.store(list, owner, epoch, listing)
    }

    /// Returns whether the owner's items have changed.
    fn store(&self, list: List, owner: &Owner, epoch: u64, listing: Result<Listing>) -> bool {
        let before = self.shelf(list).borrow().slot(owner).cloned().unwrap_or_default();
        let (own, newest) = (before.inventory, self.shelf(list).borrow().newest.clone());
        let found = listing.map(|mut listing| {
            // A server can't put off the next look at what is pinned, in any principal's copy.
            if self.shared.keeper.is_some() && Kind::of(list).is_some() {
                listing.freshness.iter_mut().for_each(|it| it.ttl = it.ttl.min(BETWEEN_CHECKS));
            }
            let read =
                own.clone().or(newest.clone()).or_else(|| self.remembered_list(list, &LOCAL));
            let inventory = Inventory::new(list, listing.items, read.as_deref(), self);
            let known = own.iter().chain(&newest).find(|known| known.has_same_items(&inventory));
            (known.cloned().unwrap_or_else(|| Arc::new(inventory)), listing.freshness)
        });
        let has_changed = found.as_ref().is_ok_and(|(inventory, _)| match &own {
            Some(own) => !Arc::ptr_eq(own, inventory),
            None => !inventory.entries.is_empty(),
        });
        if let Err(error) = &found
            && before.fetched.is_none_or(|it| it.failure.is_none())
            && error.outcome() != Outcome::Transport
        {
            let error = self.redact(error);
            tracing::warn!("server {:?} failed {}: {error}", self.name(), list.method());
        }
        if let (Ok((inventory, _)), Owner::Everyone, Some(_)) = (&found, owner, Kind::of(list)) {
            self.first_lists.lock()[list as usize].get_or_insert_with(|| inventory.clone());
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

    /// Also returns whose copy serves this principal.
    fn shelf_for(&self, list: List, principal: &Principal) -> (watch::Ref<'_, Shelf>, Owner) {
        let session = self.session_of(principal);
        let shelf = self.shelf(list).borrow();
        let owner = session.map_or_else(|| shelf.owner(principal), Owner::Session);
        (shelf, owner)
    }
}

async fn fetch(
    connection: Connection,
    list: List,
    user: &Principal,
    may_open: bool,
) -> Result<Option<Listing>> {
    if !connection.discovery().offers(list) {
        return Ok(Some(Listing::default()));
    }
    connection.list_unused(list, &Caller::new(user.clone()), may_open).await
}
