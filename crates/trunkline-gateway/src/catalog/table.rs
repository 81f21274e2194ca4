//! A snapshot of one list of a catalog: what each name leads to, and the list as clients get it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::Raw;

use super::apps::{AppServers, AppSupport};
use super::selection::{Selection, Selections};
use super::{Catalog, Naming, Viewer, conform, uri};
use crate::upstream::{Entry, Inventory, Upstream};

/// More than one is in use only while private lists differ between principals.
const TABLES_KEPT: usize = 64;

/// The snapshots of one list that are in use, oldest first.
#[derive(Default)]
pub(super) struct Tables(RwLock<Vec<Arc<Table>>>);

pub(crate) struct Table {
    list: List,
    naming: Naming,
    /// What it was made from, for each server.
    sources: Vec<Option<Weak<Inventory>>>,
    /// The generation of the pins that its rows were judged by.
    pins: u64,
    /// In the order of the configuration, and then of each server.
    pub(crate) rows: Vec<Row>,
    by_name: HashMap<String, usize>,
    /// Whether clients with and without MCP Apps are listed different items.
    pub(super) varies_by_client: bool,
    selections: Selections,
}

pub(crate) struct Row {
    /// The name or URI that clients use.
    pub(crate) name: String,
    pub(crate) server: Arc<Upstream>,
    pub(crate) entry: Arc<Entry>,
    pub(crate) is_withheld: bool,
    /// Withheld, and never approved in any form.
    pub(super) is_a_stranger: bool,
}

impl Catalog {
    /// The snapshot of what the servers have listed to this principal so far. It waits for nothing.
    pub(crate) fn table(&self, list: List, principal: &Principal) -> Arc<Table> {
        let sources: Vec<_> = self.servers.iter().map(|it| it.listed(list, principal)).collect();
        let tables = &self.tables[list as usize].0;
        // Read before the rows are judged, so that a table is never taken for newer than it is.
        let pins = self.shared().keeper.as_ref().map_or(0, |it| it.pins.current().generation);
        let find = |tables: &[Arc<Table>]| {
            tables.iter().rfind(|it| it.pins == pins && it.is_from(&sources)).cloned()
        };
        if let Some(table) = find(&tables.read()) {
            return table;
        }
        let table = Arc::new(Table::new(self, list, &sources, pins));
        let mut tables = tables.write();
        tables.retain(|table| table.sources.iter().flatten().all(|it| it.strong_count() > 0));
        tables.retain(|table| table.pins >= pins);
        if tables.len() >= TABLES_KEPT {
            tables.remove(0);
        }
        find(&tables).unwrap_or_else(|| {
            tables.push(table.clone());
            table
        })
    }
}

impl Table {
    pub(crate) fn get(&self, name: &str) -> Option<&Row> {
        self.rows.get(*self.by_name.get(name)?)
    }

    pub(super) fn get_for(&self, name: &str, viewer: &Viewer) -> Option<&Row> {
        self.get(name).filter(|row| viewer.sees(self.list, &row.server, &row.entry.name))
    }

    /// A hash of what the viewer is listed, in the servers' own words.
    pub(crate) fn digest(&self, viewer: &Viewer) -> [u8; 32] {
        *self.selection(viewer).digest(|listed| {
            let rows = self.rows.iter().zip(listed).filter(|(_, is_listed)| **is_listed);
            let definitions = rows.map(|(row, _)| row.entry.definition.json());
            definitions.fold(Sha256::new(), Sha256::chain_update).finalize().into()
        })
    }

    /// The items as JSON arrays, each within `page_size` bytes unless one item is larger.
    pub(super) fn pages(&self, viewer: &Viewer, apps: AppSupport, page_size: usize) -> Arc<[Raw]> {
        let apps = if self.list == List::Tools { apps } else { AppSupport::Undeclared };
        self.selection(viewer).pages(apps, |listed| self.paginate(listed, apps, page_size)).clone()
    }

