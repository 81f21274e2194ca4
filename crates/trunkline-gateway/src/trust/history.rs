//! The pins that approvals replaced or dropped, so that taking an approval back restores them.
//!
//! Without this file a revoked item has no pin, and so is withheld. So its errors are only warnings.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trunkline::wire::Raw;

use super::atomic_file::{self, FileLock};
use super::lock_file::{ItemKey, Pin};
use super::{ItemKind, Pins, canonical};

const VERSION: u32 = 1;
const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct History(PathBuf);

/// The last approval of one item.
pub(crate) struct Replacement {
    pub(crate) server: String,
    pub(crate) key: ItemKey,
    /// The fingerprint of what was approved.
    pub(crate) fingerprint: String,
    pub(crate) earlier: Option<Pin>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// The newest first.
    replaced: Vec<StoredPin>,
}

#[derive(Serialize, Deserialize)]
struct StoredPin {
    server: String,
    kind: String,
    name: String,
    replaced_by: String,
    definition: String,
    accepted: Vec<String>,
    #[serde(default)]
    late: bool,
}

impl History {
    pub(crate) fn of(pins: &Pins) -> Self {
        Self(pins.state_path("replaced"))
    }

    pub(crate) fn read(&self) -> Vec<Replacement> {
        let stored = self.load().inspect_err(|error| self.warn(error)).unwrap_or_default();
        stored.into_iter().filter_map(StoredPin::into_replacement).collect()
    }

    /// Each replaces its item's entry, or removes it if there was no earlier pin.
    pub(crate) fn record(&self, replacements: &[Replacement]) {
        let item = |it: &Replacement| (it.server.clone(), it.key.0.to_string(), it.key.1.clone());
        let items: HashSet<_> = replacements.iter().map(item).collect();
        let is_other = |it: &StoredPin| {
            !items.contains(&(it.server.clone(), it.kind.clone(), it.name.clone()))
        };
        let write = || {
            let file_lock = FileLock::take(&self.0)?;
            // An unreadable file is started afresh.
            let others = self.load().unwrap_or_default().into_iter().filter(is_other);
            let all = replacements.iter().filter_map(StoredPin::of).chain(others);
            let mut bytes_left = MAX_BYTES;
            let all = all.filter_map(|it| {
                bytes_left = bytes_left.checked_sub(it.definition.len())?;
                Some(it)
            });
            let contents = Contents { version: VERSION, replaced: all.take(MAX_ENTRIES).collect() };
            file_lock.write_json(&contents)
        };
        write().unwrap_or_else(|error| self.warn(&error));
    }

    fn load(&self) -> io::Result<Vec<StoredPin>> {
        let Some(bytes) = atomic_file::read(&self.0)? else { return Ok(Vec::new()) };
        match serde_json::from_slice(&bytes)? {
            Contents { version: VERSION, replaced } => Ok(replaced),
            Contents { version, .. } => Err(io::Error::other(format!("it has version {version}"))),
        }
    }

    fn warn(&self, error: &io::Error) {
        let path = &self.0;
        tracing::warn!("can't use {path:?}, so `trust revoke` restores no earlier pin: {error}");
    }
}

impl StoredPin {
    fn of(Replacement { server, key, fingerprint, earlier }: &Replacement) -> Option<Self> {
        let Pin { text, accepted, is_late, .. } = earlier.clone()?;
        Some(Self {
            server: server.clone(),
            kind: key.0.to_string(),
            name: key.1.clone(),
            replaced_by: fingerprint.clone(),
            definition: text.to_string(),
            accepted,
            late: is_late,
        })
    }

    fn into_replacement(self) -> Option<Replacement> {
        let kind = ItemKind::named(&self.kind)?;
        let text = canonical::text(&Raw::parse(&self.definition).ok()?).into();
        Some(Replacement {
            server: self.server,
            key: (kind, self.name),
            fingerprint: self.replaced_by,
            earlier: Some(Pin::new(text, self.accepted, self.late)),
        })
    }
}
