//! A multi-key map with bounded rows and bytes, so that a file of any length fits in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

pub(super) const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;

/// The hash of a value of any size. The seed is random, so a file can't force a collision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u64);

impl Key {
    pub(super) fn of(value: impl Hash) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(SEED.hash_one(value))
    }
}

/// Values, each under any number of keys. Several may share a key, and then the oldest is first.
#[derive(Debug)]
pub(super) struct BoundedTable<V> {
    rows: BTreeMap<u64, Row<V>>,
    index: BTreeSet<(Key, u64)>,
    added: u64,
    bytes: usize,
}

#[derive(Debug)]
struct Row<V> {
    keys: Vec<Key>,
    bytes: usize,
    value: V,
}

impl<V> Default for BoundedTable<V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), index: BTreeSet::new(), added: 0, bytes: 0 }
    }
}

impl<V> BoundedTable<V> {
    /// Adds a value, and returns the oldest ones if they had to make room.
    pub(super) fn insert(&mut self, keys: Vec<Key>, bytes: usize, value: V) -> Vec<V> {
        let mut evicted = Vec::new();
        while (self.rows.len() >= MAX_ROWS || self.bytes + bytes > MAX_BYTES)
            && let Some(oldest) = self.take_oldest()
        {
            evicted.push(oldest);
        }
        self.added += 1;
        self.bytes += bytes;
        self.index.extend(keys.iter().map(|key| (*key, self.added)));
        self.rows.insert(self.added, Row { keys, bytes, value });
        evicted
    }

    /// Replaces the value of `key`. Evicted values are dropped.
    pub(super) fn set(&mut self, key: Key, bytes: usize, value: V) {
        self.take(key);
        self.insert(vec![key], bytes, value);
    }

    pub(super) fn get(&self, key: Key) -> Option<&V> {
        self.rows.get(&self.numbers(key).next()?).map(|row| &row.value)
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut V> {
        let number = self.numbers(key).next()?;
        self.rows.get_mut(&number).map(|row| &mut row.value)
    }

    pub(super) fn change_all(&mut self, key: Key, mut change: impl FnMut(&mut V)) {
        for number in self.numbers(key).collect::<Vec<_>>() {
            if let Some(row) = self.rows.get_mut(&number) {
                change(&mut row.value);
            }
        }
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.numbers(key).next().is_some()
    }

    pub(super) fn has_one(&self, key: Key) -> bool {
        self.numbers(key).take(2).count() == 1
    }

    pub(super) fn take(&mut self, key: Key) -> Option<V> {
        let number = self.numbers(key).next()?;
        self.remove(number)
    }

    pub(super) fn take_all(&mut self, key: Key) -> Vec<V> {
        std::iter::from_fn(|| self.take(key)).collect()
    }

    pub(super) fn take_oldest(&mut self) -> Option<V> {
        self.remove(*self.rows.first_key_value()?.0)
    }

    fn numbers(&self, key: Key) -> impl Iterator<Item = u64> {
        self.index.range((key, 0)..=(key, u64::MAX)).map(|(_, number)| *number)
    }

    fn remove(&mut self, number: u64) -> Option<V> {
        let Row { keys, bytes, value } = self.rows.remove(&number)?;
        for key in keys {
            self.index.remove(&(key, number));
        }
        self.bytes -= bytes;
        Some(value)
    }
}
