//! From what a server sent to an inventory whose definitions are scanned and judged.
//!
//! That takes seconds for a large list, so it is done before anybody is shown the list, and off the
//! serving threads. Whoever asks for a verdict later finds the costly parts of it cached.

use std::sync::Arc;

use trunkline::model::List;
use trunkline::wire::Raw;
use trunkline::work;

use super::Inventory;
use super::inventory::size_of_item;
use crate::trust::{Definition, Pins};
use crate::upstream::Instances;

/// Scanning and judging an item costs as much as this many plain passes over it.
const PASSES_FOR_NEW: usize = 32;

#[derive(Clone)]
pub(in crate::upstream) struct ListReader {
    pub(super) instances: Arc<Instances>,
    pub(super) pins: Option<Arc<Pins>>,
}

impl ListReader {
    /// Shares the entries that `earlier` or `known` have too, and returns one of `known` if that has
    /// the same items.
    pub(in crate::upstream) async fn read(
        &self,
        list: List,
        items: Vec<Raw>,
        earlier: Option<Arc<Inventory>>,
        known: Vec<Arc<Inventory>>,
    ) -> Arc<Inventory> {
        let cost = match items.iter().map(size_of_item).sum() {
            bytes @ work::LARGE.. => bytes,
            bytes => bytes + self.cost_of_new(new_bytes(&items, earlier.as_deref())),
        };
        self.run(cost, move |reader| {
            let mut sources = Vec::from_iter(earlier.iter().chain(&known).cloned());
            sources.dedup_by(|a, b| Arc::ptr_eq(a, b));
            let inventory = reader.read_here(list, items, &sources);
            let same = known.into_iter().find(|known| known.has_same_items(&inventory));
            same.unwrap_or_else(|| Arc::new(inventory))
        })
        .await
    }

    /// The same on this thread, which must not be a serving one.
    pub(in crate::upstream) fn read_here(
        &self,
        list: List,
        items: Vec<Raw>,
        known: &[Arc<Inventory>],
    ) -> Inventory {
        let Instances { config, settings, .. } = &*self.instances;
        let inventory = Inventory::new(list, items, known, config, &settings.limits);
        let is_wanted = |_: &&Arc<Definition>| work::spend(1).is_ok();
        inventory.definitions().take_while(is_wanted).for_each(|it| self.judge(it));
        inventory
    }

    pub(in crate::upstream) async fn read_instructions(&self, text: Raw) -> Arc<Definition> {
        let cost = self.cost_of_new(text.json().len());
        self.run(cost, |reader| reader.read_instructions_here(text)).await
    }

    pub(in crate::upstream) fn read_instructions_here(&self, text: Raw) -> Arc<Definition> {
        let definition = Definition::instructions(text, self.instances.config.lock_file_secrets());
        self.judge(&definition);
        definition
    }

    /// Runs a job that costs as much as a pass over so many bytes, in this server's turn.
    pub(in crate::upstream) async fn run<T: Send + 'static>(
        &self,
        cost: usize,
        job: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let (reader, owner) = (self.clone(), format!("server {}", self.instances.name()));
        work::offload_if_large(&owner, cost, move || job(&reader)).await
    }

    fn judge(&self, definition: &Definition) {
        let (Some(pins), config) = (&self.pins, &self.instances.config) else { return };
        definition.prepare();
        pins.current().verdict(&config.name, pins.mode_of(config), definition);
    }

    /// A short definition may have to be compared with a long pin.
    fn cost_of_new(&self, bytes: usize) -> usize {
        let Some(pins) = self.pins.as_ref().filter(|_| bytes > 0) else {
            return bytes * PASSES_FOR_NEW;
        };
        let snapshot = pins.current();
        let own = snapshot.lock.servers.get(self.instances.name());
        let mut cost = bytes * PASSES_FOR_NEW;
        for pin in own.into_iter().flat_map(|pins| pins.values()) {
            if cost >= work::LARGE {
                break;
            }
            cost += pin.text.len() * PASSES_FOR_NEW;
        }
        cost
    }
}

/// The size of the items that `known` doesn't have in the same place.
fn new_bytes(items: &[Raw], known: Option<&Inventory>) -> usize {
    let is_new = |(index, item): &(usize, &Raw)| {
        known.and_then(|it| it.entries.get(*index)).is_none_or(|entry| entry.raw != **item)
    };
    items.iter().enumerate().filter(is_new).map(|(_, item)| size_of_item(item)).sum()
}
