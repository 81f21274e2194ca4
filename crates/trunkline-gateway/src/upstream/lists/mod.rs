//! The gateway's cache of one server's tools, prompts, resources and templates.
//!
//! The gateway lists as the local principal, and that copy serves everyone unless the server marks
//! it private. Then each principal has a copy of its own, as has each session at the server.

mod cache;
mod changes;
mod fetch;
mod inventory;
mod read;
mod startup;
mod store;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use trunkline::endpoint::{Changes, Principal};
use trunkline::model::{Freshness, List};
use trunkline::{Error, Result};

use self::cache::{Audience, ListCache, MAX_PRIVATE_BYTES};
use self::changes::Announcements;
pub(crate) use self::fetch::Refresh;
pub(crate) use self::inventory::{Inventory, ListEntry};
pub(super) use self::read::ListReader;
pub(super) use self::startup::StartupLists;
use super::{Events, Instances};
use crate::trust::Pins;

/// How often a pinned server is listed again, whatever it announces and whatever its TTL.
pub(super) const PIN_CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Lists {
    pub(super) instances: Arc<Instances>,
    pub(super) events: Arc<Events>,
    /// The list changes of this server alone.
    pub(crate) changes: Changes,
    caches: [watch::Sender<ListCache>; List::ALL.len()],
    announcements: Mutex<Announcements>,
    pub(super) reader: ListReader,
    /// A permit for each byte that the running fetches of users' copies are expected to bring.
    private_fetches: Semaphore,
    /// The first copy of each pinned list since the server last came up.
    pub(super) first_lists: Mutex<[Option<Arc<Inventory>>; List::ALL.len()]>,
    pub(super) startup: ArcSwapOption<StartupLists>,
    started: Instant,
    /// When the server first connected or failed.
    startup_ended: OnceLock<Instant>,
}

impl Lists {
    pub(super) fn new(
        instances: &Arc<Instances>,
        events: &Arc<Events>,
        pins: Option<Arc<Pins>>,
    ) -> Self {
        Self {
            instances: instances.clone(),
            events: events.clone(),
            changes: Changes::default(),
            caches: Default::default(),
            announcements: Mutex::default(),
            reader: ListReader { instances: instances.clone(), pins },
            private_fetches: Semaphore::new(MAX_PRIVATE_BYTES),
            first_lists: Mutex::default(),
            startup: ArcSwapOption::empty(),
            started: Instant::now(),
            startup_ended: OnceLock::new(),
        }
    }

    /// The copy that `principal` would be shown now, however old.
    pub(crate) fn cached(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        let (cache, audience) = self.cache_for(list, principal);
        cache.copy(&audience)?.inventory.clone()
    }

    /// The copy for everyone who has none of their own.
    pub(super) fn common_copy(&self, list: List) -> Option<Arc<Inventory>> {
        self.cache(list).borrow().common.inventory.clone()
    }

    pub(super) fn all_copies(&self, list: List) -> Vec<Arc<Inventory>> {
        self.cache(list).borrow().inventories()
    }

    /// Whether the server marks the list private, so that it may differ between principals.
    pub(crate) fn is_private(&self, list: List) -> bool {
        self.cache(list).borrow().common.hint.is_some_and(|hint| !hint.public)
    }

    /// Why the last fetch failed, if it did.
    pub(crate) fn failure(&self, list: List, principal: &Principal) -> Option<Error> {
        let (cache, audience) = self.cache_for(list, principal);
        cache.copy(&audience)?.last_fetch.as_ref()?.failure.clone()
    }

    /// The cached copy, or why there is none.
    pub(crate) fn require(&self, list: List, principal: &Principal) -> Result<Arc<Inventory>> {
        let failure =
            || self.failure(list, principal).unwrap_or_else(|| self.instances.down_error());
        self.cached(list, principal).ok_or_else(failure)
    }

    /// Why the gateway's own last fetch failed, as the operator may see it.
    pub(crate) fn redacted_failure(&self, list: List) -> Option<Error> {
        self.failure(list, &Principal::local()).map(|error| self.instances.redact(&error))
    }

    /// The server's cache hint, with what is left of its TTL.
    pub(crate) fn freshness(&self, list: List, principal: &Principal) -> Freshness {
        let (cache, audience) = self.cache_for(list, principal);
        let left = cache.copy(&audience).and_then(|copy| {
            let (mut hint, last_fetch) = (copy.hint?, copy.last_fetch.as_ref()?);
            let is_valid = last_fetch.epoch == cache.epoch_of(list, &audience)
                && last_fetch.ttl_override.is_none();
            let age = if is_valid { last_fetch.at.elapsed() } else { Duration::MAX };
            hint.ttl = hint.ttl.saturating_sub(age);
            hint.public &= matches!(audience, Audience::Everyone);
            Some(hint)
        });
        left.unwrap_or(Freshness::NONE)
    }

    fn cache(&self, list: List) -> &watch::Sender<ListCache> {
        &self.caches[list as usize]
    }

    /// Also returns whose copy serves this principal.
    fn cache_for(
        &self,
        list: List,
        principal: &Principal,
    ) -> (watch::Ref<'_, ListCache>, Audience) {
        let session = self.instances.session_of(principal);
        let cache = self.cache(list).borrow();
        let audience = session.map_or_else(|| cache.audience(principal), Audience::Session);
        (cache, audience)
    }
}
