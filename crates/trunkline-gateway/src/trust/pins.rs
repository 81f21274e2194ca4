//! The pins in force, kept in step with the lock file. The methods that touch the file block.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use tokio::sync::watch;
use trunkline::model::List;
use trunkline::wire::Raw;
use trunkline::{Error, Outcome, Result};

use super::atomic_file::{self, FileLock};
use super::canonical;
use super::first_use::FirstUses;
use super::lock_file::{LockFile, Unreadable};
use super::verdict::{Snapshot, UnpinnedTools};
use crate::config::shell::{flag, quote};
use crate::config::{Config, ServerConfig, TrustMode};

/// On some file systems two writes this close together get the same modification time.
const MTIME_RESOLUTION: Duration = Duration::from_secs(3);

pub(crate) struct Pins {
    pub(crate) path: PathBuf,
    /// The mode of a server that sets none.
    pub(crate) mode: TrustMode,
    /// The file is only read: what would be pinned is pinned in memory.
    pub(crate) is_preview: bool,
    /// Signals that something other than this gateway has changed the pins.
    pub(crate) edits: watch::Sender<()>,
    pub(crate) first_uses: FirstUses,
    state_dir: PathBuf,
    /// The flags that name this gateway's files in a command.
    file_flags: String,
    current: ArcSwap<Snapshot>,
    /// Held while the file is read or written.
    on_disk: Mutex<OnDisk>,
    /// Servers that the file has named. Taking one out while running doesn't make it new.
    known_servers: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct OnDisk {
    /// The digest of the text that the pins came from.
    digest: Option<String>,
    /// The file's length and time, once a change would be sure to alter them.
    stamp: Option<(u64, SystemTime)>,
}

impl Pins {
    /// `None` for a configuration that has no pins.
    pub(crate) fn open(config: &Config, state: &Path) -> Result<Option<Arc<Self>>> {
        let Some(trust) = &config.trust else { return Ok(None) };
        let in_state = || {
            let path = config.path.as_deref().unwrap_or(state);
            state.join("locks").join(state_file_name(path) + ".lock")
        };
        let pins = Self {
            path: trust.lock.clone().unwrap_or_else(in_state),
            mode: trust.mode,
            is_preview: trust.is_preview,
            state_dir: state.into(),
            file_flags: flag("--config", config.path.as_deref()) + &flag("--state", Some(state)),
            edits: watch::Sender::new(()),
            current: ArcSwap::default(),
            first_uses: FirstUses::default(),
            on_disk: Mutex::default(),
            known_servers: Mutex::default(),
        };
        pins.load(&mut pins.on_disk.lock())?;
        // Fail now if pins can't be saved, or every start would be a first use.
        if config.servers.iter().any(|server| pins.needs_first_use(server)) {
            let temp_file = FileLock::take(&pins.path).and_then(|it| it.temp_file());
            temp_file.map_err(|error| pins.write_error(&error))?;
        }
        Ok(Some(Arc::new(pins)))
    }

    pub(crate) fn current(&self) -> Guard<Arc<Snapshot>> {
        self.current.load()
    }

    /// Where this folder of the state directory keeps what belongs to this lock file.
    pub(crate) fn state_path(&self, folder: &str) -> PathBuf {
        self.state_dir.join(folder).join(state_file_name(&self.path))
    }

    /// `trunkline trust TASK` for this gateway. It names the files, since the person's folder and
    /// variables aren't the gateway's.
    pub(crate) fn command(&self, task: &str, server: Option<&str>) -> String {
        let files = &self.file_flags;
        match server.map(|name| (name.starts_with('-'), quote(name))) {
            Some((true, server)) => format!("trunkline trust {task}{files} -- {server}"),
            Some((false, server)) => format!("trunkline trust {task} {server}{files}"),
            None => format!("trunkline trust {task}{files}"),
        }
    }

    /// What a model is told of anything withheld. It has no word that a server chose.
    pub(crate) fn advice(&self, server: Option<&str>) -> String {
        format!(
            "Tell the user that whoever runs the gateway can see why with `{}`. Only a person may \
             approve.",
            self.command("diff", server)
        )
    }

    /// The tools, prompts and templates that are pinned for a server. `None` if it was never seen.
    pub(crate) fn definitions(&self, server: &str) -> Option<Vec<(List, Raw)>> {
        let current = self.current();
        let pins = current.lock.servers.get(server)?.iter();
        Some(pins.filter_map(|(key, pin)| key.0.list().zip(Raw::parse(&pin.text).ok())).collect())
    }

    /// Whether what this server offers next will be pinned as its first use.
    pub(crate) fn needs_first_use(&self, server: &ServerConfig) -> bool {
        self.mode_of(server) != TrustMode::Locked && !self.is_known(&server.name)
    }

    pub(crate) fn is_known(&self, server: &str) -> bool {
        self.known_servers.lock().contains(server)
    }

    pub(crate) fn mode_of(&self, server: &ServerConfig) -> TrustMode {
        server.trust.unwrap_or(self.mode)
    }

