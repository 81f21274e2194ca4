//! Which rows of a table a caller is listed. Callers with the same rights share what is made of them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use trunkline::wire::Raw;

use super::Viewer;
use super::apps::AppSupport;

const SELECTIONS_KEPT: usize = 64;
const VIEWERS_KEPT: usize = 4096;

/// A policy's digest, and a caller's name and groups. With no policy, all see the same.
type Rights = Option<(String, String, Option<Vec<String>>)>;

/// Emptied when it is full, which costs only selecting again.
#[derive(Default)]
pub(super) struct Selections(RwLock<Known>);

#[derive(Default)]
struct Known {
    by_rights: HashMap<Rights, Arc<Selection>>,
    by_rows: HashMap<Arc<[bool]>, Arc<Selection>>,
}

pub(super) struct Selection {
    listed: Arc<[bool]>,
    pages: [OnceLock<Arc<[Raw]>>; AppSupport::COUNT],
    digest: OnceLock<[u8; 32]>,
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
        let mut known = self.0.write();
        if known.by_rights.len() >= VIEWERS_KEPT {
            known.by_rights.clear();
        }
        if known.by_rows.len() >= SELECTIONS_KEPT && !known.by_rows.contains_key(&listed) {
            *known = Known::default();
        }
        let new = || Selection {
            listed: listed.clone(),
            pages: Default::default(),
            digest: OnceLock::new(),
        };
        let selection = known.by_rows.entry(listed.clone()).or_insert_with(|| new().into()).clone();
        known.by_rights.insert(rights, selection.clone());
        selection
    }
}

impl Selection {
    pub(super) fn has(&self, row: usize) -> bool {
        self.listed.get(row).is_some_and(|is_listed| *is_listed)
    }

    pub(super) fn pages(
        &self,
        apps: AppSupport,
        make: impl FnOnce(&[bool]) -> Arc<[Raw]>,
    ) -> &Arc<[Raw]> {
        self.pages[apps as usize].get_or_init(|| make(&self.listed))
    }

    pub(super) fn digest(&self, make: impl FnOnce(&[bool]) -> [u8; 32]) -> &[u8; 32] {
        self.digest.get_or_init(|| make(&self.listed))
    }
}
