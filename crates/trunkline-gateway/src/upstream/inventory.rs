//! One list of one server, as the gateway offers it: filtered, checked, and never changed again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use serde_json::json;
use trunkline::model::{AppMeta, List, Tool};
use trunkline::schema::{LenientSchema, MirroredArguments};
use trunkline::wire::{Object, Raw, keys};
use trunkline::{KnownSecrets, Limits};
use trunkline_redact::{SecretSchema, escape};

use super::{Upstream, redaction};
use crate::config::ServerConfig;
use crate::trust::{Claim, Kind};

/// Faults of single items that are reported for one list. The rest would bury them.
const FAULTS_KEPT: usize = 10;
/// What the gateway reads in a definition.
const DEFINITION_KEYS: [&str; 6] =
    ["name", "uri", "uriTemplate", "inputSchema", "arguments", "_meta"];

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// In the server's order.
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The tools that the configuration leaves out.
    pub(crate) hidden: HashSet<String>,
    /// Why items were left out or aren't checked in full, for the operator.
    pub(crate) faults: Vec<String>,
}

/// A tool, prompt, resource or template.
#[derive(Debug)]
pub(crate) struct Entry {
    /// The server's own name or URI for it.
    pub(crate) name: String,
    /// Byte for byte as the server listed it.
    pub(crate) definition: Raw,
    /// As clients get it, once the catalog has listed it.
    pub(crate) listed: OnceLock<Raw>,
    pub(crate) mirrored: MirroredArguments,
    /// The arguments that a tool or a prompt declares.
    pub(crate) input_schema: Option<Raw>,
    /// What they are mended by and checked against, unless `validate` is off.
    pub(crate) schema: Option<LenientSchema>,
    /// Which of a tool's arguments the audit log leaves out.
    pub(crate) secrets: SecretSchema,
    /// A tool's page, and who may call it.
    pub(crate) app: AppMeta,
    /// What is compared with its pin. A resource has none.
    pub(crate) claim: Option<Arc<Claim>>,
}

impl Inventory {
    /// An item that can't be offered costs only itself. One that is as it was in `known` isn't
    /// read or compiled again.
    pub(super) fn new(
        list: List,
        items: Vec<Raw>,
        known: Option<&Self>,
        server: &Upstream,
    ) -> Self {
        let (mut inventory, mut names, config) = (Self::default(), HashSet::new(), &server.config);
        let known = known.into_iter().flat_map(|known| &known.entries);
        let known: HashMap<_, _> = known.map(|entry| (entry.definition.json(), entry)).collect();
        let unpinned = redaction::unpinned(config);
        for (index, definition) in items.into_iter().enumerate() {
            let entry = match known.get(definition.json()) {
                Some(entry) => Ok(Arc::clone(entry)),
                None => Entry::read(list, definition, config, &unpinned, &server.shared.limits)
                    .map(Arc::new),
            };
            let left_out =
                |why| format!("item {} of its {} is left out: {why}", index + 1, list.key());
            let fault = match entry {
                Ok(entry) if list == List::Tools && !config.offers_tool(&entry.name) => {
                    inventory.hidden.insert(entry.name.clone());
                    continue;
                }
                Ok(entry) if names.insert(entry.name.clone()) => {
                    inventory.entries.push(entry.clone());
                    let Some(faults) = entry.schema.as_ref().and_then(LenientSchema::faults) else {
                        continue;
                    };
                    format!(
                        "{:?} is served, and checked without what is unusable in its schema: {}",
                        entry.name,
                        escape::line(faults)
                    )
                }
                Ok(entry) => left_out(format!("{:?} is listed twice", entry.name)),
                Err(fault) => left_out(fault),
            };
            if inventory.faults.len() < FAULTS_KEPT {
                inventory.faults.push(fault);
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
    pub(super) fn read(
        list: List,
        definition: Raw,
        config: &ServerConfig,
        unpinned: &Arc<KnownSecrets>,
        limits: &Limits,
    ) -> Result<Self, String> {
        let (members, key) = (definition.object().unwrap_or_default(), list.identifier());
        let name = members.text(key).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("it has no {key}"))?.into_owned();
        keys::check(members.iter().map(|(key, _)| key), &DEFINITION_KEYS)
            .map_err(|why| format!("{name:?} is ambiguous. {why}"))?;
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
        let claim = Kind::of(list)
            .map(|kind| Claim::new(kind, &name, definition.clone(), unpinned.clone()));
        let secrets = input_schema.as_ref().map(SecretSchema::of).unwrap_or_default();
        let listed = OnceLock::new();
        Ok(Self { name, definition, listed, mirrored, input_schema, schema, secrets, app, claim })
    }
}

/// The schema of a tool's or a prompt's arguments. A tool without one declares none.
pub(crate) fn input_schema(list: List, definition: &Object) -> Option<Raw> {
    match list {
        List::Tools => {
            let declared = definition.get("inputSchema").filter(|it| it.json() != "null");
            Some(declared.cloned().unwrap_or_else(|| Object::new().into()))
        }
        List::Prompts => {
            let properties =
                each_argument(definition, |_| true, &json!({ "type": "string" }).into());
            Some(Object::new().with("properties", properties).into())
        }
        List::Resources | List::Templates => None,
    }
}

/// Servers take a number for a prompt's argument too, so only its presence is checked.
fn required_arguments(prompt: &Object) -> Option<Raw> {
    let not_null = json!({ "type": ["string", "number", "boolean", "array", "object"] }).into();
    let required = each_argument(prompt, |argument| argument.is_true("required"), &not_null);
    let names = Raw::from_iter(required.iter().map(|(name, _)| name));
    (!required.is_empty())
        .then(|| Object::new().with("required", names).with("properties", required).into())
}

fn each_argument(prompt: &Object, is_wanted: fn(&Object) -> bool, schema: &Raw) -> Object {
    let arguments = prompt.objects::<Object>("arguments");
    let names = arguments.iter().filter(|it| is_wanted(it)).filter_map(|it| it.text("name"));
    BTreeSet::from_iter(names).into_iter().map(|name| (name, schema.clone())).collect()
}
