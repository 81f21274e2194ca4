//! The routing table: a snapshot of one list, with the server and item behind each name.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use trunkline::model::List;
use trunkline::work;

use super::tables::Origin;
use super::{Naming, Viewer, uri};
use crate::upstream::{Inventory, ListEntry, Upstream};

/// A row and its place in the index, without its name.
const ROW_BYTES: usize = 160;
/// Freeing more rows than this, with their items, may take over a millisecond.
const MAX_ROWS_FREED_INLINE: usize = 1000;

pub(crate) struct Table {
    pub(super) id: u64,
    pub(super) origin: Origin,
    pub(super) naming: Naming,
    /// In the order of the configuration, and then of each server.
    pub(crate) rows: Vec<Row>,
    by_name: HashMap<String, usize>,
    pub(super) longest_name: usize,
    /// The size of its definitions as the servers wrote them.
    pub(super) text_bytes: usize,
    /// Whether clients with and without MCP Apps are listed different items.
    pub(super) varies_by_client: bool,
}

pub(crate) struct Row {
    /// The name or URI that clients use.
    pub(crate) name: String,
    pub(crate) server: Arc<Upstream>,
    pub(crate) entry: Arc<ListEntry>,
    pub(crate) is_withheld: bool,
    /// Withheld, and never approved in any form.
    pub(super) is_unapproved: bool,
    /// Of its definition, once a subscriber has needed it.
    pub(super) digest: OnceLock<u64>,
}

impl Table {
    /// If it is interrupted, rows are missing.
    pub(super) fn new(
        origin: Origin,
        naming: Naming,
        lists: &[(&Arc<Upstream>, Option<Arc<Inventory>>)],
    ) -> Self {
        let count: usize = lists.iter().flat_map(|(_, it)| it).map(|it| it.entries.len()).sum();
        let mut rows = Vec::with_capacity(work::spend(50 * count).map_or(0, |()| count));
        for (server, inventory) in lists {
            let entries = inventory.iter().flat_map(|inventory| &inventory.entries);
            // Judging an item by its pins may read all of it.
            let entries = entries.take_while(|it| work::spend(it.raw.json().len() / 2).is_ok());
            rows.extend(entries.map(|entry| Row::new(server, entry, origin.list, naming)));
        }
        Self {
            id: work::unique_id(),
            by_name: assign_names(&mut rows),
            longest_name: rows.iter().map(|row| row.name.len()).max().unwrap_or(0),
            text_bytes: rows.iter().map(|row| row.entry.raw.json().len()).sum(),
            varies_by_client: rows.iter().any(|row| !row.entry.app.is_for_model),
            origin,
            naming,
            rows,
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Row> {
        // A caller may send a name of megabytes, which isn't worth hashing.
        let index = (name.len() <= self.longest_name).then(|| self.by_name.get(name))??;
        self.rows.get(*index)
    }

    pub(super) async fn get_for(&self, name: &str, viewer: &Viewer) -> Option<&Row> {
        let row = self.get(name)?;
        viewer.may_see(self.origin.list, &row.server, &row.entry.name).await.then_some(row)
    }

    /// Also counts the steps of freeing it, if it is.
    pub(super) fn is_outdated(&self, generation: u64) -> bool {
        self.origin.is_outdated(generation) && work::spend(20 * self.rows.len()).is_ok()
    }

    /// What it holds beside the servers' lists.
    pub(super) fn bytes(&self) -> usize {
        let rows = self.rows.iter().map(|row| ROW_BYTES + 2 * row.name.len());
        self.origin.bytes() + rows.sum::<usize>()
    }
}

/// It may be the last to hold a list that its server has replaced.
impl Drop for Table {
    fn drop(&mut self) {
        if self.rows.len() > MAX_ROWS_FREED_INLINE
            && let Ok(runtime) = Handle::try_current()
        {
            let parts = (std::mem::take(&mut self.rows), std::mem::take(&mut self.by_name));
            runtime.spawn_blocking(|| drop(parts));
        }
    }
}

impl Row {
    fn new(server: &Arc<Upstream>, entry: &Arc<ListEntry>, list: List, naming: Naming) -> Self {
        let name = match (naming, list) {
            (Naming::Original, _) => entry.name.clone(),
            (_, List::Tools | List::Prompts) => [&*server.config.prefix, &entry.name].concat(),
            (_, List::Resources | List::Templates) => uri::qualify(server.name(), &entry.name),
        };
        let verdict = || server.pins.verdict(entry.definition.as_ref()?);
        let served = server.pins.served_entry(list, entry);
        let is_withheld = served.is_none();
        let is_unapproved = is_withheld && verdict().is_some_and(|it| !it.has_pin);
        let (server, entry) = (server.clone(), served.unwrap_or_else(|| entry.clone()));
        Self { name, server, entry, is_withheld, is_unapproved, digest: OnceLock::new() }
    }
}

/// Gives each row a unique name. Of two that want one name, the longer prefix keeps it, and
/// then the earlier server; the other gets its server's tag. So the outcome is the same on every
/// start and every instance, whichever server answered first. What was never approved takes
/// no name from what was.
fn assign_names(rows: &mut [Row]) -> HashMap<String, usize> {
    let mut by_name = HashMap::with_capacity(rows.len());
    let mut pending: Vec<_> = rows.iter_mut().enumerate().collect();
    pending.sort_by_key(|(_, row)| (row.is_unapproved, Reverse(row.server.config.prefix.len())));
    pending.retain(|(index, row)| *by_name.entry(row.name.clone()).or_insert(*index) != *index);
    for (index, row) in pending {
        while by_name.contains_key(&row.name) {
            row.name = format!("{}_{:04x}", row.name, tag(row.server.name()));
        }
        by_name.insert(row.name.clone(), index);
    }
    by_name
}

/// FNV-1a, folded. The standard library's hash may change between releases, and this must not.
fn tag(server: &str) -> u32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = server.bytes().fold(0x811c_9dc5, step);
    (hash >> 16) ^ (hash & 0xffff)
}
