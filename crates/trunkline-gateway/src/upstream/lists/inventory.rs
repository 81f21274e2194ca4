//! One list of one server, as the gateway offers it: filtered, checked and immutable.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Handle;
use trunkline::model::{AppMeta, List, Tool};
use trunkline::schema::{LenientSchema, MirroredArguments};
use trunkline::wire::{Object, Raw, excerpt, keys};
use trunkline::{KnownSecrets, Limits, work};
use trunkline_redact::{SecretSchema, escape};

use crate::config::ServerConfig;
use crate::trust::canonical::Layout;
use crate::trust::{Definition, ItemKind, input_schema, prompt_properties};

/// How many faults of single items are reported for one list.
const MAX_FAULTS: usize = 10;
/// What an item takes in memory beside its text.
const ITEM_OVERHEAD: usize = 512;
/// In one item. As a tree, each takes about a hundred bytes.
const MAX_VALUES: usize = 200_000;
/// Bytes in the name of what is pinned, which is compared with other names for each verdict.
const MAX_NAME_LENGTH: usize = 4096;
/// A pin is indented by its depth. A list's pins may gain four times its length by that, and this.
const SPARE_INDENTATION: usize = 4 << 20;
/// Freeing more entries than this is left to another thread.
const MAX_FREED_INLINE: usize = 2000;
/// The keys of a definition that the gateway reads, and so must be unambiguous.
const DEFINITION_KEYS: [&str; 6] =
    ["name", "uri", "uriTemplate", "inputSchema", "arguments", "_meta"];

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// In the server's order.
    pub(crate) entries: Vec<Arc<ListEntry>>,
    /// The tools that the configuration leaves out.
    pub(crate) hidden: HashSet<String>,
    /// Why items were left out or aren't checked in full, for the operator.
    pub(crate) faults: Vec<String>,
    /// About how much memory it takes, in bytes.
    pub(super) size: usize,
    /// The part of that which the inventories before it didn't have.
    pub(super) new_size: usize,
    /// The items that one fetch read are a batch, which later inventories share. These are the sizes
    /// of those that it has entries of, by their ids.
    pub(super) batches: HashMap<u64, usize>,
    /// Of its entries, in any order.
    pub(super) hash: u64,
}

/// A tool, prompt, resource or template.
#[derive(Debug)]
pub(crate) struct ListEntry {
    /// The server's own name or URI for it.
    pub(crate) name: String,
    /// Byte for byte as the server listed it.
    pub(crate) raw: Raw,
    /// As clients get it, once the catalog has listed it.
    pub(crate) listed: OnceLock<Raw>,
    pub(crate) mirrored: MirroredArguments,
    /// The arguments that a tool or a prompt declares.
    pub(crate) input_schema: Option<Raw>,
    /// The schema that mends and validates them, unless `validate` is off.
    pub(crate) schema: Option<LenientSchema>,
    /// Which of a tool's arguments the audit log leaves out.
    pub(crate) secrets: SecretSchema,
    /// A tool's page, and who may call it.
    pub(crate) app: AppMeta,
    /// What is compared with its pin. A resource has none.
    pub(crate) definition: Option<Arc<Definition>>,
    /// What was last served in its place, under the mode `keep`.
    pub(in crate::upstream) kept: Mutex<Option<Arc<ListEntry>>>,
    batch: u64,
    hash: u64,
}

impl Inventory {
    /// Leaves out the items that can't be offered. An item that is unchanged from `known` isn't
    /// parsed or compiled again.
    pub(super) fn new(
        list: List,
        items: Vec<Raw>,
        known: &[Arc<Self>],
        config: &ServerConfig,
        limits: &Limits,
    ) -> Self {
        let (mut inventory, mut names) = (Self::default(), HashSet::new());
        // Reversed, so that the first which has an item gives it.
        let known = known.iter().rev().flat_map(|known| {
            known.entries.iter().map(move |entry| (entry.raw.json(), (entry, &known.batches)))
        });
        let known: HashMap<_, _> = known.collect();
        let (unpinned, batch) = (config.lock_file_secrets(), work::unique_id());
        let mut indentation_left = SPARE_INDENTATION;
        for (index, raw) in items.into_iter().enumerate() {
            let size = size_of_item(&raw);
            inventory.size += size;
            let entry = check_layout(&raw, &mut indentation_left).and_then(|()| {
                if let Some((entry, batches)) = known.get(raw.json()) {
                    inventory.batches.extend(batches.get_key_value(&entry.batch));
                    return Ok(Arc::clone(entry));
                }
                inventory.new_size += size;
                let entry = ListEntry::read(list, raw, config, &unpinned, limits)?;
                Ok(Arc::new(ListEntry { batch, ..entry }))
            });
            let left_out =
                |why| format!("item {} of its {} is left out: {why}", index + 1, list.key());
            let fault = match entry {
                Ok(entry) if list == List::Tools && !config.offers_tool(&entry.name) => {
                    inventory.hidden.insert(entry.name.clone());
                    continue;
                }
                Ok(entry) if names.insert(entry.name.clone()) => {
                    inventory.entries.push(entry.clone());
                    inventory.hash ^= entry.hash;
                    let Some(faults) = entry.schema.as_ref().and_then(LenientSchema::faults) else {
                        continue;
                    };
                    format!(
                        "{:?} is served, and checked without what is unusable in its schema: {}",
                        entry.name,
                        escape::line(faults)
                    )
                }
                Ok(entry) => left_out(format!("{:?} is listed twice", excerpt(&entry.name))),
                Err(fault) => left_out(fault),
            };
            if inventory.faults.len() < MAX_FAULTS {
                inventory.faults.push(fault);
            }
        }
        inventory.batches.insert(batch, inventory.new_size);
        inventory
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.entries.iter().filter_map(|entry| entry.definition.as_ref())
    }

