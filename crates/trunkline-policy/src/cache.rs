//! A cache of the rules that apply to each caller and target.
//!
//! Callers choose URIs freely, so the cache is bounded. A full shard is emptied, which costs only
//! selecting again.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::RwLock;
use trunkline::endpoint::Principal;

use super::rule::Rule;
use super::scope::{Scope, TargetName};
use super::selection::Selection;
use super::{Action, Question};

const SHARDS: usize = 32;
const ENTRIES_PER_SHARD: usize = 512;
const MAX_NAME_LENGTH: usize = 1024;

#[derive(Default)]
pub(super) struct Cache {
    hasher: RandomState,
    /// Keyed by hash, so that a lookup allocates nothing.
    shards: [RwLock<HashMap<u64, CachedSelection>>; SHARDS],
}

struct CachedSelection {
    principal: Principal,
    action: Action,
    server: Box<str>,
    name: Box<str>,
    selection: Arc<Selection>,
}

impl Cache {
    /// `rules` must be the same at each call.
    pub(super) fn select(&self, rules: &[Arc<Rule>], question: &Question<'_>) -> Arc<Selection> {
        let Question { principal, action, server, name, .. } = *question;
        let scope = || Scope::new(principal, action, server, TargetName::Known(name));
        if name.len() > MAX_NAME_LENGTH {
            return Arc::new(Selection::new(rules, &scope()));
        }
        let key = (principal.name(), principal.all_groups(), action, server, name);
        let hash = self.hasher.hash_one(key);
        let shard = &self.shards[hash as usize % SHARDS];
        if let Some(entry) = shard.read().get(&hash).filter(|entry| entry.key() == key) {
            return entry.selection.clone();
        }

        let selection = Arc::new(Selection::new(rules, &scope()));
        let (principal, server, name) = (principal.clone(), server.into(), name.into());
        let mut shard = shard.write();
        if shard.len() >= ENTRIES_PER_SHARD {
            shard.clear();
        }
        let entry =
            CachedSelection { principal, action, server, name, selection: selection.clone() };
        shard.insert(hash, entry);
        selection
    }
}

impl CachedSelection {
    fn key(&self) -> (&str, Option<&[String]>, Action, &str, &str) {
        (self.principal.name(), self.principal.all_groups(), self.action, &self.server, &self.name)
    }
}
