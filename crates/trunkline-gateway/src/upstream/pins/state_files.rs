//! What a running gateway leaves in the state directory for later runs and for other processes.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use super::seen_file::{Seen, SeenFile};
use crate::trust::{Definition, ItemKey, Pins};
use crate::upstream::Upstream;

/// For each server.
const MAX_LATE_ITEMS: usize = 1000;
const MAX_LATE_BYTES: usize = 8 << 20;

/// Its methods block.
pub(crate) struct StateFiles {
    pub(crate) seen_file: SeenFile,
    /// By server, the late items that await approval. They outlast the session that had them.
    late: HashMap<String, BTreeMap<ItemKey, Arc<Definition>>>,
    has_warned: bool,
}

impl StateFiles {
    pub(super) fn new(pins: &Pins) -> Self {
        Self { seen_file: SeenFile::new(pins), late: HashMap::new(), has_warned: false }
    }

    /// These files grant nothing, so a failure is only a warning.
    pub(super) fn write(&mut self, pins: &Pins, servers: &[Arc<Upstream>]) {
        self.late.retain(|name, _| servers.iter().any(|server| server.name() == name));
        let seen: Vec<_> = servers.iter().map(|it| (&**it, self.unpinned(it))).collect();
        let update = |server: &Arc<Upstream>| match server.pins.last_run.get() {
            Some(last_run) => last_run.lock().update(pins, &server.pins),
            None => Ok(()),
        };
        let written = servers.iter().map(update).fold(self.seen_file.write(&seen), io::Result::and);
        if let Err(error) = written
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "can't write in the state directory, so `trunkline trust` won't know what this \
                 gateway saw, and the next start will wait for every server: {error}"
            );
        }
    }

    /// All that the server has listed to this gateway, its own list last.
    pub(crate) fn seen(&self, server: &Upstream) -> Vec<Seen> {
        self.seen_where(server, |_| true)
    }

    fn seen_where(&self, server: &Upstream, is_wanted: impl Fn(&Definition) -> bool) -> Vec<Seen> {
        let (definitions, is_late) = (server.pins.all_definitions(), server.pins.is_late());
        let mut gone = self.late.get(server.name()).cloned().unwrap_or_default();
        definitions.iter().for_each(|definition| drop(gone.remove(&definition.key)));
        let gone = gone
            .into_values()
            .filter(|it| is_wanted(it))
            .map(|definition| Seen { definition, is_late: true });
        let seen = |definition: Arc<Definition>| Seen { is_late: is_late(&definition), definition };
        gone.chain(definitions.into_iter().filter(|it| is_wanted(it)).map(seen)).collect()
    }

    fn unpinned(&mut self, server: &Upstream) -> Vec<Seen> {
        if server.instances.first_ready().is_none() {
            return Vec::new();
        }
        let seen = self.seen_where(server, |definition| {
            server.pins.verdict(definition).is_some_and(|it| it.awaits_approval() || it.is_previous)
        });
        let mut bytes_left = MAX_LATE_BYTES;
        let late =
            seen.iter().rev().filter(|it| it.is_late).filter_map(|Seen { definition, .. }| {
                bytes_left = bytes_left.checked_sub(definition.raw.json().len())?;
                Some((definition.key.clone(), definition.clone()))
            });
        self.late.insert(server.name().into(), late.take(MAX_LATE_ITEMS).collect());
        seen
    }
}
