//! The lock file's contents, and parsing them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use trunkline::wire::{Object, Raw};

use super::canonical::{self, TextHash};
use super::previous_versions::{self, PreviousVersion};
use super::{ItemKind, atomic_file, unordered};

/// Version 2 adds `previous` and `late`. A lock without them is written as version 1, for older gateways.
pub(super) const VERSION: u64 = 2;
pub(super) const PREVIOUS: &str = "previous";
/// The name under which a server's instructions are pinned.
pub(crate) const INSTRUCTIONS: &str = "instructions";

pub(crate) type ItemKey = (ItemKind, String);
pub(crate) type ServerPins = BTreeMap<ItemKey, Pin>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct LockFile {
    /// A server is here from when it was first seen, even with no pins.
    pub(crate) servers: BTreeMap<String, Arc<ServerPins>>,
    /// By server. Each list is sorted, and none is empty.
    pub(crate) previous: BTreeMap<String, Vec<PreviousVersion>>,
}

#[derive(Debug, Clone, Eq)]
pub(crate) struct Pin {
    pub(crate) text: Arc<str>,
    pub(super) hash: TextHash,
    digest: OnceLock<String>,
    /// The rules whose high findings a person saw when they approved this text.
    pub(crate) accepted: Vec<String>,
    /// The item appears only after a call or for some users, so it is never missing.
    pub(crate) is_late: bool,
}

pub(crate) enum Unreadable {
    Damaged(String),
    Newer(u64),
}

impl Pin {
    pub(crate) fn new(text: Arc<str>, accepted: Vec<String>, is_late: bool) -> Self {
        Self { hash: canonical::hash(&text), digest: OnceLock::new(), text, accepted, is_late }
    }

    pub(crate) fn digest(&self, kind: ItemKind) -> &str {
        self.digest.get_or_init(|| unordered::digest(kind, &self.text))
    }
}

impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        (self.hash, &self.accepted, self.is_late) == (other.hash, &other.accepted, other.is_late)
    }
}

impl LockFile {
    pub(crate) fn pin(&self, server: &str, key: &ItemKey) -> Option<&Pin> {
        self.servers.get(server)?.get(key)
    }

    pub(crate) fn pins_of(&mut self, server: &str) -> &mut ServerPins {
        Arc::make_mut(self.servers.entry(server.to_owned()).or_default())
    }

    /// Returns the pin that was there. The server stays in the lock, even with no pins.
    pub(crate) fn set(&mut self, server: &str, key: ItemKey, pin: Option<Pin>) -> Option<Pin> {
        match pin {
            Some(pin) => self.pins_of(server).insert(key, pin),
            None => self.pins_of(server).remove(&key),
        }
    }

    /// Sets a pin that no person has approved. One of the same text stays, with what was accepted.
    pub(crate) fn pin_unreviewed(&mut self, server: &str, key: &ItemKey, pin: Pin) {
        if self.pin(server, key).is_none_or(|known| known.hash != pin.hash) {
            self.pins_of(server).insert(key.clone(), pin);
        }
    }

    /// Each pinned tool, with its server.
    pub(crate) fn tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.servers.iter().flat_map(|(server, pins)| {
            let tools = pins.keys().filter(|(kind, _)| *kind == ItemKind::Tool);
            tools.map(move |(_, name)| (&**server, &**name))
        })
    }

    pub(crate) fn parse(bytes: Vec<u8>) -> Result<Self, Unreadable> {
        let mut text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned())?;
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if text.trim().is_empty() {
            return Err("it is empty".to_owned().into());
        } else if let Some(line) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
            return Err(format!("line {} starts a merge conflict", line + 1).into());
        }
        let root = Raw::parse_owned(text).map_err(|error| error.to_string())?;
        match root.object().and_then(|root| root.get("version")?.decode::<u64>().ok()) {
            Some(1..=VERSION) => {}
            Some(newer) if newer > VERSION => return Err(Unreadable::Newer(newer)),
            _ => return Err("it lacks \"version\": 1".to_owned().into()),
        }
        let root = members(&root, "the file", Some(&["version", "servers"]))?;
        let servers = root.get("servers").ok_or_else(|| "it lacks \"servers\"".to_owned())?;
        let mut lock = Self::default();
        for (name, server) in members(servers, "\"servers\"", None)?.iter() {
            let (pins, previous) = read_server(server, &format!("server {name:?}"))?;
            lock.servers.insert(name.into(), pins.into());
            lock.previous.extend((!previous.is_empty()).then(|| (name.into(), previous)));
        }
        Ok(lock)
    }
}

impl From<String> for Unreadable {
    fn from(cause: String) -> Self {
        Self::Damaged(cause)
    }
}

/// The names of each server's pinned tools, for an estimate that needs no gateway. Empty if the
/// file is missing or can't be read.
pub fn pinned_tools(lock: &Path) -> HashMap<String, Vec<String>> {
    let lock = atomic_file::read(lock).ok().flatten().and_then(|bytes| LockFile::parse(bytes).ok());
    let mut tools: HashMap<_, Vec<_>> = HashMap::new();
    for (server, tool) in lock.iter().flat_map(LockFile::tools) {
        tools.entry(server.to_owned()).or_default().push(tool.to_owned());
    }
    tools
}

fn read_server(server: &Raw, what: &str) -> Result<(ServerPins, Vec<PreviousVersion>), String> {
    let [tools, prompts, templates] = ItemKind::LISTS.map(|list| list.key());
    let sections =
        members(server, what, Some(&[INSTRUCTIONS, tools, prompts, templates, PREVIOUS]))?;
    let mut pins = ServerPins::new();
    if let Some(pin) = sections.get(INSTRUCTIONS) {
        let pin = read_pin(pin, &format!("\"instructions\" of {what}"))?;
        pins.insert((ItemKind::Instructions, INSTRUCTIONS.into()), pin);
    }
    for list in ItemKind::LISTS {
        let Some(section) = sections.get(list.key()) else { continue };
        let Some(kind) = ItemKind::of(list) else { continue };
        for (name, pin) in members(section, &format!("{:?} of {what}", list.key()), None)?.iter() {
            pins.insert((kind, name.into()), read_pin(pin, &format!("{kind} {name:?} of {what}"))?);
        }
    }
    let what = format!("{PREVIOUS:?} of {what}");
    let previous =
        sections.get(PREVIOUS).map(|list| previous_versions::read(list, &what)).transpose()?;
    Ok((pins, previous.unwrap_or_default()))
}

fn read_pin(pin: &Raw, what: &str) -> Result<Pin, String> {
    let pin = members(pin, what, Some(&["accepted", "definition", "late"]))?;
    let definition = pin.get("definition").ok_or_else(|| format!("{what} has no definition"))?;
    let accepted = pin.get("accepted").map(Raw::decode).transpose();
    let accepted = accepted.map_err(|_| format!("\"accepted\" of {what} is no list of rules"))?;
    let (text, is_late) = (canonical::text(definition).into(), pin.is_true("late"));
    Ok(Pin::new(text, accepted.unwrap_or_default(), is_late))
}

/// A key that is unknown or repeated would be lost in the next write.
pub(crate) fn members(value: &Raw, what: &str, known: Option<&[&str]>) -> Result<Object, String> {
    let object = value.object().ok_or_else(|| format!("{what} is not an object"))?;
    let mut seen = HashSet::new();
    for (key, _) in object.iter() {
        if known.is_some_and(|known| !known.contains(&key)) {
            return Err(format!("{what} has the unknown key {key:?}"));
        } else if !seen.insert(key) {
            return Err(format!("{what} has {key:?} twice"));
        }
    }
    Ok(object)
}
