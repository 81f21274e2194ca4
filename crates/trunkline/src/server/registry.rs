//! What a server offers. It can change while the server runs, and each list is serialised once per change.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use antidote::RwLock;

use super::extract::States;
use super::handler::Erased;
use super::template::Template;
use crate::endpoint::Changes;
use crate::model::{Change, List};
use crate::schema::{MirroredArguments, Schema};
use crate::wire::{Object, Raw};
use crate::{Error, Result};

/// The tools, resources and prompts of a server. Clones share them, and subscribed clients are
/// notified of each change.
#[derive(Clone, Default)]
pub struct Offerings(Arc<Lists>);

struct Lists {
    lists: [RwLock<OfferingList>; List::ALL.len()],
    changes: Changes,
}

impl Default for Lists {
    fn default() -> Self {
        let lists = List::ALL.map(|_| RwLock::new(OfferingList::default()));
        Self { lists, changes: Changes::default() }
    }
}

#[derive(Default)]
struct OfferingList {
    /// Each with a sequence number that is never reused. A cursor names that number, so a removal
    /// between two pages makes a client skip nothing.
    in_order: Vec<(usize, Arc<Offering>)>,
    by_identifier: HashMap<String, Arc<Offering>>,
    pages: OnceLock<Vec<Raw>>,
    ever_added: usize,
}

/// One tool, resource, template or prompt.
pub(super) struct Offering {
    pub(super) definition: Object,
    pub(super) handler: Erased,
    pub(super) input: Option<Arc<Schema>>,
    /// Only for a schema written by hand. A derived one fits by construction.
    pub(super) output: Option<Arc<Schema>>,
    pub(super) mirrored: MirroredArguments,
    pub(super) template: Option<Template>,
}

impl Offering {
    pub(super) fn new(definition: Object, handler: Erased, input: Option<Schema>) -> Self {
        let (input, mirrored) = (input.map(Arc::new), MirroredArguments::default());
        Self { definition, handler, input, output: None, mirrored, template: None }
    }
}

impl Offerings {
    /// Removes the tool, prompt, resource or template with this name or URI. Calls that are running
    /// finish. Returns whether it was there.
    pub fn remove(&self, list: List, identifier: &str) -> bool {
        let mut offered = self.offered(list).write();
        let Some(removed) = offered.by_identifier.remove(identifier) else { return false };
        offered.in_order.retain(|(_, offering)| !Arc::ptr_eq(offering, &removed));
        offered.pages.take();
        drop(offered);
        self.changes().announce(list.change());
        true
    }

    /// Tells subscribers that a resource's contents have changed.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        self.changes().announce(Change::Resource(uri.into()));
    }

    pub(super) fn insert(&self, list: List, offering: Offering) -> Result<()> {
        let identifier =
            offering.definition.text(list.identifier()).unwrap_or_default().into_owned();
        let mut offered = self.offered(list).write();
        let (items, key) = (list.key(), list.identifier());
        if identifier.is_empty() {
            return Err(Error::protocol(format!("one of the {items} has no {key}: give it one")));
        }
        if offered.by_identifier.contains_key(&identifier) {
            return Err(Error::protocol(format!(
                "two of the {items} have the {key} {identifier:?}: change or remove one"
            )));
        }
        let (sequence, offering) = (offered.ever_added, Arc::new(offering));
        offered.in_order.push((sequence, offering.clone()));
        offered.by_identifier.insert(identifier, offering);
        offered.pages.take();
        offered.ever_added += 1;
        drop(offered);
        self.changes().announce(list.change());
        Ok(())
    }

    pub(super) fn get(&self, list: List, identifier: &str) -> Option<Arc<Offering>> {
        self.offered(list).read().by_identifier.get(identifier).cloned()
    }

    pub(super) fn find_map<T>(
        &self,
        list: List,
        f: impl FnMut(&Arc<Offering>) -> Option<T>,
    ) -> Option<T> {
        self.offered(list).read().in_order.iter().map(|(_, offering)| offering).find_map(f)
    }

    /// The page from sequence number `from`, and the next cursor. `None` if `from` is invalid.
    pub(super) fn page(
        &self,
        list: List,
        from: usize,
        size: usize,
    ) -> Option<(Raw, Option<usize>)> {
        let offered = self.offered(list).read();
        if from > 0 && from >= offered.ever_added {
            return None;
        }
        let serialise = |entries: &[(usize, Arc<Offering>)]| {
            entries.iter().take(size).map(|(_, offering)| &offering.definition).collect()
        };
        let pages =
            offered.pages.get_or_init(|| offered.in_order.chunks(size).map(serialise).collect());
        let start = offered.in_order.partition_point(|(sequence, _)| *sequence < from);
        let rest = &offered.in_order[start..];
        let ready = pages.get(start / size).filter(|_| start.is_multiple_of(size)).cloned();
        let next = rest.get(size).map(|(sequence, _)| *sequence);
        Some((ready.unwrap_or_else(|| serialise(rest)), next))
    }

    pub(super) fn has_had(&self, list: List) -> bool {
        self.offered(list).read().ever_added > 0
    }

    pub(super) fn changes(&self) -> &Changes {
        &self.0.changes
    }

    pub(super) fn require_states(&self, states: &States) -> Result<()> {
        let unmet = |it: &Arc<Offering>| {
            states.require(&it.definition.text("name").unwrap_or_default(), &it.handler).err()
        };
        List::ALL.into_iter().find_map(|list| self.find_map(list, unmet)).map_or(Ok(()), Err)
    }

    fn offered(&self, list: List) -> &RwLock<OfferingList> {
        &self.0.lists[list as usize]
    }
}

debug_struct!(Offerings);
