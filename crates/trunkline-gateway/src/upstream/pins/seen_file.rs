//! The unpinned definitions that each gateway has seen, kept in the state directory for `trunkline trust`.
//!
//! A command starts its own copy of a server, which may be another version or another project's, and
//! which never gets the call or the user that makes a tool appear. The file grants nothing: its
//! definitions are judged when they are read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trunkline::wire::Raw;

use super::last_run;
use crate::trust::atomic_file::{self, FileLock};
use crate::trust::{Definition, ItemKind, Pins};
use crate::upstream::Upstream;

const VERSION: u32 = 1;
/// The most of one server's definitions that one gateway stores.
const MAX_BYTES: usize = 8 << 20;
/// What the file has for each beside its text.
const ITEM_OVERHEAD: usize = 128;
/// How long a stopped gateway's file can still be reviewed.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_STOPPED_GATEWAYS: usize = 32;

/// One gateway's file, among those of all gateways with the same lock.
pub(crate) struct SeenFile {
    path: PathBuf,
    /// Locked while this gateway runs.
    running: Option<File>,
    contents: Contents,
    /// By server, what `contents` was made from.
    selections: HashMap<String, Selection>,
    /// The servers that have come up here.
    listed: HashSet<String>,
}

/// A definition that some gateway has seen.
#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) definition: Arc<Definition>,
    /// It wasn't in the list that its server began with.
    pub(crate) is_late: bool,
}

/// The definitions of one server that fit in the file.
struct Selection {
    seen: Vec<Seen>,
    project_entry: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// Where the gateway was started.
    folder: String,
    servers: BTreeMap<String, Vec<StoredDefinition>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredDefinition {
    kind: String,
    name: String,
    definition: String,
    late: bool,
    /// See [`last_run::project_entry`].
    project_entry: Option<String>,
}

impl SeenFile {
    pub(super) fn new(pins: &Pins) -> Self {
        let name = format!("{:016x}.json", getrandom::u64().unwrap_or_default());
        let path = pins.state_path("seen").join(name);
        let folder = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let contents = Contents { version: VERSION, folder, servers: BTreeMap::new() };
        Self { path, running: None, contents, selections: HashMap::new(), listed: HashSet::new() }
    }

    /// Replaces all that this gateway has recorded.
    pub(super) fn write(&mut self, seen: &[(&Upstream, Vec<Seen>)]) -> io::Result<()> {
        let up = seen.iter().filter(|(server, _)| server.instances.first_ready().is_some());
        let names = up.map(|(server, _)| server.name());
        let newly_listed: Vec<_> = names.filter(|it| self.listed.insert((*it).into())).collect();
        if !newly_listed.is_empty() {
            self.clean_up_stopped(&newly_listed)?;
        }
        let servers = seen.iter().filter(|(_, seen)| !seen.is_empty());
        let servers = Vec::from_iter(servers.map(|(it, seen)| (*it, Selection::of(it, seen))));
        let is_known = |(server, selection): &(&Upstream, Selection)| {
            self.selections.get(server.name()).is_some_and(|known| known.is_like(selection))
        };
        if servers.len() == self.selections.len() && servers.iter().all(is_known) {
            return Ok(());
        }
        let file_lock = FileLock::take(&self.path)?;
        if self.running.is_none() {
            let running = File::create(self.path.with_extension("running"))?;
            running.lock()?;
            self.running = Some(running);
        }
        let mut before = std::mem::take(&mut self.contents.servers);
        for entry @ (server, selection) in &servers {
            let unchanged = before.remove(server.name()).filter(|_| is_known(entry));
            let stored = unchanged.unwrap_or_else(|| selection.stored());
            self.contents.servers.insert(server.name().into(), stored);
        }
        self.selections =
            servers.into_iter().map(|(server, it)| (server.name().into(), it)).collect();
        file_lock.write_json(&self.contents)
    }

    /// From now on this counts as a gateway that has stopped.
    pub(super) fn close(&mut self) {
        let mut items = self.contents.servers.values().flatten();
        if self.running.take().is_some() && !items.any(|it| it.late || it.project_entry.is_some()) {
            remove(&self.path);
        }
    }

