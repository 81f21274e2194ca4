//! What a policy remembers between requests.
//!
//! Peers choose names, URIs and schemas freely, so each cache is bounded in bytes. Losing an entry
//! costs only making it again.

use std::hash::Hash;
use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::work;

use super::budget;
use super::candidates::{CallerRules, NameRules, ServerRules};
use super::evaluation::{ArgumentRules, TypeChecked};
use super::schema::Schema;
use super::selection::Selection;

const MIB: usize = 1 << 20;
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

type Cache<T> = work::Cache<T, foldhash::quality::RandomState>;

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

/// Makes a value outside the decision's budget, and keeps it. `make` also gives the bytes that its
/// value holds on the heap.
pub(super) fn fill<T>(
    cache: &Cache<T>,
    key: impl Hash,
    make: impl FnOnce() -> (T, usize),
) -> Arc<T> {
    let (value, bytes) = budget::unmetered(make);
    cache.insert(key, value, bytes)
}

pub(super) fn get_or_fill<T>(
    cache: &Cache<T>,
    key: impl Hash,
    has_key: impl FnOnce(&T) -> bool,
    make: impl FnOnce() -> (T, usize),
) -> Arc<T> {
    cache.get(&key, has_key).unwrap_or_else(|| fill(cache, key, make))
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

#[cfg(test)]
mod tests;