    /// What the viewer is listed, through a client that takes it all.
    pub(super) fn listed_to(&self, viewer: &Viewer) -> impl Iterator<Item = &Row> + use<'_> {
        let selection = self.selection(viewer);
        self.rows.iter().enumerate().filter(move |(at, _)| selection.has(*at)).map(|(_, row)| row)
    }

    fn selection(&self, viewer: &Viewer) -> Arc<Selection> {
        self.selections.of(viewer, || self.rows.iter().map(|row| self.lists(row, viewer)).collect())
    }

    /// How many items the viewer would be listed if they were approved.
    pub(super) fn withheld_from(&self, viewer: &Viewer) -> usize {
        let withheld =
            self.rows.iter().filter(|row| row.is_withheld && !row.server.is_too_early_to_report());
        withheld.filter(|row| viewer.sees(self.list, &row.server, &row.entry.name)).count()
    }

    fn lists(&self, row: &Row, viewer: &Viewer) -> bool {
        !row.is_withheld && viewer.sees(self.list, &row.server, &row.entry.name)
    }

    fn paginate(&self, listed: &[bool], apps: AppSupport, page_size: usize) -> Arc<[Raw]> {
        let rows = self.rows.iter().zip(listed).filter(|(_, is_listed)| **is_listed).map(|it| it.0);
        let app_servers = AppServers::among(rows.clone());
        let (mut pages, mut page, mut size) = (Vec::new(), Vec::new(), 0);
        for row in rows.filter(|row| apps.lists(&row.entry)) {
            let definition = self.definition(row, &app_servers, apps);
            size += definition.json().len();
            if size > page_size && !page.is_empty() {
                pages.push(Raw::from_iter(page.drain(..)));
                size = definition.json().len();
            }
            page.push(definition);
        }
        pages.push(Raw::from_iter(page));
        pages.into()
    }

    fn new(catalog: &Catalog, list: List, sources: &[Option<Arc<Inventory>>], pins: u64) -> Self {
        let mut rows = Vec::new();
        for (server, inventory) in catalog.servers.iter().zip(sources) {
            for entry in inventory.iter().flat_map(|inventory| &inventory.entries) {
                let name = match (catalog.naming, list) {
                    (Naming::Own, _) => entry.name.clone(),
                    (_, List::Tools | List::Prompts) => {
                        [&*server.config.prefix, &entry.name].concat()
                    }
                    (_, List::Resources | List::Templates) => {
                        uri::qualify(server.name(), &entry.name)
                    }
                };
                let verdict = || server.verdict(entry.claim.as_ref()?);
                let served = server.served_entry(list, entry);
                let is_withheld = served.is_none();
                let is_a_stranger = is_withheld && verdict().is_some_and(|it| !it.has_pin);
                let (server, entry) = (server.clone(), served.unwrap_or_else(|| entry.clone()));
                rows.push(Row { name, server, entry, is_withheld, is_a_stranger });
            }
        }
        Self {
            list,
            naming: catalog.naming,
            sources: sources.iter().map(|source| source.as_ref().map(Arc::downgrade)).collect(),
            pins,
            by_name: settle_names(&mut rows),
            varies_by_client: rows.iter().any(|row| !row.entry.app.is_for_model),
            rows,
            selections: Selections::default(),
        }
    }

    fn is_from(&self, sources: &[Option<Arc<Inventory>>]) -> bool {
        let mut pairs = self.sources.iter().zip(sources);
        pairs.all(|(then, now)| then.as_ref().map(Weak::as_ptr) == now.as_ref().map(Arc::as_ptr))
    }

    fn definition(&self, row: &Row, app_servers: &AppServers<'_>, apps: AppSupport) -> Raw {
        let original = conform::listed(self.list, &row.entry);
        if self.naming == Naming::Own {
            return original.clone();
        }
        let mut definition = original.object().unwrap_or_default();
        definition.insert(self.list.identifier(), &*row.name);
        app_servers.confine(row, &mut definition, apps);
        uri::qualify_in_meta(row.server.name(), &mut definition);
        conform::forget_output_id(&mut definition);
        definition.into()
    }
}

/// Gives each row a name of its own. Of two that want one name, the longer prefix keeps it, and
/// then the earlier server; the other gets its server's tag. So the outcome is the same on every
/// start and every instance, whichever server answered first. What was never approved takes
/// no name from what was.
fn settle_names(rows: &mut [Row]) -> HashMap<String, usize> {
    let mut by_name = HashMap::with_capacity(rows.len());
    let mut claimants: Vec<_> = rows.iter_mut().enumerate().collect();
    claimants.sort_by_key(|(_, row)| (row.is_a_stranger, Reverse(row.server.config.prefix.len())));
    claimants.retain(|(index, row)| *by_name.entry(row.name.clone()).or_insert(*index) != *index);
    for (index, row) in claimants {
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