    /// By server: all that the other running gateways have recorded, and from those that have stopped,
    /// the last form of what `servers` won't list here. A file that can't be read only means less
    /// to review.
    pub(crate) fn of_others(&self, servers: &[Arc<Upstream>]) -> HashMap<String, Vec<Seen>> {
        let entries: HashSet<_> =
            servers.iter().map(|it| last_run::entry_digest(&it.config)).collect();
        let (mut found, mut known) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (path, written) in self.other_files() {
            let is_running = is_running(&path);
            let Some(contents) = read(&path).filter(|_| is_running || !is_expired(written)) else {
                continue;
            };
            let is_of_another_project = |item: &StoredDefinition| {
                contents.folder != self.contents.folder
                    && item.project_entry.as_ref().is_some_and(|entry| !entries.contains(entry))
            };
            for (server, items) in &contents.servers {
                let items =
                    items.iter().filter(|it| is_running || it.late || is_of_another_project(it));
                for seen in items.filter_map(StoredDefinition::seen) {
                    if known.insert((server.clone(), seen.definition.key.clone())) || is_running {
                        found.entry(server.clone()).or_default().push(seen);
                    }
                }
            }
        }
        found
    }

    /// The newest first.
    fn other_files(&self) -> Vec<(PathBuf, SystemTime)> {
        let entries = self.path.parent().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten();
        let paths = entries.flatten().map(|entry| entry.path());
        let others = paths.filter(|it| *it != self.path && it.extension() == self.path.extension());
        let written = |path: PathBuf| Some((path.clone(), path.metadata().ok()?.modified().ok()?));
        let mut files: Vec<_> = others.filter_map(written).collect();
        files.sort_by_key(|(_, written)| std::cmp::Reverse(*written));
        files
    }

    /// Drops old files, and what earlier gateways in this folder saw that these servers now show anew.
    fn clean_up_stopped(&self, servers: &[&str]) -> io::Result<()> {
        let stopped = self.other_files().into_iter().filter(|(path, _)| !is_running(path));
        for (rank, (path, written)) in stopped.enumerate() {
            if rank >= MAX_STOPPED_GATEWAYS || is_expired(written) {
                remove(&path);
            } else if let Some(mut contents) =
                read(&path).filter(|it| it.folder == self.contents.folder)
            {
                let before = contents.servers.clone();
                contents.servers.retain(|name, items| {
                    items.retain(|item| item.late || !servers.contains(&&**name));
                    !items.is_empty()
                });
                if contents.servers.is_empty() {
                    remove(&path);
                } else if contents.servers != before {
                    FileLock::take(&path)?.write_json(&contents)?;
                }
            }
        }
        Ok(())
    }
}

impl Selection {
    fn of(server: &Upstream, seen: &[Seen]) -> Self {
        let mut bytes_left = MAX_BYTES;
        let fitting = seen.iter().filter_map(|seen| {
            bytes_left =
                bytes_left.checked_sub(seen.definition.summary().length + ITEM_OVERHEAD)?;
            Some(seen.clone())
        });
        Self { seen: fitting.collect(), project_entry: last_run::project_entry(&server.config) }
    }

    fn is_like(&self, other: &Self) -> bool {
        let form = |it: &Seen| (it.definition.key.0, it.definition.summary().hash, it.is_late);
        self.project_entry == other.project_entry
            && self.seen.iter().map(form).eq(other.seen.iter().map(form))
    }

    fn stored(&self) -> Vec<StoredDefinition> {
        let store = |Seen { definition, is_late }: &Seen| StoredDefinition {
            kind: definition.key.0.to_string(),
            name: definition.key.1.clone(),
            definition: definition.text(),
            late: *is_late,
            project_entry: self.project_entry.clone(),
        };
        self.seen.iter().map(store).collect()
    }
}

impl StoredDefinition {
    fn seen(&self) -> Option<Seen> {
        let (kind, definition) = (ItemKind::named(&self.kind)?, Raw::parse(&self.definition).ok()?);
        let definition = Definition::new(kind, &self.name, definition, Arc::default());
        Some(Seen { definition, is_late: self.late })
    }
}

fn read(path: &Path) -> Option<Contents> {
    let contents: Contents = serde_json::from_slice(&atomic_file::read(path).ok()??).ok()?;
    (contents.version == VERSION).then_some(contents)
}

fn is_running(path: &Path) -> bool {
    let marker = File::open(path.with_extension("running"));
    marker.is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn is_expired(written: SystemTime) -> bool {
    written.elapsed().is_ok_and(|age| age > LIFETIME)
}

fn remove(path: &Path) {
    for path in [path.to_owned(), path.with_extension("running")] {
        let _another_process_may_be_first = fs::remove_file(path);
    }
}
