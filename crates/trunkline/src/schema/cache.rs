//! A cache of what was compiled, bounded in bytes.

use std::hash::Hash;
use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter};

/// What the cache itself needs for an entry.
const ENTRY_BYTES: usize = 256;
const USUAL_BYTES: u64 = 8 << 10;

pub(super) struct Cache<K, V>(Option<quick_cache::sync::Cache<K, (Arc<V>, usize), Bytes>>);

#[derive(Clone)]
struct Bytes;

impl<K, V> Weighter<K, (V, usize)> for Bytes {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        (ENTRY_BYTES + bytes) as u64
    }
}

impl<K: Eq + Hash + Clone, V> Cache<K, V> {
    pub(super) fn new(max_bytes: u64) -> Self {
        // One shard, since an entry must fit in its shard's part of the bytes.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(max_bytes)
            .estimated_items_capacity((max_bytes / USUAL_BYTES) as usize)
            .build();
        Self(options.ok().map(|options| {
            let (hasher, lifecycle) = Default::default();
            quick_cache::sync::Cache::with_options(options, Bytes, hasher, lifecycle)
        }))
    }

    /// `compile` gives a value and its bytes. No thread waits for another that is compiling.
    pub(super) fn get_or(
        &self,
        key: &K,
        compile: impl FnOnce() -> Option<(V, usize)>,
    ) -> Option<Arc<V>> {
        if let Some((value, _)) = self.0.as_ref().and_then(|cache| cache.get(key)) {
            return Some(value);
        }
        let (value, bytes) = compile()?;
        let value = Arc::new(value);
        self.0.iter().for_each(|cache| cache.insert(key.clone(), (value.clone(), bytes)));
        Some(value)
    }

    pub(super) fn remove(&self, key: &K) {
        self.0.iter().for_each(|cache| _ = cache.remove(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_evicts_and_still_gives_what_was_compiled() {
        let cache = Cache::new(1 << 20);
        let compile = |key| Arc::downgrade(&cache.get_or(&key, || Some((key, 10_000))).unwrap());
        let entries = Vec::from_iter((0..1000).map(compile));
        assert!((50..105).contains(&entries.iter().filter(|it| it.strong_count() > 0).count()));
        assert_eq!(cache.get_or(&1000, || Some((7, 2 << 20))), Some(7.into()));
    }
}
