//! A client's cache of lists and resources, kept for as long as the server's `ttlMs` allows.
//!
//! A client has one credential and its own cache, so a private result is as safe here as a public one.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use tokio::time::Instant;

use super::Client;
use super::handle::Shared;
use crate::Result;
use crate::endpoint::{Caller, Principal};
use crate::model::{Change, Filter, Freshness, List};
use crate::wire::Raw;

const MAX_ENTRIES: usize = 1024;
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum CacheKey {
    List(List),
    Resource(String),
}

/// A list's items, or a resource's contents.
pub(super) type Items = Arc<[Raw]>;

/// Counts invalidations. A result that was being fetched during one may be stale, so it isn't
/// cached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

#[derive(Default)]
pub(super) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    all: HashMap<CacheKey, CacheEntry>,
    epoch: Epoch,
}

struct CacheEntry {
    items: Items,
    bytes: usize,
    expires: Instant,
}

impl Client {
    pub(super) async fn list(&self, list: List) -> Result<Items> {
        let fetch = async {
            let listing = self.connection().list(list, &Caller::new(Principal::local())).await?;
            let default = self.shared.default_ttl.map(Freshness::private);
            Ok((listing.items, listing.freshness.or(default)))
        };
        self.cached(CacheKey::List(list), fetch).await
    }

    pub(super) async fn cached(
        &self,
        key: CacheKey,
        fetch: impl Future<Output = Result<(Vec<Raw>, Option<Freshness>)>>,
    ) -> Result<Items> {
        let Shared { uses_cache, cache, .. } = &*self.shared;
        if !uses_cache {
            return Ok(fetch.await?.0.into());
        }
        self.watch_lists().await;
        if let Some(items) = cache.get(&key) {
            return Ok(items);
        }
        let epoch = cache.epoch();
        let (items, freshness) = fetch.await?;
        let items = items.into();
        cache.put(key, &items, freshness.unwrap_or(Freshness::NONE), epoch);
        Ok(items)
    }
}

impl Cache {
    pub(super) fn epoch(&self) -> Epoch {
        self.0.lock().epoch
    }

    fn get(&self, key: &CacheKey) -> Option<Items> {
        let entries = self.0.lock();
        let fresh = entries.all.get(key).filter(|entry| Instant::now() < entry.expires)?;
        Some(fresh.items.clone())
    }

    /// Stores the result of a fetch that began in `epoch`, evicting whatever would expire soonest.
    fn put(&self, key: CacheKey, items: &Items, freshness: Freshness, epoch: Epoch) {
        let bytes = items.iter().map(|item| item.json().len()).sum();
        let mut entries = self.0.lock();
        if freshness.ttl.is_zero() || bytes > MAX_BYTES || entries.epoch != epoch {
            return;
        }
        let (all, now) = (&mut entries.all, Instant::now());
        all.retain(|other, entry| now < entry.expires && *other != key);
        let mut held: usize = all.values().map(|entry| entry.bytes).sum();
        while (all.len() >= MAX_ENTRIES || held + bytes > MAX_BYTES)
            && let Some(soonest) =
                all.iter().min_by_key(|(_, it)| it.expires).map(|(key, _)| key.clone())
        {
            held -= all.remove(&soonest).map_or(0, |entry| entry.bytes);
        }
        all.insert(key, CacheEntry { items: items.clone(), bytes, expires: now + freshness.ttl });
    }

    pub(super) fn invalidate(&self, change: &Change) {
        self.invalidate_where(|key| match key {
            CacheKey::List(list) => list.change() == *change,
            // A resource may have left the list, and a change below its URI changes it too.
            CacheKey::Resource(uri) => {
                *change == Change::Resources || Filter::default().with_resource(uri).matches(change)
            }
        });
    }

    pub(super) fn clear(&self) {
        self.invalidate_where(|_| true);
    }

    fn invalidate_where(&self, is_stale: impl Fn(&CacheKey) -> bool) {
        let mut entries = self.0.lock();
        entries.epoch.0 += 1;
        entries.all.retain(|key, _| !is_stale(key));
    }
}
