//! Fetching a list again when its cached copy is too old or invalid.
//!
//! A fetch runs in a task of its own, so all who need it share it, and none who gives up cancels it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep_until};
use trunkline::client::{Connection, Listing};
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::List;
use trunkline::time::{timeout, timeout_at};
use trunkline::{Error, Outcome, Result};

use super::cache::{Audience, CachedList, ListCache, MAX_PRIVATE_BYTES};
use super::store::{SLOW_SIZE, Stored};
use super::{Inventory, Lists};
use crate::upstream::instances::{Chosen, Placement, Retry};

/// How long one server's fetch may delay a list that has other servers in it.
const QUICK_FETCH_TIMEOUT: Duration = Duration::from_secs(3);

/// Each fetch is charged about four times what it takes, and a copy that owes more than this isn't
/// fetched. So a server that announces changes without pause gets a fraction of one core.
const FETCH_ALLOWANCE: Duration = Duration::from_secs(2);
const FETCH_COST: Duration = Duration::from_millis(20);
const BYTES_PER_SECOND: f64 = (32 << 20) as f64;
const NEW_BYTES_PER_SECOND: f64 = (2 << 20) as f64;
/// Calls to the server may be waiting for the next fetch.
const MAX_FETCH_COST: Duration = Duration::from_secs(15);

static LOCAL: Principal = Principal::local();

/// When a cached copy is fetched again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refresh {
    /// When it is past its TTL.
    IfExpired,
    /// The same, but nobody waits for a slow fetch, which announces what it finds.
    IfExpiredAndQuick,
    /// Unless it was fetched a moment ago. For a name that is missing from it.
    Now,
    /// The same for the gateway's own check of the pins, which covers every session's copy.
    PinCheck,
}

impl Lists {
    /// Whether a call may be routed by the cached copy. An expired one will do, and is fetched again
    /// in the background. One that the server has invalidated won't.
    pub(crate) fn can_route(self: &Arc<Self>, list: List, principal: &Principal) -> bool {
        let (cache, audience) = self.cache_for(list, principal);
        let (epoch, now) = (cache.epoch_of(list, &audience), Instant::now());
        let Some(copy) = cache.copy(&audience).filter(|copy| copy.is_from(epoch)) else {
            return false;
        };
        let is_due =
            copy.fetching_since.is_none() && !copy.satisfies(Refresh::IfExpired, epoch, now);
        drop(cache);
        if is_due {
            self.fetch_if_needed(list, &audience, Refresh::PinCheck, epoch, now);
        }
        true
    }

    /// Waits until `principal`'s copy is as new as needed, or the attempt to get one has failed.
    pub(crate) async fn refresh(
        self: &Arc<Self>,
        list: List,
        principal: &Principal,
        refresh: Refresh,
    ) {
        let own = self.refresh_copy(list, || self.cache_for(list, principal).1, refresh);
        if refresh != Refresh::PinCheck {
            return own.await;
        }
        let sessions = self.cache(list).borrow().sessions();
        let sessions = sessions.into_iter().map(|(session, _)| {
            self.refresh_copy(list, move || Audience::Session(session.clone()), refresh)
        });
        join(own, join_all(sessions)).await;
    }

