//! One list of one server, as the gateway offers it: filtered, checked, and never changed again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use trunkline::model::{List, Tool};
use trunkline::schema::MirroredArguments;
use trunkline::wire::Raw;

use crate::config::ServerConfig;

/// Faults of single items that are reported for one list. The rest would bury them.
const FAULTS_KEPT: usize = 10;

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// In the server's order.
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The tools that the configuration leaves out.
    pub(crate) hidden: HashSet<String>,
    /// Why items were left out, for the operator.
    pub(crate) faults: Vec<String>,
}

/// A tool, prompt, resource or template.
#[derive(Debug)]
pub(crate) struct Entry {
    /// The server's own name or URI for it.
    pub(crate) name: String,
    /// Byte for byte as the server listed it.
    pub(crate) definition: Raw,
    pub(crate) mirrored: MirroredArguments,
}

impl Inventory {
    /// An item that can't be offered costs only itself.
    pub(super) fn new(list: List, items: Vec<Raw>, config: &ServerConfig) -> Self {
        let (mut inventory, mut names) = (Self::default(), HashSet::new());
        for (index, definition) in items.into_iter().enumerate() {
            let fault = match Entry::read(list, definition) {
                Ok(entry) if list == List::Tools && !config.offers_tool(&entry.name) => {
                    inventory.hidden.insert(entry.name);
                    continue;
                }
                Ok(entry) if names.insert(entry.name.clone()) => {
                    inventory.entries.push(Arc::new(entry));
                    continue;
                }
                Ok(entry) => format!("{:?} is listed twice", entry.name),
                Err(fault) => fault,
            };
            if inventory.faults.len() < FAULTS_KEPT {
                let place = format!("item {} of its {}", index + 1, list.key());
                inventory.faults.push(format!("{place} is left out: {fault}"));
            }
        }
        inventory
    }

    /// Order is ignored, since some servers list from a hash map.
    pub(super) fn has_same_items(&self, other: &Self) -> bool {
        fn by_name(inventory: &Inventory) -> HashMap<&str, &Raw> {
            inventory.entries.iter().map(|entry| (&*entry.name, &entry.definition)).collect()
        }
        self.hidden == other.hidden && by_name(self) == by_name(other)
    }
}

impl Entry {
    fn read(list: List, definition: Raw) -> Result<Self, String> {
        let (members, key) = (definition.object().unwrap_or_default(), list.identifier());
        let name = members.text(key).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("it has no {key}"))?.into_owned();
        let mirrored = match list {
            List::Tools => MirroredArguments::of(&Tool::from(members))
                .map_err(|error| format!("{name:?} has an {}", error.message()))?,
            _ => MirroredArguments::default(),
        };
        Ok(Self { name, definition, mirrored })
    }
}
