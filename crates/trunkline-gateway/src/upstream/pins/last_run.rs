//! What a server listed when a gateway last ran it under the same entry, kept in the state directory.
//!
//! It only saves a wait and ends an upgrade. What it lists is judged by the pins like any list, and
//! without the file the server is waited for.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use trunkline::AskKind;
use trunkline::model::List;
use trunkline::wire::Raw;

use super::ServerPins;
use crate::config::{ServerConfig, Transport};
use crate::trust::atomic_file::{self, FileLock};
use crate::trust::{Definition, ItemKind, LockSection, Pins, PreviousVersion, Snapshot, canonical};
use crate::upstream::lists::{ListReader, StartupLists};

const VERSION: u32 = 1;
/// Each edit of an entry leaves a file behind.
const MAX_FILES: usize = 2000;
/// For one list, or the instructions. A server is waited for if it has more.
const MAX_BYTES: usize = 8 << 20;
/// How long old instances may still turn up behind an address that has shown the new version.
const ROLLOUT_TIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct LastRun {
    path: PathBuf,
    /// The path of the copy for other projects, if the entry depends on the folder that the gateway starts in.
    any_project: Option<PathBuf>,
    record: Record,
    /// The server's pins and previous versions when `record.pins` was last computed.
    digested: Option<(Weak<LockSection>, Vec<PreviousVersion>)>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// A digest of the server's pins at the time. Under others, its lists may well be out of date.
    pins: String,
    lists: BTreeMap<String, StoredList>,
    instructions: Option<Raw>,
    /// It was still starting when a first list stopped waiting.
    was_too_slow: bool,
    /// Since when it has shown the new version, by [upgrade](crate::trust::LockFile::upgrade).
    upgraded: BTreeMap<String, SystemTime>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredList {
    items: Vec<Raw>,
    /// It was the gateway's own copy, and others may get another.
    is_private: bool,
}

impl LastRun {
    pub(super) fn read(pins: &Pins, server: &ServerConfig) -> Self {
        let directory = pins.state_path("listed");
        let [path, any_project] =
            entry_digests(server).map(|digest| directory.join(digest + ".json"));
        let any_project = Some(any_project).filter(|it| *it != path);
        let read = |path: &PathBuf| {
            let record: Record = serde_json::from_slice(&atomic_file::read(path).ok()??).ok()?;
            (record.version == VERSION).then_some(record)
        };
        let pinned = LazyCell::new(|| pins.current().lock.digest_of(&server.name));
        let is_current =
            |record: &Record| !record.pins.is_empty() && Some(&record.pins) == pinned.as_ref();
        let mut record = read(&path).unwrap_or_default();
        if !is_current(&record) {
            // Only its lists: another project may well have another version installed.
            let other = any_project.as_ref().and_then(read).filter(is_current).unwrap_or_default();
            let was_too_slow = record.was_too_slow || other.was_too_slow;
            record = Record { upgraded: record.upgraded, was_too_slow, ..other };
        }
        let last_run = Self { path, any_project, record, digested: None };
        pins.finish_upgrades(last_run.finished_upgrades(server));
        last_run
    }

    pub(super) fn startup_lists(&self, reader: &ListReader, are_wanted: bool) -> StartupLists {
        let record = Some(&self.record).filter(|_| are_wanted);
        let list = |list: List| {
            let stored = record?.lists.get(list.key())?;
            let inventory = reader.read_here(list, stored.items.clone(), &[]);
            Some((Arc::new(inventory), stored.is_private))
        };
        let instructions = record.and_then(|it| it.instructions.clone());
        StartupLists {
            lists: List::ALL.map(list),
            instructions: instructions.map(|text| reader.read_instructions_here(text)),
            was_too_slow: self.record.was_too_slow,
        }
    }

    /// Records what the server lists now. It blocks.
    pub(super) fn update(&mut self, pins: &Pins, server: &ServerPins) -> io::Result<()> {
        let is_previous =
            |it: &Arc<Definition>| server.verdict(it).is_some_and(|it| it.is_previous);
        if server.config.is_http() {
            pins.finish_upgrades(self.finished_upgrades(&server.config));
        } else if server.own_definitions().iter().any(is_previous) {
            // The next start won't be this version, and another gateway may have noted which it is.
            return Ok(());
        }
        let (snapshot, mut record) = (pins.current(), self.record.clone());
        if let Some(was_too_slow) = server.lists.was_too_slow() {
            record.was_too_slow = was_too_slow;
        }
        if server.instances.first_ready().is_some() {
            if self.have_pins_changed(&snapshot, server.name()) {
                record.pins = snapshot.lock.digest_of(server.name()).unwrap_or_default();
            }
            let lists =
                List::ALL.map(|list| Some((list.key().into(), listed(&snapshot, server, list)?)));
            record.lists.extend(lists.into_iter().flatten());
            let size =
                |list: &StoredList| list.items.iter().map(|it| it.json().len()).sum::<usize>();
            record.lists.retain(|_, list| size(list) <= MAX_BYTES);
            let instructions =
                server.instructions.load_full().map(|it| it.without_secrets().clone());
            record.instructions = instructions.filter(|it| it.json().len() <= MAX_BYTES);
            record.upgraded = self.upgrades(&snapshot, server);
        }
        if record == self.record {
            return Ok(());
        }
        let is_new = std::mem::replace(&mut record.version, VERSION) != VERSION;
        self.record = record;
        for path in self.any_project.iter().chain([&self.path]) {
            FileLock::take(path)?.write_json(&self.record)?;
        }
        if is_new {
            self.remove_oldest_files();
        }
        Ok(())
    }

    /// Since the last call. Another server's change must not cost a digest of this one's pins.
    fn have_pins_changed(&mut self, snapshot: &Snapshot, server: &str) -> bool {
        let pins = snapshot.lock.servers.get(server).map(Arc::downgrade).unwrap_or_default();
        let previous = snapshot.lock.previous.get(server).cloned().unwrap_or_default();
        let is_same =
            self.digested.as_ref().is_some_and(|it| it.0.ptr_eq(&pins) && it.1 == previous);
        self.digested = Some((pins, previous));
        !is_same
    }

    /// The upgrades whose new version the server shows. A process keeps the version that it started with.
    fn upgrades(&self, snapshot: &Snapshot, server: &ServerPins) -> BTreeMap<String, SystemTime> {
        let (lock, name) = (&snapshot.lock, server.name());
        let mut upgrades = BTreeMap::new();
        for previous in lock.previous.get(name).into_iter().flatten() {
            let (upgrade, key) = (lock.upgrade(name, previous), &previous.key);
            let since = self.record.upgraded.get(&upgrade).copied();
            let is_new = server.running_version(key).is_some_and(|definition| match definition {
                Some(definition) => definition.own_pin(lock, name).is_some(),
                None => lock.pin(name, key).is_none(),
            });
            let is_over = snapshot.finished_upgrades.contains(&upgrade);
            if is_new || (since.is_some() && (is_over || !server.config.is_http())) {
                upgrades.insert(upgrade, since.unwrap_or_else(SystemTime::now));
            }
        }
        upgrades
    }

    fn finished_upgrades(&self, server: &ServerConfig) -> Vec<String> {
        let is_over = |since: &SystemTime| {
            !server.is_http() || since.elapsed().is_ok_and(|time| time > ROLLOUT_TIME)
        };
        let finished = self.record.upgraded.iter().filter(|(_, since)| is_over(since));
        finished.map(|(upgrade, _)| upgrade.clone()).collect()
    }

    fn remove_oldest_files(&self) {
        let entries = self.path.parent().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten();
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        let excess = paths.len().saturating_sub(MAX_FILES);
        if excess > 0 {
            paths.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
            paths.iter().take(excess).for_each(|path| drop(fs::remove_file(path)));
        }
    }
}

/// `None` until it is known. Resources are data, so all that is kept of them is that there are none.
fn listed(pins: &Snapshot, server: &ServerPins, list: List) -> Option<StoredList> {
    if server.instances.offers(list) == Some(false) {
        return Some(StoredList { items: Vec::new(), is_private: false });
    }
    ItemKind::of(list)?;
    let inventory = server.lists.common_copy(list)?;
    let definitions = inventory.definitions();
    // A new process won't have what this one gained by its calls.
    let is_late = server.is_late();
    let is_lasting = |definition: &&Arc<Definition>| {
        server.config.is_http()
            || pins.lock.pin(server.name(), &definition.key).is_some_and(|pin| !pin.is_late)
            || !is_late(definition)
    };
    let definitions = definitions.filter(is_lasting);
    let items = definitions.map(|definition| definition.without_secrets().clone()).collect();
    Some(StoredList { items, is_private: server.lists.is_private(list) })
}

/// The entry's digest, if the entry depends on the folder that the gateway starts in.
pub(super) fn project_entry(server: &ServerConfig) -> Option<String> {
    let Transport::Stdio { args, env, cwd, .. } = &server.transport else { return None };
    let here = std::env::current_dir().ok()?;
    let names_here =
        |text: &String| here.parent().is_some() && text.contains(&*here.to_string_lossy());
    let is_project = cwd.as_ref().is_none_or(|cwd| *cwd == here)
        || args.iter().chain(env.values()).any(names_here);
    is_project.then(|| entry_digest(server))
}

pub(super) fn entry_digest(server: &ServerConfig) -> String {
    let [exact, _] = entry_digests(server);
    exact
}

/// Digests of all in an entry that can change its lists: one exact, and one that ignores the folder
/// that the gateway starts in. The same file gets roots only on stdio.
fn entry_digests(server: &ServerConfig) -> [String; 2] {
    let here = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
    let asks: Vec<_> = server.asks.iter().filter(|ask| **ask != AskKind::Roots).collect();
    let ServerConfig { name, enabled_tools, disabled_tools, oauth, era, shared, apps, .. } = server;
    let (client, scopes) = (&oauth.client_id, &oauth.scopes);
    let rest = (name, enabled_tools, disabled_tools, asks, client, scopes, era, shared, apps);
    let digest = |show: &dyn Fn(&str) -> String| {
        let transport = match &server.transport {
            Transport::Stdio { command, args, env, inherit_env, cwd, .. } => {
                let cwd = cwd.as_ref().map_or(here.as_str().into(), |it| it.to_string_lossy());
                let args: Vec<_> = args.iter().map(|it| show(it)).collect();
                let env: Vec<_> = env.iter().map(|(name, value)| (name, show(value))).collect();
                serde_json::json!([command, args, env, inherit_env, show(&cwd)])
            }
            Transport::Http { urls, headers, .. } => serde_json::json!([urls, headers]),
            Transport::Unusable { .. } => "unusable".into(),
            _ => "supplied".into(),
        };
        canonical::digest(format!("{transport} {rest:?}").as_bytes())
    };
    [digest(&str::to_owned), digest(&|text| if text == here { "${cwd}" } else { text }.to_owned())]
}