    /// From now on, the versions that these [upgrades](LockFile::upgrade) replaced don't pass.
    pub(crate) fn finish_upgrades(&self, upgrades: Vec<String>) {
        if upgrades.iter().all(|it| self.current().finished_upgrades.contains(it)) {
            return;
        }
        let _nobody_else_publishes = self.on_disk.lock();
        let current = self.current.load_full();
        let mut next = current.next(current.lock.clone());
        next.finished_upgrades.extend(upgrades);
        self.current.store(Arc::new(next));
    }

    /// Has the scanner defend these tools beside the pinned ones, in place of those before.
    pub(crate) fn defend(&self, mut tools: UnpinnedTools) {
        tools.retain(|_, names| !names.is_empty());
        if tools != *self.current().unpinned_tools {
            let _nobody_else_publishes = self.on_disk.lock();
            self.current.store(Arc::new(self.current.load_full().with_unpinned(tools)));
        }
    }

    /// Loads an edit of the file. On failure the pins stay as they were.
    pub(crate) fn reload(&self) -> Result<()> {
        let mut on_disk = self.on_disk.lock();
        let stamp = fs::metadata(&self.path).and_then(|it| Ok((it.len(), it.modified()?))).ok();
        if stamp.is_some() && stamp == on_disk.stamp {
            return Ok(());
        }
        on_disk.stamp = None;
        if !self.load(&mut on_disk)? && on_disk.digest.is_some() {
            return Err(self.error("is gone", "restore it, or restart to begin with no pins"));
        }
        on_disk.stamp =
            stamp.filter(|(_, at)| at.elapsed().is_ok_and(|age| age > MTIME_RESOLUTION));
        Ok(())
    }

    /// Reads, changes and writes the file under its lock.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut LockFile) -> T) -> Result<T> {
        let mut on_disk = self.on_disk.lock();
        let file_lock = FileLock::take(&self.path).map_err(|error| self.write_error(&error))?;
        self.load(&mut on_disk)?;
        let before = self.current.load_full();
        let mut lock = before.lock.clone();
        let result = change(&mut lock);
        if self.is_preview {
            self.publish(lock);
        } else if lock != before.lock {
            let digest =
                file_lock.write(|out| canonical::digest_while_writing(out, |it| lock.write(it)));
            let digest = Some(digest.map_err(|error| self.write_error(&error))?);
            *on_disk = OnDisk { digest, stamp: None };
            drop(file_lock);
            self.publish(lock);
        }
        Ok(result)
    }

    /// Returns whether there is a file.
    fn load(&self, on_disk: &mut OnDisk) -> Result<bool> {
        if on_disk.digest.is_some() && on_disk.digest == self.digest_on_disk() {
            return Ok(true);
        }
        let bytes = atomic_file::read(&self.path).map_err(|error| {
            self.error(&format!("can't be read: {error}"), "mend it, or set `lock` under [trust]")
        })?;
        let Some(bytes) = bytes else { return Ok(false) };
        let digest = Some(canonical::digest(&bytes));
        if digest != on_disk.digest {
            let lock = LockFile::parse(bytes).map_err(|why| self.parse_error(why))?;
            on_disk.digest = digest;
            if lock != self.current().lock {
                self.publish(lock);
                self.edits.send_replace(());
            }
        }
        Ok(true)
    }

    fn digest_on_disk(&self) -> Option<String> {
        let mut file = atomic_file::open(&self.path).ok()??;
        canonical::digest_while_writing(&mut io::sink(), |out| io::copy(&mut file, out).map(drop))
            .ok()
    }

    fn publish(&self, lock: LockFile) {
        let servers: Vec<_> = lock.servers.keys().cloned().collect();
        let current = self.current.load_full();
        self.current.store(Arc::new(current.next(lock)));
        self.known_servers.lock().extend(servers);
    }

    fn parse_error(&self, why: Unreadable) -> Error {
        match why {
            Unreadable::Damaged(cause) => self.error(
                &format!("is damaged: {cause}"),
                "mend it or restore it from version control; deleting it forgets every approval",
            ),
            Unreadable::Newer(version) => self.error(
                &format!("has format version {version}, which is newer than this Trunkline"),
                "upgrade Trunkline",
            ),
        }
    }

    fn write_error(&self, error: &io::Error) -> Error {
        self.error(
            &format!("can't be written: {error}"),
            "let this user write it and its directory, or set `lock` under [trust] to another \
             place; with mode = \"locked\" a gateway only reads it",
        )
    }

    fn error(&self, what: &str, help: &str) -> Error {
        Error::new(Outcome::Denied, format!("the lock file {:?} {what}", self.path))
            .with_detail("help", help)
    }
}

/// A name in the state directory for what belongs to a file elsewhere.
fn state_file_name(path: &Path) -> String {
    // The file itself may be a link that is pointed elsewhere with each edit.
    let directory = path.parent().and_then(|directory| directory.canonicalize().ok());
    let path = directory.zip(path.file_name()).map_or(path.into(), |(it, name)| it.join(name));
    let mut digest = canonical::digest(path.as_os_str().as_encoded_bytes());
    digest.truncate(16);
    digest
}

/// Runs work on the pins off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(check_failed)?
}

pub(crate) fn check_failed(error: tokio::task::JoinError) -> Error {
    Error::new(Outcome::Denied, format!("checking the pins failed: {error}"))
}
