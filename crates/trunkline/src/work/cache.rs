//! What jobs have worked out, within a limit in bytes.

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter};

use super::spend;

/// An entry's slot, and its allocations' headers.
const ENTRY_BYTES: usize = 128;
/// Only sets how many evicted keys are remembered, so that a value that comes back stays longer.
const USUAL_BYTES: usize = 8 << 10;

/// Values that can be made again, within a limit in bytes. When it is full, it evicts.
///
/// It keeps nothing from a job that was [interrupted](super::Interrupted), and no thread waits for
/// another that is making a value. Only a key's hash is stored, so that a lookup can borrow its key
/// in parts. Each value must therefore hold its own key.
///
/// It needs the feature `full-schema`.
///
/// ```
/// use trunkline::work::Cache;
///
/// let lengths = Cache::<(String, usize)>::new(1 << 20);
/// let word = "trunk";
/// lengths.insert(word, (word.into(), 5), word.len());
/// assert_eq!(lengths.get(word, |it| it.0 == word).unwrap().1, 5);
/// ```
pub struct Cache<T, S = RandomState> {
    hasher: S,
    /// It is missing only if its options are refused, and then nothing is kept.
    entries: Option<quick_cache::sync::Cache<u64, Weighed<T>, ByBytes, S>>,
}

type Weighed<T> = (Arc<T>, usize);

#[derive(Clone)]
struct ByBytes;

impl<T, S: BuildHasher + Clone + Default> Cache<T, S> {
    /// A value that takes nearly all of `max_bytes`, or more, is never kept.
    pub fn new(max_bytes: usize) -> Self {
        // One shard, since an entry must fit in its shard's part of the bytes.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(max_bytes as u64)
            .estimated_items_capacity(max_bytes.div_ceil(USUAL_BYTES))
            .build();
        let entries = options.ok().map(|options| {
            quick_cache::sync::Cache::with_options(options, ByBytes, S::default(), <_>::default())
        });
        Self { hasher: S::default(), entries }
    }

    /// `has_key` tells the value for `key` from one whose key only has the same hash.
    pub fn get(&self, key: impl Hash, has_key: impl FnOnce(&T) -> bool) -> Option<Arc<T>> {
        let (value, _) = self.entries.as_ref()?.get(&self.hasher.hash_one(key))?;
        has_key(&value).then_some(value)
    }

    /// Keeps a value that holds so many `bytes` on the heap, unless this job has been interrupted.
    /// Either way it gives the value back.
    pub fn insert(&self, key: impl Hash, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        if let (Some(entries), Ok(())) = (&self.entries, spend(0)) {
            let bytes = bytes.saturating_add(ENTRY_BYTES + size_of::<T>());
            entries.insert(self.hasher.hash_one(key), (value.clone(), bytes));
        }
        value
    }

    /// Forgets the value for `key`.
    pub fn remove(&self, key: impl Hash) {
        self.entries.as_ref().and_then(|it| it.remove(&self.hasher.hash_one(key)));
    }

    /// Forgets the values that are useless, and frees them outside the cache's lock. It goes through
    /// all, so it [counts its steps](spend), and stops if it is interrupted.
    pub fn remove_where(&self, is_useless: impl Fn(&T) -> bool) {
        let Some(entries) = &self.entries else { return };
        for (key, (value, _)) in entries.iter() {
            let is_useless = is_useless(&value);
            if spend(5).is_err() {
                return;
            }
            if is_useless {
                entries.remove(&key);
            }
        }
    }

    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.entries.as_ref().map_or(0, |it| it.len())
    }

    /// What they count against its limit.
    pub fn bytes(&self) -> usize {
        self.entries.as_ref().map_or(0, |it| it.weight() as usize)
    }
}

impl<T> Weighter<u64, Weighed<T>> for ByBytes {
    fn weight(&self, _: &u64, (_, bytes): &Weighed<T>) -> u64 {
        *bytes as u64
    }
}

impl<T, S> fmt::Debug for Cache<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::try_inline;

    #[test]
    fn a_full_cache_evicts_and_still_gives_each_value_back() {
        let cache = Cache::<u32>::new(1 << 20);
        (0..1000).for_each(|key| assert_eq!(*cache.insert(key, key, 10_000), key));
        assert!((50..105).contains(&cache.count()) && cache.bytes() <= 1 << 20);
        assert_eq!(*cache.insert(1000, 1000, 2 << 20), 1000);
        assert_eq!(cache.get(1000, |_| true), None);
    }

    #[test]
    fn nothing_is_kept_from_an_interrupted_job() {
        let cache = Cache::<bool>::new(1 << 20);
        try_inline(|| cache.insert("a", spend(usize::MAX).is_ok(), 0));
        try_inline(|| cache.insert("b", spend(1).is_ok(), 0));
        assert_eq!(["a", "b"].map(|key| cache.get(key, |_| true).is_some()), [false, true]);
    }

    #[test]
    fn going_through_many_values_is_too_much_for_a_serving_thread() {
        let cache = Cache::<u32>::new(16 << 20);
        (0..20_000).for_each(|key| drop(cache.insert(key, key, 0)));
        assert_eq!(try_inline(|| cache.remove_where(|it| it % 2 == 0)), None);
        cache.remove_where(|it| it % 2 == 0);
        assert_eq!(cache.count(), 10_000);
    }
}