    /// The audience is looked up again after each fetch, which may show that the list is private.
    async fn refresh_copy(
        self: &Arc<Self>,
        list: List,
        audience: impl Fn() -> Audience,
        refresh: Refresh,
    ) {
        let mut cache = self.cache(list).subscribe();
        let (first, now) = (audience(), Instant::now());
        let (common_epoch, own_epoch) = {
            let cache = cache.borrow();
            (cache.epoch, cache.epoch_of(list, &first))
        };
        loop {
            let (audience, epoch) = match first {
                Audience::Session(_) => (first.clone(), own_epoch),
                _ => (audience(), common_epoch),
            };
            let will_do = |copy: &CachedList| copy.satisfies(refresh, epoch, now);
            if cache.borrow_and_update().copy(&audience).is_some_and(will_do) {
                return;
            }
            let Some(deadline) = self.fetch_if_needed(list, &audience, refresh, epoch, now) else {
                return;
            };
            if refresh != Refresh::IfExpiredAndQuick {
                let _never_closed = cache.changed().await;
            } else if timeout_at(deadline, cache.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(in crate::upstream) fn invalidate(&self, list: List) {
        self.cache(list).send_modify(|cache| cache.epoch += 1);
    }

    /// Expires everyone's copy. Calls may still be routed by it.
    pub(super) fn expire(&self, list: List) {
        self.cache(list).send_modify(|cache| {
            if let Some(last_fetch) = &mut cache.common.last_fetch {
                last_fetch.ttl_override = Some(Duration::ZERO);
            }
        });
    }

    /// After a time without a subscription: fetches the lists in use, and announces what differs.
    pub(in crate::upstream) fn refetch_all(self: &Arc<Self>) {
        for list in List::ALL.into_iter().filter(|list| self.cached(*list, &LOCAL).is_some()) {
            self.cache(list).send_modify(ListCache::forget_fetches);
            let (audience, sessions) = {
                let (cache, audience) = self.cache_for(list, &LOCAL);
                (audience, cache.sessions())
            };
            self.fetch_if_needed(list, &audience, Refresh::PinCheck, 0, Instant::now());
            // What only one session lists may just have been approved.
            for (session, _) in sessions.into_iter().filter(|(_, differs)| *differs) {
                self.announce_in_session(session.id(), list.change());
            }
        }
    }

    /// Fetches over a connection that isn't offered to callers yet.
    pub(in crate::upstream) async fn fetch_over(&self, list: List, connection: &Connection) {
        let epoch = self.cache(list).borrow().epoch;
        let limit = self.instances.config.startup_timeout;
        let listing = timeout(limit, fetch(connection.clone(), list, &LOCAL, true)).await;
        let listing = listing.unwrap_or_else(|_| {
            let (name, method) = (self.instances.name(), list.method());
            let message =
                format!("server {name:?} didn't answer {method} in {limit:?} (startup_timeout)");
            Err(Error::new(Outcome::OutcomeUnknown, message))
        });
        let listing = listing.map_err(|error| self.instances.for_callers(&error));
        self.store(list, &Audience::Everyone, epoch, listing).await;
    }

    /// Returns until when a list with other servers in it waits for this audience's fetch, or `None`
    /// if none is needed.
    fn fetch_if_needed(
        self: &Arc<Self>,
        list: List,
        audience: &Audience,
        refresh: Refresh,
        epoch: u64,
        now: Instant,
    ) -> Option<Instant> {
        let (mut deadline, mut begun) = (None, None);
        self.cache(list).send_if_modified(|cache| {
            let copy = cache.copy_mut(audience);
            if copy.satisfies(refresh, epoch, now) {
                return false;
            } else if copy.fetching_since.is_none() {
                let blocked_until = copy.pace.blocked_until(FETCH_ALLOWANCE);
                let is_slow = |it: &Arc<Inventory>| blocked_until.is_some() || it.size > SLOW_SIZE;
                copy.is_slow = copy.inventory.as_ref().is_some_and(is_slow);
                (copy.fetching_since, begun) = (Some(Instant::now()), Some(blocked_until));
            }
            deadline = copy.quick_deadline();
            false
        });
        if let Some(not_before) = begun {
            let fetching = self.clone().fetch_for(list, audience.clone(), refresh, not_before);
            self.instances.settings.runtime.spawn(fetching);
        }
        deadline
    }

    async fn fetch_for(
        self: Arc<Self>,
        list: List,
        audience: Audience,
        refresh: Refresh,
        not_before: Option<Instant>,
    ) {
        if let Some(not_before) = not_before {
            sleep_until(not_before).await;
        }
        let _room = self.wait_for_room(list, &audience).await;
        let (since, epoch) = (Instant::now(), self.cache(list).borrow().epoch_of(list, &audience));
        let listing = match &audience {
            Audience::Session(_) if self.instances.offers(list) == Some(false) => {
                Ok(Some(Listing::default()))
            }
            Audience::Session(session) => {
                session.list(list).await.map(Some).map_err(|it| self.instances.for_callers(&it))
            }
            Audience::Everyone | Audience::User(_) => {
                let user = if let Audience::User(user) = &audience { user } else { &LOCAL };
                // No process is started unless a caller waits for the list.
                let may_open = refresh != Refresh::PinCheck;
                let fetch = |chosen: Chosen| fetch(chosen.connection, list, user, may_open);
                self.instances.with_failover(Placement::First, Retry::Once, fetch).await
            }
        };
        // Either nobody has seen the list yet, or everyone has been told that it changed.
        let is_expected = |copy: &CachedList| match &copy.last_fetch {
            Some(last_fetch) => last_fetch.epoch < epoch,
            None => copy.inventory.is_none() && copy.evicted.is_none(),
        };
        let was_expected = self.cache(list).borrow().copy(&audience).is_none_or(is_expected);
        // A list that the gateway refuses, as for its size, has cost time that no inventory shows.
        // An error with a code is the server's own answer.
        let is_refusal = |it: &Error| it.outcome() == Outcome::Protocol && it.code().is_none();
        let wasted =
            if listing.as_ref().is_err_and(is_refusal) { since.elapsed() } else { Duration::ZERO };
        let Stored { has_changed, size, new_size } =
            self.store(list, &audience, epoch, listing).await;
        let cost = FETCH_COST
            + 4 * wasted
            + Duration::from_secs_f64(size as f64 / BYTES_PER_SECOND)
            + Duration::from_secs_f64(new_size as f64 / NEW_BYTES_PER_SECOND);
        let mut was_waited_for = true;
        self.cache(list).send_modify(|cache| {
            let copy = cache.copy_mut(&audience);
            was_waited_for = copy.quick_deadline().is_some_and(|it| Instant::now() < it);
            copy.fetching_since = None;
            copy.pace.charge(cost.min(MAX_FETCH_COST));
        });
        if has_changed && !(was_expected && was_waited_for) {
            match audience {
                Audience::Session(session) => self.session_changed(session.id(), list.change()),
                _ => self.announce_paced(None, list.change()),
            }
        }
    }

    /// Any number of users may list at once, and each may be sent as much as the last one.
    async fn wait_for_room(&self, list: List, audience: &Audience) -> Option<SemaphorePermit<'_>> {
        let Audience::User(_) = audience else { return None };
        let expected = self.cache(list).borrow().newest.as_ref()?.size.min(MAX_PRIVATE_BYTES);
        self.private_fetches.acquire_many(expected.try_into().ok()?).await.ok()
    }
}

impl CachedList {
    fn quick_deadline(&self) -> Option<Instant> {
        Some(self.fetching_since? + if self.is_slow { Duration::ZERO } else { QUICK_FETCH_TIMEOUT })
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
