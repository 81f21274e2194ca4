//! What a policy remembers between requests.
//!
//! Peers choose names, URIs and schemas freely, so each cache is bounded in bytes. Losing an entry
//! costs only making it again.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::DefaultLifecycle;
use trunkline::endpoint::Principal;

use super::budget;
use super::candidates::{CallerRules, NameRules, ServerRules};
use super::evaluation::{ArgumentRules, TypeChecked};
use super::schema::Schema;
use super::selection::Selection;

const MIB: u64 = 1 << 20;
/// An entry's slot, and its allocations' headers.
const ENTRY_BYTES: usize = 128;
/// Nothing is cached for a longer name or URI.
pub(super) const MAX_NAME_LENGTH: usize = 1024;

pub(super) struct Caches {
    pub(super) callers: Cache<CallerRules>,
    pub(super) servers: Cache<ServerRules>,
    pub(super) names: Cache<NameRules>,
    pub(super) selections: Cache<Selection>,
    pub(super) argument_rules: Cache<ArgumentRules>,
    pub(super) schemas: Cache<Schema>,
    pub(super) type_checks: Cache<TypeChecked>,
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
            callers: Cache::new(8 * MIB),
            servers: Cache::new(4 * MIB),
            names: Cache::new(8 * MIB),
            selections: Cache::new(12 * MIB),
            argument_rules: Cache::new(12 * MIB),
            schemas: Cache::new(16 * MIB),
            type_checks: Cache::new(4 * MIB),
        }
    }
}

impl<T> Cache<T> {
    fn new(bytes: u64) -> Self {
        // Expecting one item gives one shard. Several would each take no entry larger than its part.
        let (hasher, lifecycle) = (RandomState::default(), DefaultLifecycle::default());
        let entries = quick_cache::sync::Cache::with(1, bytes, ByBytes, hasher, lifecycle);
        Self { hasher: RandomState::default(), entries }
    }

    pub(super) fn get(&self, key: impl Hash, has_key: impl FnOnce(&T) -> bool) -> Option<Arc<T>> {
        self.entries.get(&self.hasher.hash_one(key)).map(|it| it.0).filter(|it| has_key(it))
    }

    /// `make` also gives the bytes that its value holds on the heap.
    pub(super) fn insert(&self, key: impl Hash, make: impl FnOnce() -> (T, usize)) -> Arc<T> {
        budget::unmetered(|| {
            let (value, bytes) = make();
            let value = Arc::new(value);
            if !budget::is_spent() {
                let bytes = ENTRY_BYTES + size_of::<T>() + bytes;
                self.entries.insert(self.hasher.hash_one(key), (value.clone(), bytes));
            }
            value
        })
    }

    pub(super) fn get_or_insert(
        &self,
        key: impl Hash,
        has_key: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> (T, usize),
    ) -> Arc<T> {
        self.get(&key, has_key).unwrap_or_else(|| self.insert(key, make))
    }
}

impl<T> Weighter<u64, Weighed<T>> for ByBytes {
    fn weight(&self, _: &u64, (_, bytes): &Weighed<T>) -> u64 {
        *bytes as u64
    }
}

/// All that rules can tell of a caller. A [`Principal`] would keep its session alive.
pub(super) struct CallerKey(Box<str>, Option<Box<[String]>>);

impl CallerKey {
    pub(super) fn new(principal: &Principal) -> Self {
        Self(principal.name().into(), principal.all_groups().map(Into::into))
    }

    pub(super) fn is(&self, principal: &Principal) -> bool {
        *self.0 == *principal.name() && self.1.as_deref() == principal.all_groups()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len() + self.1.iter().flatten().map(|group| 48 + group.len()).sum::<usize>()
    }
}

/// Names a cached value in another cache's key, without keeping it alive.
pub(super) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[cfg(test)]
mod tests;
