//! What a running gateway leaves in the state directory for later runs and for other processes.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use super::lock::Key;
use super::sightings::{Sighting, Sightings};
use super::{Claim, Pins};
use crate::upstream::Upstream;

/// Of one server.
const MAX_LATE_ITEMS: usize = 1000;

/// Its methods block.
pub(super) struct Notes {
    pub(super) sightings: Sightings,
    /// By server, the late items that await approval. They outlast the session that had them.
    late: HashMap<String, BTreeMap<Key, Arc<Claim>>>,
    has_warned: bool,
}

impl Notes {
    pub(super) fn new(sightings: Sightings) -> Self {
        Self { sightings, late: HashMap::new(), has_warned: false }
    }

    /// Nothing is served on the word of these files, so a failure is only a warning.
    pub(super) fn write(&mut self, pins: &Pins, servers: &[Arc<Upstream>]) {
        self.late.retain(|name, _| servers.iter().any(|server| server.name() == name));
        let seen: Vec<_> = servers.iter().map(|it| (&**it, self.unusual(it))).collect();
        let update = |server: &Arc<Upstream>| match &mut *server.last_run.lock() {
            Some(last_run) => last_run.update(pins, server),
            None => Ok(()),
        };
        let written = servers.iter().map(update).fold(self.sightings.write(&seen), io::Result::and);
        if let Err(error) = written
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "can't write in the state directory, so `trunkline trust` won't know what this \
                 gateway saw, and the next start will wait for every server: {error}"
            );
        }
    }

    /// All that the server has said to this gateway, its own list last.
    pub(super) fn seen(&self, server: &Upstream) -> Vec<Sighting> {
        let (claims, is_late) = (server.every_claim(), server.lateness());
        let mut gone = self.late.get(server.name()).cloned().unwrap_or_default();
        claims.iter().for_each(|claim| drop(gone.remove(&claim.key)));
        let gone = gone.into_values().map(|claim| Sighting { claim, is_late: true });
        let listed = claims.into_iter().map(|claim| Sighting { is_late: is_late(&claim), claim });
        gone.chain(listed).collect()
    }

    fn unusual(&mut self, server: &Upstream) -> Vec<Sighting> {
        if server.first_ready().is_none() {
            return Vec::new();
        }
        let mut seen = self.seen(server);
        seen.retain(|Sighting { claim, .. }| {
            server.verdict(claim).is_some_and(|it| it.awaits_approval() || it.is_previous)
        });
        let late = seen.iter().rev().filter(|it| it.is_late).take(MAX_LATE_ITEMS);
        let late = late.map(|it| (it.claim.key.clone(), it.claim.clone()));
        self.late.insert(server.name().into(), late.collect());
        seen
    }
}
