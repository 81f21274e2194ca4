//! What all the views of one gateway keep between requests, each part within a limit in bytes.
//!
//! Losing an entry costs only making it again.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::DefaultLifecycle;
use tokio::sync::Mutex;
use trunkline::{Shares, work};

use super::listen::MAX_ALL_FILTERS;
use super::pages::{Definitions, MAX_DEFINITIONS, Page};
use super::selection::Selection;
use super::table::Table;

pub(super) const MAX_TABLES: usize = 64 << 20;
const MAX_SELECTIONS: usize = 8 << 20;
const MAX_PAGES: usize = 24 << 20;
/// An entry's slot, and its allocations' headers.
const ENTRY_BYTES: usize = 128;

pub(crate) struct Caches {
    pub(super) tables: Cache<Table>,
    pub(super) selections: Cache<Selection>,
    pub(super) definitions: Cache<Definitions>,
    pub(super) pages: Cache<Page>,
    /// The bytes in the filters of open subscriptions.
    pub(super) filters: Shares,
    /// Held while finding out whether a change concerns one subscriber.
    pub(super) subscriber_turn: Mutex<()>,
}

/// Keyed by hash, so that a lookup allocates nothing. Each value holds its own key.
pub(super) struct Cache<T> {
    hasher: RandomState,
    entries: quick_cache::sync::Cache<u64, Weighed<T>, ByBytes, RandomState>,
}

type Weighed<T> = (Arc<T>, usize);

#[derive(Clone)]
struct ByBytes;

impl Default for Caches {
    fn default() -> Self {
        Self {
            tables: Cache::new(MAX_TABLES),
            selections: Cache::new(MAX_SELECTIONS),
            definitions: Cache::new(MAX_DEFINITIONS),
            pages: Cache::new(MAX_PAGES),
            filters: Shares::new(MAX_ALL_FILTERS),
            subscriber_turn: Mutex::default(),
        }
    }
}

impl<T> Cache<T> {
    fn new(bytes: usize) -> Self {
        // Expecting one item gives one shard. Several would each take no entry larger than its part.
        let (hasher, lifecycle) = (RandomState::default(), DefaultLifecycle::default());
        let entries = quick_cache::sync::Cache::with(1, bytes as u64, ByBytes, hasher, lifecycle);
        Self { hasher: RandomState::default(), entries }
    }

    pub(super) fn get(&self, key: impl Hash, has_key: impl FnOnce(&T) -> bool) -> Option<Arc<T>> {
        self.entries.get(&self.hasher.hash_one(key)).map(|it| it.0).filter(|it| has_key(it))
    }

    /// Keeps a value that holds so many `bytes` on the heap, unless making it was interrupted.
    pub(super) fn insert(&self, key: impl Hash, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        if work::spend(0).is_ok() {
            let bytes = ENTRY_BYTES + size_of::<T>() + bytes;
            self.entries.insert(self.hasher.hash_one(key), (value.clone(), bytes));
        }
        value
    }

    /// What is removed is freed outside the cache's lock.
    pub(super) fn remove_where(&self, is_useless: impl Fn(&T) -> bool) {
        for (key, _) in self.entries.iter().filter(|(_, (value, _))| is_useless(value)) {
            self.entries.remove(&key);
        }
    }
}

impl<T> Weighter<u64, Weighed<T>> for ByBytes {
    fn weight(&self, _: &u64, (_, bytes): &Weighed<T>) -> u64 {
        *bytes as u64
    }
}

/// Names a value in a cache's key, without keeping it alive.
pub(super) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
