//! The routing table: a snapshot of one list, with the server and item behind each name.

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
use crate::upstream::{Inventory, ListEntry, Upstream};

/// More than one is in use only while private lists differ between principals.
const MAX_TABLES: usize = 64;

/// The snapshots of one list that are in use, oldest first.
pub(super) type Tables = RwLock<Vec<Arc<Table>>>;

pub(crate) struct Table {
    list: List,
    naming: Naming,
    /// The list of each server that it was made from.
    sources: Vec<Option<Weak<Inventory>>>,
    /// The generation of the pins that its rows were judged by.
    generation: u64,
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
    pub(crate) entry: Arc<ListEntry>,
    pub(crate) is_withheld: bool,
    /// Withheld, and never approved in any form.
    pub(super) is_unapproved: bool,
}

impl Catalog {
    /// The snapshot of what the servers have listed to this principal so far. It waits for nothing.
    pub(crate) fn table(&self, list: List, principal: &Principal) -> Arc<Table> {
        let sources: Vec<_> =
            self.view.servers.iter().map(|it| it.lists.listed(list, principal)).collect();
        let tables = &self.tables[list as usize];
        // Read before the rows are judged, so that a table is never taken for newer than it is.
        let generation = self.pins_generation();
        let find = |tables: &[Arc<Table>]| {
            tables.iter().rfind(|it| it.is_from(generation, sources.iter().enumerate())).cloned()
        };
        if let Some(table) = find(&tables.read()) {
            return table;
        }
        let table = Arc::new(Table::new(self, list, &sources, generation));
        let mut tables = tables.write();
        tables.retain(|table| table.sources.iter().flatten().all(|it| it.strong_count() > 0));
        tables.retain(|table| table.generation >= generation);
        if tables.len() >= MAX_TABLES {
            tables.remove(0);
        }
        find(&tables).unwrap_or_else(|| {
            tables.push(table.clone());
            table
        })
    }

    /// A snapshot that is current for this one name. It looks only at the servers that could have
    /// the name, so the cost of a call doesn't grow with the number of servers.
    pub(super) fn routing_table(
        &self,
        list: List,
        name: &str,
        principal: &Principal,
    ) -> Arc<Table> {
        let listed = |(index, it): (_, &Arc<Upstream>)| (index, it.lists.listed(list, principal));
        let sources: Vec<_> = self.view.candidates(name).map(listed).collect();
        let generation = self.pins_generation();
        let is_current =
            |table: &&Arc<Table>| table.is_from(generation, sources.iter().map(|it| (it.0, &it.1)));
        let cached = self.tables[list as usize].read().iter().rfind(is_current).cloned();
        cached.unwrap_or_else(|| self.table(list, principal))
    }

    fn pins_generation(&self) -> u64 {
        self.launcher.pins().map_or(0, |pins| pins.current().generation)
    }
}

impl Table {
    pub(crate) fn get(&self, name: &str) -> Option<&Row> {
        self.rows.get(*self.by_name.get(name)?)
    }

    pub(super) fn get_for(&self, name: &str, viewer: &Viewer) -> Option<&Row> {
        self.get(name).filter(|row| self.is_visible(row, viewer))
    }

    /// A hash of what the viewer is listed, in the servers' own words.
    pub(crate) fn digest(&self, viewer: &Viewer) -> [u8; 32] {
        let selection = self.selection(viewer);
        *selection.digest.get_or_init(|| {
            let definitions = self.rows_in(selection.clone()).map(|row| row.entry.raw.json());
            definitions.fold(Sha256::new(), Sha256::chain_update).finalize().into()
        })
    }

    /// The items as JSON arrays, each within `page_size` bytes unless one item is larger.
    pub(super) fn pages(&self, viewer: &Viewer, apps: AppSupport, page_size: usize) -> Arc<[Raw]> {
        let apps = if self.list == List::Tools { apps } else { AppSupport::Undeclared };
        let selection = self.selection(viewer);
        let paginate = || self.paginate(selection.clone(), apps, page_size);
        selection.pages[apps as usize].get_or_init(paginate).clone()
    }

    /// What the viewer is listed, through a client that takes it all.
    pub(super) fn listed_to(&self, viewer: &Viewer) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows_in(self.selection(viewer))
    }

    fn rows_in(&self, selection: Arc<Selection>) -> impl Iterator<Item = &Row> + Clone {
        let is_listed = move |at| selection.listed.get(at) == Some(&true);
        self.rows.iter().enumerate().filter(move |(at, _)| is_listed(*at)).map(|(_, row)| row)
    }

    fn selection(&self, viewer: &Viewer) -> Arc<Selection> {
        let is_listed = |row: &Row| !row.is_withheld && self.is_visible(row, viewer);
        self.selections.of(viewer, || self.rows.iter().map(is_listed).collect())
    }

    /// How many items the viewer would be listed if they were approved.
    pub(super) fn withheld_from(&self, viewer: &Viewer) -> usize {
        let counts = |row: &&Row| row.is_withheld && !row.server.pins.is_too_early_to_report();
        self.rows.iter().filter(counts).filter(|row| self.is_visible(row, viewer)).count()
    }

    fn is_visible(&self, row: &Row, viewer: &Viewer) -> bool {
        viewer.sees(self.list, &row.server, &row.entry.name)
    }

    fn paginate(&self, listed: Arc<Selection>, apps: AppSupport, page_size: usize) -> Arc<[Raw]> {
        let rows = self.rows_in(listed);
        let app_servers = AppServers::of(rows.clone());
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

    fn new(
        catalog: &Catalog,
        list: List,
        sources: &[Option<Arc<Inventory>>],
        generation: u64,
    ) -> Self {
        let mut rows = Vec::new();
        for (server, inventory) in catalog.view.servers.iter().zip(sources) {
            for entry in inventory.iter().flat_map(|inventory| &inventory.entries) {
                let name = match (catalog.view.naming, list) {
                    (Naming::Original, _) => entry.name.clone(),
                    (_, List::Tools | List::Prompts) => {
                        [&*server.config.prefix, &entry.name].concat()
                    }
                    (_, List::Resources | List::Templates) => {
                        uri::qualify(server.name(), &entry.name)
                    }
                };
                let verdict = || server.pins.verdict(entry.definition.as_ref()?);
                let served = server.pins.served_entry(list, entry);
                let is_withheld = served.is_none();
                let is_unapproved = is_withheld && verdict().is_some_and(|it| !it.has_pin);
                let (server, entry) = (server.clone(), served.unwrap_or_else(|| entry.clone()));
                rows.push(Row { name, server, entry, is_withheld, is_unapproved });
            }
        }
        Self {
            list,
            naming: catalog.view.naming,
            sources: sources.iter().map(|source| source.as_ref().map(Arc::downgrade)).collect(),
            generation,
            by_name: assign_names(&mut rows),
            varies_by_client: rows.iter().any(|row| !row.entry.app.is_for_model),
            rows,
            selections: Selections::default(),
        }
    }

    /// Whether it was made under these pins from these lists, each given with its server's index.
    fn is_from<'a>(
        &self,
        generation: u64,
        mut sources: impl Iterator<Item = (usize, &'a Option<Arc<Inventory>>)>,
    ) -> bool {
        let then = |index| self.sources.get(index).and_then(Option::as_ref).map(Weak::as_ptr);
        self.generation == generation
            && sources.all(|(index, now)| then(index) == now.as_ref().map(Arc::as_ptr))
    }

    fn definition(&self, row: &Row, app_servers: &AppServers<'_>, apps: AppSupport) -> Raw {
        let original = conform::listed(self.list, &row.entry);
        if self.naming == Naming::Original {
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
