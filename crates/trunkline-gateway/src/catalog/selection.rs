//! Which rows of a table a caller is listed. Callers with the same rights share the serialised pages.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use trunkline::wire::Raw;

use super::Viewer;
use super::apps::AppSupport;

const MAX_SELECTIONS: usize = 64;
const MAX_VIEWERS: usize = 4096;

/// A policy's digest, and a caller's name and groups. With no policy, all see the same.
type Rights = Option<(String, String, Option<Vec<String>>)>;

/// Emptied when it is full, which costs only selecting again.
#[derive(Default)]
pub(super) struct Selections(RwLock<Cache>);

#[derive(Default)]
struct Cache {
    by_rights: HashMap<Rights, Arc<Selection>>,
    by_rows: HashMap<Arc<[bool]>, Arc<Selection>>,
}

#[derive(Default)]
pub(super) struct Selection {
    /// One for each row.
    pub(super) listed: Arc<[bool]>,
    pub(super) pages: [OnceLock<Arc<[Raw]>>; AppSupport::COUNT],
    pub(super) digest: OnceLock<[u8; 32]>,
}

impl Selections {
    pub(super) fn of(
        &self,
        viewer: &Viewer,
        select: impl FnOnce() -> Arc<[bool]>,
    ) -> Arc<Selection> {
        let (name, groups) = (viewer.principal.name(), viewer.principal.all_groups());
        let rights =
            viewer.policy().map(|it| (it.digest().into(), name.into(), groups.map(Vec::from)));
        if let Some(selection) = self.0.read().by_rights.get(&rights) {
            return selection.clone();
        }
        let listed = select();
        let mut cache = self.0.write();
        if cache.by_rights.len() >= MAX_VIEWERS {
            cache.by_rights.clear();
        }
        if cache.by_rows.len() >= MAX_SELECTIONS && !cache.by_rows.contains_key(&listed) {
            *cache = Cache::default();
        }
        let new = || Arc::new(Selection { listed: listed.clone(), ..Selection::default() });
        let selection = cache.by_rows.entry(listed.clone()).or_insert_with(new).clone();
        cache.by_rights.insert(rights, selection.clone());
        selection
    }
}
