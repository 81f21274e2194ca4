//! What a server offers. It can change while the server runs, and each list is serialised once per change.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::extract::States;
use super::handler::Erased;
use super::template::Template;
use crate::endpoint::Changes;
use crate::model::{Change, List};
use crate::schema::{MirroredArguments, Schema};
use crate::wire::{Object, Raw};
use crate::{Error, Result};

/// The tools, resources and prompts of a server. Clones share them, and subscribed clients hear of
/// each change.
#[derive(Clone, Default)]
pub struct Offerings(Arc<Lists>);

#[derive(Default)]
struct Lists {
    shelves: [RwLock<Shelf>; List::ALL.len()],
    changes: Changes,
}

#[derive(Default)]
struct Shelf {
    in_order: Vec<Arc<Entry>>,
    by_identifier: HashMap<String, Arc<Entry>>,
    pages: OnceLock<Arc<[Raw]>>,
    was_used: bool,
}

/// One tool, resource, template or prompt.
pub(super) struct Entry {
    pub(super) definition: Object,
    pub(super) handler: Erased,
    pub(super) input: Option<Schema>,
    /// Only for a schema written by hand. A derived one fits by construction.
    pub(super) output: Option<Schema>,
    pub(super) mirrored: MirroredArguments,
    pub(super) template: Option<Template>,
}

impl Entry {
    pub(super) fn new(definition: Object, handler: Erased, input: Option<Schema>) -> Self {
        Self {
            definition,
            handler,
            input,
            output: None,
            mirrored: Default::default(),
            template: None,
        }
    }
}

impl Offerings {
    /// Removes the tool, prompt, resource or template with this name or URI. Calls that are running
    /// finish. Returns whether it was there.
    pub fn remove(&self, list: List, identifier: &str) -> bool {
        let mut shelf = self.shelf(list).write();
        let Some(removed) = shelf.by_identifier.remove(identifier) else { return false };
        shelf.in_order.retain(|entry| !Arc::ptr_eq(entry, &removed));
        shelf.pages.take();
        drop(shelf);
        self.changes().announce(list.change());
        true
    }

    /// Tells subscribers that a resource's contents have changed.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        self.changes().announce(Change::Resource(uri.into()));
    }

    pub(super) fn insert(&self, list: List, entry: Entry) -> Result<()> {
        let identifier = entry.definition.text(list.identifier()).unwrap_or_default().into_owned();
        let mut shelf = self.shelf(list).write();
        if identifier.is_empty() || shelf.by_identifier.contains_key(&identifier) {
            let (list, key) = (list.key(), list.identifier());
            let message = format!(
                "each of the {list} needs a {key} of its own, and {identifier:?} isn't one"
            );
            return Err(Error::protocol(message));
        }
        let entry = Arc::new(entry);
        shelf.in_order.push(entry.clone());
        shelf.by_identifier.insert(identifier, entry);
        shelf.pages.take();
        shelf.was_used = true;
        drop(shelf);
        self.changes().announce(list.change());
        Ok(())
    }

    pub(super) fn get(&self, list: List, identifier: &str) -> Option<Arc<Entry>> {
        self.shelf(list).read().by_identifier.get(identifier).cloned()
    }

    pub(super) fn find_map<T>(
        &self,
        list: List,
        f: impl FnMut(&Arc<Entry>) -> Option<T>,
    ) -> Option<T> {
        self.shelf(list).read().in_order.iter().find_map(f)
    }

    pub(super) fn pages(&self, list: List, page_size: usize) -> Arc<[Raw]> {
        let shelf = self.shelf(list).read();
        let page = |entries: &[Arc<Entry>]| entries.iter().map(|it| &it.definition).collect();
        let pages = shelf.pages.get_or_init(|| match shelf.in_order.as_slice() {
            [] => Arc::new([page(&[])]),
            entries => entries.chunks(page_size).map(page).collect(),
        });
        pages.clone()
    }

    pub(super) fn has_had(&self, list: List) -> bool {
        self.shelf(list).read().was_used
    }

    pub(super) fn changes(&self) -> &Changes {
        &self.0.changes
    }

    pub(super) fn require_states(&self, states: &States) -> Result<()> {
        let unmet = |it: &Arc<Entry>| {
            states.require(&it.definition.text("name").unwrap_or_default(), &it.handler).err()
        };
        List::ALL.into_iter().find_map(|list| self.find_map(list, unmet)).map_or(Ok(()), Err)
    }

    fn shelf(&self, list: List) -> &RwLock<Shelf> {
        &self.0.shelves[list as usize]
    }
}

impl fmt::Debug for Offerings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offerings").finish_non_exhaustive()
    }
}
