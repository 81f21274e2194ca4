//! A list's pages as JSON. Callers who are listed the same rows share them.

use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};

use trunkline::model::List;
use trunkline::wire::Raw;
use trunkline::work;

use super::apps::{self, AppSupport};
use super::cache::Caches;
use super::selection::{Listing, remembered};
use super::table::{Row, Table};
use super::{Naming, conform, uri};

pub(super) const MAX_DEFINITIONS: usize = 16 << 20;

pub(super) struct Page {
    key: PageKey,
    /// A JSON array.
    pub(super) items: Raw,
    pub(super) is_last: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct PageKey {
    table: u64,
    listed: Arc<[u8]>,
    apps: AppSupport,
    index: usize,
}

/// The rows of one table as clients get them, so that a page for other rights only has to join them.
pub(super) struct Definitions {
    /// The table, and whether they are [confined](apps::confine).
    key: (u64, bool),
    rows: Box<[OnceLock<Option<Raw>>]>,
}

impl Listing {
    /// A page is within `size` bytes, unless it has one item that is larger. `None` past the last.
    pub(super) fn page(
        &self,
        index: usize,
        apps: AppSupport,
        size: usize,
        caches: &Caches,
    ) -> Option<Arc<Page>> {
        let Self { table, selection, .. } = self;
        let apps = if table.origin.list == List::Tools { apps } else { AppSupport::Undeclared };
        let key = PageKey { table: table.id, listed: selection.listed.clone(), apps, index };
        if let Some(page) = caches.pages.get(&key, |it| it.key == key) {
            return Some(page);
        }
        // With no policy there is one selection, whose pages are enough.
        let are_kept = self.viewer.policy().is_some() && table.naming == Naming::Prefixed;
        let kept = [false, true].map(|is_confined| {
            LazyCell::new(move || are_kept.then(|| Definitions::of(table, is_confined, caches))?)
        });
        let (mut items, mut number, mut bytes, mut is_last) = (Vec::new(), 0, 0, true);
        for (at, row) in self.rows().filter(|(_, row)| apps.lists(&row.entry)) {
            let is_confined = selection.apps.confines(row, apps);
            let write = || definition(table, row, is_confined);
            let cell = kept[usize::from(is_confined)].as_ref().and_then(|it| it.rows.get(at));
            let definition = cell.map_or_else(write, |cell| remembered(cell, write))?;
            let length = definition.json().len();
            work::spend(3 + length / 64).ok()?;
            if bytes > 0 && bytes + length > size {
                if number == index {
                    is_last = false;
                    break;
                }
                (number, bytes) = (number + 1, 0);
            }
            bytes += length;
            items.extend((number == index).then_some(definition));
        }
        (number == index).then(|| {
            let bytes = bytes + items.len() + key.listed.len();
            let page = Page { key: key.clone(), items: Raw::from_iter(items), is_last };
            caches.pages.insert(&key, page, bytes)
        })
    }
}

impl Definitions {
    /// `None` if they would take most of their cache.
    fn of(table: &Table, is_confined: bool, caches: &Caches) -> Option<Arc<Self>> {
        let (key, bytes) = ((table.id, is_confined), table.text_bytes + 128 * table.rows.len());
        (bytes <= MAX_DEFINITIONS / 4 * 3).then(|| {
            caches.definitions.get(key, |it| it.key == key).unwrap_or_else(|| {
                let rows = table.rows.iter().map(|_| OnceLock::new()).collect();
                caches.definitions.insert(key, Self { key, rows }, bytes)
            })
        })
    }
}

/// `None` if it is interrupted.
fn definition(table: &Table, row: &Row, is_confined: bool) -> Option<Raw> {
    work::spend(100 + row.entry.raw.json().len() / 4).ok()?;
    let list = table.origin.list;
    let original = conform::listed(list, &row.entry);
    if table.naming == Naming::Original {
        return Some(original.clone());
    }
    let mut definition = original.object().unwrap_or_default();
    definition.insert(list.identifier(), &*row.name);
    if is_confined {
        apps::confine(row, &mut definition);
    }
    uri::qualify_in_meta(row.server.name(), &mut definition);
    conform::forget_output_id(&mut definition);
    Some(definition.into())
}
