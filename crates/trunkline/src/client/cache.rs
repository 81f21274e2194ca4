//! A client's cache of lists and resources, kept for as long as the server's `ttlMs` allows.
//!
//! A client has one credential and its own cache, so a private result is as safe here as a public one.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use tokio::time::Instant;

use super::Client;
use super::handle::Shared;
use super::tools::Schema;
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

#[derive(Default)]
pub(super) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    all: HashMap<CacheKey, CacheEntry>,
    /// Those of the tools called so far, `None` for a tool without one. They outlive the list's
    /// freshness, or every call to a server that allows no caching would cost a list.
    output_schemas: HashMap<String, Option<Arc<Schema>>>,
    /// Counts invalidations. A result that was being fetched during one may be stale, and isn't kept.
    epoch: u64,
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
    pub(super) fn epoch(&self) -> u64 {
        self.0.lock().epoch
    }

    fn get(&self, key: &CacheKey) -> Option<Items> {
        let entries = self.0.lock();
        let fresh = entries.all.get(key).filter(|entry| Instant::now() < entry.expires)?;
        Some(fresh.items.clone())
    }

    /// Stores the result of a fetch that began in `epoch`, evicting whatever would expire soonest.
    fn put(&self, key: CacheKey, items: &Items, freshness: Freshness, epoch: u64) {
        let uri = if let CacheKey::Resource(uri) = &key { uri.len() } else { 0 };
        let bytes = items.iter().fold(uri, |sum, item| sum + item.json().len() + size_of::<Raw>());
        if freshness.ttl.is_zero() || bytes > MAX_BYTES {
            return;
        }
        let items = match key {
            CacheKey::List(_) => items.clone(),
            // Copied, or each would keep its whole message in memory, which isn't counted.
            CacheKey::Resource(_) => items.iter().flat_map(|it| Raw::parse(it.json())).collect(),
        };
        let mut entries = self.0.lock();
        if entries.epoch != epoch {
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
        all.insert(key, CacheEntry { items, bytes, expires: now + freshness.ttl });
    }

    /// Whether the tool's output schema is known, and allows this result.
    pub(super) fn accepts_output(&self, tool: &str, value: &Raw) -> bool {
        let schema = self.0.lock().output_schemas.get(tool).cloned();
        schema.is_some_and(|schema| schema.is_none_or(|schema| schema.check(value).is_ok()))
    }

    pub(super) fn put_output_schema(&self, tool: &str, schema: Option<Arc<Schema>>, epoch: u64) {
        let mut entries = self.0.lock();
        if entries.output_schemas.len() >= MAX_ENTRIES {
            entries.output_schemas.clear();
        }
        if entries.epoch == epoch {
            entries.output_schemas.insert(tool.to_owned(), schema);
        }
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
        entries.epoch += 1;
        entries.output_schemas.clear();
        entries.all.retain(|key, _| !is_stale(key));
    }
}