    /// Order is ignored, since some servers list from a hash map.
    pub(super) fn has_same_items(&self, other: &Self) -> bool {
        fn by_name(inventory: &Inventory) -> HashMap<&str, &Raw> {
            inventory.entries.iter().map(|entry| (&*entry.name, &entry.raw)).collect()
        }
        self.hash == other.hash && self.hidden == other.hidden && by_name(self) == by_name(other)
    }
}

impl Drop for Inventory {
    fn drop(&mut self) {
        if self.entries.len() > MAX_FREED_INLINE
            && let Ok(runtime) = Handle::try_current()
        {
            let entries = std::mem::take(&mut self.entries);
            runtime.spawn_blocking(move || drop(entries));
        }
    }
}

impl ListEntry {
    pub(in crate::upstream) fn read(
        list: List,
        raw: Raw,
        config: &ServerConfig,
        unpinned: &Arc<KnownSecrets>,
        limits: &Limits,
    ) -> Result<Self, String> {
        let (members, key) = (raw.object().unwrap_or_default(), list.identifier());
        let name = members.text(key).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("it has no {key}"))?.into_owned();
        if name.len() > MAX_NAME_LENGTH && ItemKind::of(list).is_some() {
            return Err(format!("its {key} is longer than {MAX_NAME_LENGTH} bytes, the limit"));
        }
        keys::check(members.iter().map(|(key, _)| key), &DEFINITION_KEYS)
            .map_err(|why| format!("{:?} is ambiguous. {why}", excerpt(&name)))?;
        let app = match list {
            List::Tools => Tool::from(members.clone()).app_meta(),
            _ => AppMeta::default(),
        };
        let input_schema = input_schema(list, &members);
        let checked = match list {
            List::Prompts => required_arguments(&members),
            _ => members.get("inputSchema").and(input_schema.clone()),
        };
        let checked = checked.filter(|_| config.validate);
        let schema = checked.map(|it| LenientSchema::for_arguments(&it, limits));
        let mirrored = match list {
            List::Tools => MirroredArguments::of(&Tool::from(members))
                .map_err(|error| format!("{name:?} has an {}", error.message()))?,
            _ => MirroredArguments::default(),
        };
        let definition = ItemKind::of(list)
            .map(|kind| Definition::new(kind, &name, raw.clone(), unpinned.clone()));
        let secrets = input_schema.as_ref().map(SecretSchema::of).unwrap_or_default();
        let (listed, kept) = (OnceLock::new(), Mutex::new(None));
        Ok(Self {
            batch: 0,
            hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(raw.json()),
            name,
            raw,
            listed,
            mirrored,
            input_schema,
            schema,
            secrets,
            app,
            definition,
            kept,
        })
    }
}

pub(super) fn size_of_item(item: &Raw) -> usize {
    item.json().len() + ITEM_OVERHEAD
}

/// Refuses an item that would take many times its length once it is read or pinned.
fn check_layout(item: &Raw, indentation_left: &mut usize) -> Result<(), String> {
    let layout = Layout::of(item);
    if layout.values > MAX_VALUES {
        return Err(format!("it has more than {MAX_VALUES} JSON values, the limit"));
    }
    let left = (*indentation_left + 4 * item.json().len()).checked_sub(layout.indentation);
    *indentation_left = left.ok_or("it has too many values that are nested too deeply to pin")?;
    Ok(())
}

/// Servers take a number for a prompt's argument too, so only its presence is checked.
fn required_arguments(prompt: &Object) -> Option<Raw> {
    let not_null = json!({ "type": ["string", "number", "boolean", "array", "object"] }).into();
    let required = prompt_properties(prompt, |argument| argument.is_true("required"), &not_null);
    let names = Raw::from_iter(required.iter().map(|(name, _)| name));
    (!required.is_empty())
        .then(|| Object::new().with("required", names).with("properties", required).into())
}
