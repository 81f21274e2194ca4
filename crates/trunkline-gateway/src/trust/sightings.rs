//! What each gateway has seen beside the pins, left in the state directory for a review elsewhere.
//!
//! A command starts its own copy of a server, which may be another version, and which never gets the
//! call or the user that makes a tool appear. A sighting grants nothing: it is judged when it is read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trunkline::wire::Raw;

use super::file::{self, Turn};
use super::lock::Key;
use super::{Claim, Kind, Pins, pins};

const VERSION: u32 = 1;
/// Of one server's definitions, for one gateway.
const MAX_BYTES: usize = 8 << 20;
/// How long a late item can be approved after its gateway has stopped.
const LATE_ITEM_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_STOPPED_GATEWAYS: usize = 32;

/// One gateway's file, among those of all gateways with the same lock.
pub(super) struct Sightings {
    path: PathBuf,
    /// Locked while this gateway runs.
    running: Option<File>,
    servers: BTreeMap<String, Vec<Stored>>,
}

#[derive(Clone)]
pub(super) struct Sighting {
    pub(super) claim: Arc<Claim>,
    /// It wasn't in the list that its server began with.
    pub(super) is_late: bool,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    servers: BTreeMap<String, Vec<Stored>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    kind: String,
    name: String,
    definition: String,
    late: bool,
}

impl Sightings {
    pub(super) fn new(state: &Path, pins: &Pins) -> Self {
        let name = format!("{:016x}.json", getrandom::u64().unwrap_or_default());
        let path = state.join("seen").join(pins::name_for(&pins.path)).join(name);
        Self { path, running: None, servers: BTreeMap::new() }
    }

    /// Replaces all that this gateway has noted.
    pub(super) fn write(&mut self, seen: &[(String, Vec<Sighting>)]) -> io::Result<()> {
        let servers = seen.iter().filter(|(_, sightings)| !sightings.is_empty());
        let servers = servers.map(|(name, sightings)| (name.clone(), stored(sightings))).collect();
        if servers == self.servers {
            return Ok(());
        }
        let turn = Turn::take(&self.path)?;
        if self.running.is_none() {
            let running = File::create(self.path.with_extension("running"))?;
            running.lock()?;
            self.running = Some(running);
            self.remove_old_files();
        }
        let contents = Contents { version: VERSION, servers };
        turn.write(&serde_json::to_string(&contents)?)?;
        self.servers = contents.servers;
        Ok(())
    }

    /// From now on this counts as a gateway that has stopped.
    pub(super) fn close(&mut self) {
        if self.running.take().is_some() && !self.servers.values().flatten().any(|it| it.late) {
            remove(&self.path);
        }
    }

    /// By server: all that the other running gateways have noted, and the last form of each late
    /// item that a stopped one saw. A file that can't be read only means less to review.
    pub(super) fn of_others(&self) -> HashMap<String, Vec<Sighting>> {
        let (mut found, mut known) = (HashMap::<_, Vec<_>>::new(), HashSet::<(String, Key)>::new());
        for (path, written) in self.other_files() {
            let is_running = is_running(&path);
            if !is_running && is_expired(written) {
                continue;
            }
            for (server, items) in read(&path).unwrap_or_default() {
                for sighting in items.into_iter().filter_map(Stored::into_sighting) {
                    let is_newest = known.insert((server.clone(), sighting.claim.key.clone()));
                    if is_running || (sighting.is_late && is_newest) {
                        found.entry(server.clone()).or_default().push(sighting);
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

    fn remove_old_files(&self) {
        let stopped = self.other_files().into_iter().filter(|(path, _)| !is_running(path));
        for (rank, (path, written)) in stopped.enumerate() {
            if rank >= MAX_STOPPED_GATEWAYS || is_expired(written) {
                remove(&path);
            }
        }
    }
}

fn stored(sightings: &[Sighting]) -> Vec<Stored> {
    let mut room = MAX_BYTES;
    let store = |Sighting { claim, is_late }: &Sighting| {
        room = room.checked_sub(claim.text().len())?;
        let (kind, name) = (claim.key.0.to_string(), claim.key.1.clone());
        Some(Stored { kind, name, definition: claim.text().to_string(), late: *is_late })
    };
    sightings.iter().filter_map(store).collect()
}

impl Stored {
    fn into_sighting(self) -> Option<Sighting> {
        let (kind, definition) = (Kind::named(&self.kind)?, Raw::parse(&self.definition).ok()?);
        let claim = Claim::new(kind, &self.name, definition, Arc::default());
        Some(Sighting { claim, is_late: self.late })
    }
}

fn read(path: &Path) -> Option<BTreeMap<String, Vec<Stored>>> {
    let contents: Contents = serde_json::from_slice(&file::read(path).ok()??).ok()?;
    (contents.version == VERSION).then_some(contents.servers)
}

fn is_running(path: &Path) -> bool {
    let marker = File::open(path.with_extension("running"));
    marker.is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn is_expired(written: SystemTime) -> bool {
    written.elapsed().is_ok_and(|age| age > LATE_ITEM_LIFETIME)
}

fn remove(path: &Path) {
    for path in [path.to_owned(), path.with_extension("running")] {
        let _another_process_may_be_first = fs::remove_file(path);
    }
}
