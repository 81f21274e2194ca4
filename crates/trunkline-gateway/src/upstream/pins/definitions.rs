//! The definitions that a server has sent, which may differ by user, by session and by instance.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use trunkline::client::Connection;
use trunkline::endpoint::{Caller, Principal};
use trunkline::wire::Object;

use super::ServerPins;
use crate::trust::{Definition, ItemKey, ItemKind, LockFile};

/// Bytes of instructions that aren't a string, and so may be nested. Longer ones are dropped.
const MAX_OTHER_INSTRUCTIONS: usize = 16 << 10;

impl ServerPins {
    /// The server's instructions, withheld or not. While it starts, those of its last run.
    pub(crate) fn listed_instructions(&self) -> Option<Arc<Definition>> {
        let at_startup = self.lists.startup.load().as_ref().and_then(|it| it.instructions.clone());
        at_startup.or_else(|| self.instructions.load_full())
    }

    /// The instructions in a result of `server/discover`. Unchanged ones keep their cached verdict.
    pub(crate) async fn instructions_in(&self, discovery: &Object) -> Option<Arc<Definition>> {
        let text = discovery.get("instructions")?;
        if let Some(known) = self.listed_instructions().filter(|known| known.raw == *text) {
            return Some(known);
        }
        let is_usable = match text.text() {
            Some(text) => !text.trim().is_empty(),
            None => text.json() != "null" && text.json().len() <= MAX_OTHER_INSTRUCTIONS,
        };
        if is_usable { Some(self.lists.reader.read_instructions(text.clone()).await) } else { None }
    }

    /// All that it has listed to the gateway itself.
    pub(super) fn own_definitions(&self) -> Vec<Arc<Definition>> {
        let lists = ItemKind::LISTS.map(|list| self.lists.cached(list, &Principal::local()));
        let listed = lists.iter().flatten().flat_map(|it| it.definitions()).cloned();
        listed.chain(self.instructions.load_full()).collect()
    }

    /// Each form of each item that anybody would be listed now, the gateway's own last.
    pub(crate) fn all_definitions(&self) -> Vec<Arc<Definition>> {
        let own = self.own_definitions();
        let mut known: HashSet<_> = own.iter().map(Arc::as_ptr).collect();
        let copies = ItemKind::LISTS.map(|list| self.lists.all_copies(list)).concat();
        let others = copies.iter().flat_map(|it| it.definitions());
        others.filter(|it| known.insert(Arc::as_ptr(it))).cloned().chain(own).collect()
    }

    /// Whether it has ever said what it has of this kind.
    pub(super) fn has_listed(&self, kind: ItemKind) -> bool {
        match kind.list() {
            Some(list) => self.lists.cached(list, &Principal::local()).is_some(),
            None => self.instances.first_ready().is_some(),
        }
    }

    /// The pinned items that are absent from lists which the server has answered.
    pub(crate) fn absent(&self, lock: &LockFile) -> Vec<ItemKey> {
        // Read first, so that a list which arrives in between isn't taken for an empty one.
        let listed = Vec::from_iter(ItemKind::ALL.into_iter().filter(|it| self.has_listed(*it)));
        let definitions = self.all_definitions();
        let offered: HashSet<_> = definitions.iter().flat_map(|it| it.keys()).collect();
        let pins = lock.servers.get(self.name()).into_iter().flat_map(|pins| pins.keys());
        let is_absent = |key @ (kind, name): &&ItemKey| {
            let is_filtered = *kind == ItemKind::Tool && !self.config.offers_tool(name);
            listed.contains(kind) && !offered.contains(key) && !is_filtered
        };
        pins.filter(is_absent).cloned().collect()
    }

    /// A test for late items: those that the server's first list lacked, in any form.
    pub(super) fn is_late(&self) -> impl Fn(&Definition) -> bool + use<> {
        let first = self.lists.first_lists.lock().clone();
        let keys = OnceCell::<HashSet<_>>::new();
        move |Definition { key, .. }| {
            let definitions = first.iter().flatten().flat_map(|it| it.definitions());
            let keys = keys.get_or_init(|| definitions.map(|it| it.key.clone()).collect());
            key.0.list().is_some_and(|list| first[list as usize].is_some()) && !keys.contains(key)
        }
    }

    /// The item in the list that shows which version the server runs: a process's first list, or the
    /// latest from an address. `None` if there has been no such list.
    pub(super) fn running_version(&self, key: &ItemKey) -> Option<Option<Arc<Definition>>> {
        let Some(list) = key.0.list() else { return Some(self.instructions.load_full()) };
        let inventory = match self.config.is_http() {
            true => self.lists.common_copy(list)?,
            false => self.lists.first_lists.lock()[list as usize].clone()?,
        };
        Some(inventory.definitions().find(|it| it.key == *key).cloned())
    }

    /// Asks each instance, if there are several, since callers are listed only what the first says.
    pub(crate) async fn definitions_of_instances(&self) -> Vec<Arc<Definition>> {
        let connections = self.instances.connections();
        if connections.len() < 2 {
            return Vec::new();
        }
        join_all(connections.iter().map(|it| self.definitions_at(it))).await.concat()
    }

    async fn definitions_at(&self, connection: &Connection) -> Vec<Arc<Definition>> {
        let mut definitions = Vec::from_iter(self.instructions_in(connection.discovery()).await);
        let (local, caller) = (Principal::local(), Caller::new(Principal::local()));
        for list in ItemKind::LISTS {
            let Ok(listing) = connection.list(list, &caller).await else { continue };
            let known = self.lists.cached(list, &local);
            let inventory = self.lists.reader.read(list, listing.items, known, Vec::new()).await;
            definitions.extend(inventory.definitions().cloned());
        }
        definitions
    }
}
