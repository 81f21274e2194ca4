//! The lists and resources that a server's hints allow one client to reuse.
//!
//! A client has one credential and its own cache, so a private result is as safe here as a public one.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use tokio::time::Instant;

use crate::model::{Change, Filter, Freshness, List};
use crate::wire::Raw;

const MOST_ENTRIES: usize = 1024;
const MOST_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    List(List),
    Resource(String),
}

/// A list's items, or a resource's contents.
pub(super) type Items = Arc<[Raw]>;

/// How many times something was declared stale. What was fetched across such a time isn't kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

#[derive(Default)]
pub(super) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    all: HashMap<Key, Entry>,
    epoch: Epoch,
}

struct Entry {
    items: Items,
    bytes: usize,
    expires: Instant,
}

impl Cache {
    pub(super) fn epoch(&self) -> Epoch {
        self.0.lock().epoch
    }

    pub(super) fn get(&self, key: &Key) -> Option<Items> {
        let entries = self.0.lock();
        entries
            .all
            .get(key)
            .filter(|entry| Instant::now() < entry.expires)
            .map(|entry| entry.items.clone())
    }

    /// Keeps what a fetch that began in `epoch` brought. What would expire soonest makes room.
    pub(super) fn put(&self, key: Key, items: &Items, freshness: Freshness, epoch: Epoch) {
        let bytes = items.iter().map(|item| item.json().len()).sum();
        let mut entries = self.0.lock();
        if freshness.ttl.is_zero() || bytes > MOST_BYTES || entries.epoch != epoch {
            return;
        }
        let (all, now) = (&mut entries.all, Instant::now());
        all.retain(|other, entry| now < entry.expires && *other != key);
        let mut held: usize = all.values().map(|entry| entry.bytes).sum();
        while (all.len() >= MOST_ENTRIES || held + bytes > MOST_BYTES)
            && let Some(soonest) =
                all.iter().min_by_key(|(_, it)| it.expires).map(|(key, _)| key.clone())
        {
            held -= all.remove(&soonest).map_or(0, |entry| entry.bytes);
        }
        all.insert(key, Entry { items: items.clone(), bytes, expires: now + freshness.ttl });
    }

    pub(super) fn forget(&self, change: &Change) {
        self.forget_where(|key| match key {
            Key::List(list) => list.change() == *change,
            // A resource that left the list is gone, and one whose part changed has changed.
            Key::Resource(uri) => {
                *change == Change::Resources || Filter::default().with_resource(uri).matches(change)
            }
        });
    }

    pub(super) fn clear(&self) {
        self.forget_where(|_| true);
    }

    fn forget_where(&self, is_stale: impl Fn(&Key) -> bool) {
        let mut entries = self.0.lock();
        entries.epoch.0 += 1;
        entries.all.retain(|key, _| !is_stale(key));
    }
}
