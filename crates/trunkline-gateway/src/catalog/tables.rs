//! Finding the current table of some servers, and building it when their lists or pins have changed.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::work;

use super::cache::{Caches, MAX_TABLES};
use super::table::Table;
use super::{Catalog, Naming};
use crate::upstream::{Inventory, Launcher, Upstream};

/// What a table was made from. It keeps no list alive, and no address from being used again.
pub(super) struct Origin {
    catalog: Weak<()>,
    pub(super) list: List,
    /// Of the pins that its rows were judged by.
    generation: u64,
    /// Each server's index in the view, and its list.
    sources: Vec<(usize, Option<Weak<Inventory>>)>,
}

/// All that it takes to build a table, on any thread.
struct Builder {
    catalog: Weak<()>,
    list: List,
    naming: Naming,
    /// Each with its index in the view, in that order.
    servers: Vec<(usize, Arc<Upstream>)>,
    principal: Principal,
    launcher: Arc<Launcher>,
    caches: Arc<Caches>,
}

impl Catalog {
    /// The snapshot of what the servers have listed to this principal so far. It waits for no server.
    pub(super) async fn current_table(&self, list: List, principal: &Principal) -> Arc<Table> {
        self.table_of(self.view.servers.iter().enumerate(), list, principal).await
    }

    /// The same for the servers that could have this one name. So a call costs no more for the other
    /// servers, and waits for no change of theirs.
    pub(crate) async fn routing_table(
        &self,
        list: List,
        name: &str,
        principal: &Principal,
    ) -> Arc<Table> {
        self.table_of(self.view.candidates(name), list, principal).await
    }

    /// [`Catalog::current_table`] for the operator's API. It builds the table on this thread.
    pub(crate) fn table(&self, list: List, principal: &Principal) -> Arc<Table> {
        self.builder(0..self.view.servers.len(), list, principal).table()
    }

    fn table_of<'a, S: Iterator<Item = (usize, &'a Arc<Upstream>)>>(
        &'a self,
        servers: S,
        list: List,
        principal: &'a Principal,
    ) -> impl Future<Output = Arc<Table>> + use<S> {
        let generation = pins_generation(&self.launcher);
        let listed = |(index, server): (_, &Arc<Upstream>)| {
            (index, server.lists.listed(list, principal).as_ref().map(Arc::downgrade))
        };
        let mut sources = Vec::from_iter(servers.map(listed));
        sources.sort_unstable_by_key(|(index, _)| *index);
        let origin = Origin { catalog: Arc::downgrade(&self.identity), list, generation, sources };
        let cached = self.caches.tables.get(&origin, |it| it.origin == origin).ok_or_else(|| {
            let indexes = origin.sources.iter().map(|(index, _)| *index);
            Box::pin(self.builder(indexes, list, principal).build())
        });
        async move {
            match cached {
                Ok(table) => table,
                Err(building) => building.await,
            }
        }
    }

    fn builder(
        &self,
        indexes: impl Iterator<Item = usize>,
        list: List,
        principal: &Principal,
    ) -> Builder {
        let server = |index: usize| Some((index, self.view.servers.get(index)?.clone()));
        Builder {
            catalog: Arc::downgrade(&self.identity),
            list,
            naming: self.view.naming,
            servers: indexes.filter_map(server).collect(),
            principal: principal.clone(),
            launcher: self.launcher.clone(),
            caches: self.caches.clone(),
        }
    }
}

impl Builder {
    /// Those who need the same table queue under one name, so all but the first find it built.
    async fn build(self) -> Arc<Table> {
        let length = |(_, server): &&(_, Arc<Upstream>)| {
            server.lists.listed(self.list, &self.principal).map_or(0, |it| it.entries.len())
        };
        let longest = self.servers.iter().max_by_key(length).map_or("", |(_, it)| it.name());
        let owner = format!("table of {} with {longest}", self.servers.len());
        work::compute(&owner, 0, self, Self::table).await.0
    }

    fn table(&self) -> Arc<Table> {
        let list = self.list;
        // Read before the rows are judged, so that a table is never taken for newer than it is.
        let generation = pins_generation(&self.launcher);
        let listed =
            self.servers.iter().map(|(_, it)| (it, it.lists.listed(list, &self.principal)));
        let listed = Vec::from_iter(listed);
        let origin = || {
            let sources = self.servers.iter().zip(&listed);
            let sources = sources.map(|((at, _), (_, it))| (*at, it.as_ref().map(Arc::downgrade)));
            Origin { catalog: self.catalog.clone(), list, generation, sources: sources.collect() }
        };
        let (key, tables) = (origin(), &self.caches.tables);
        tables.get(&key, |it| it.origin == key).unwrap_or_else(|| {
            let table = Table::new(origin(), self.naming, &listed);
            // Even the largest is kept, since each call would build it again. Its lists are limited.
            let bytes = table.bytes().min(MAX_TABLES / 2);
            let table = tables.insert(&key, table, bytes);
            self.caches.request_sweep(generation);
            table
        })
    }
}

impl Table {
    /// Whether a call may be routed by its rows of this server. A change may have been fetched
    /// while the caller waited for it.
    pub(super) fn can_route(&self, server: &Upstream, principal: &Principal) -> bool {
        let Origin { list, .. } = self.origin;
        let is_source = |it| self.origin.addresses().any(|(_, at)| at == Some(Arc::as_ptr(&it)));
        server.lists.can_route(list, principal)
            && server.lists.cached(list, principal).is_some_and(is_source)
    }
}

impl Origin {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.sources)
    }

    pub(super) fn is_outdated(&self, generation: u64) -> bool {
        let _stops_the_sweep = work::spend(self.sources.len());
        let mut lists = self.sources.iter().flat_map(|(_, list)| list);
        self.generation < generation
            || self.catalog.strong_count() == 0
            || lists.any(|list| list.strong_count() == 0)
    }

    fn addresses(&self) -> impl Iterator<Item = (usize, Option<*const Inventory>)> {
        self.sources.iter().map(|(index, list)| (*index, list.as_ref().map(Weak::as_ptr)))
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        (self.catalog.as_ptr(), self.list, self.generation)
            == (other.catalog.as_ptr(), other.list, other.generation)
            && self.addresses().eq(other.addresses())
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.catalog.as_ptr(), self.list, self.generation).hash(state);
        self.addresses().for_each(|address| address.hash(state));
    }
}

fn pins_generation(launcher: &Launcher) -> u64 {
    launcher.pins().map_or(0, |pins| pins.current().generation)
}
