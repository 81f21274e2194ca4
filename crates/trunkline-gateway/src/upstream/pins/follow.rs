//! The mode `follow`: pinning what a server says now, and forgetting what it stopped saying.

use std::collections::BTreeSet;
use std::sync::Arc;

use trunkline::Result;

use super::ServerPins;
use super::report::{ItemRecord, Reported};
use crate::config::TrustMode;
use crate::trust::{
    AuditedItem, Definition, FollowProgress, ItemKind, LockFile, MAX_NAMED_ITEMS, PinStatus, Pins,
};

/// The pins that are kept of items which the server doesn't list any more.
const MAX_MISSING_PINS: usize = 1000;
const MAX_MISSING_BYTES: usize = 1 << 20;

impl ServerPins {
    /// Pins what is new or changed, unless its report has to wait. The record is due even if the
    /// write fails. It blocks.
    pub(super) fn follow(
        &self,
        pins: &Pins,
        reported: &mut Reported,
    ) -> (Option<ItemRecord>, Result<()>) {
        let (snapshot, mut unaudited, mut unwritten) = (pins.current(), Vec::new(), Vec::new());
        for definition in self.own_definitions() {
            let status = snapshot.verdict(self.name(), TrustMode::Follow, &definition).status;
            let mut progress = definition.follow_progress.lock();
            match (status, *progress) {
                (PinStatus::Flagged, _) | (_, FollowProgress::Written) => {}
                (PinStatus::Pinned, _) => *progress = FollowProgress::Written,
                (_, FollowProgress::Audited) => unwritten.push(definition.clone()),
                (_, FollowProgress::NotYet) => unaudited.push((definition.clone(), status)),
            }
        }
        if !reported.throttle.admit(unaudited.iter().map(|(it, _)| &it.key)) {
            return (None, Ok(()));
        }
        let mut items = Vec::new();
        for (definition, status) in unaudited {
            let digest = (items.len() < MAX_NAMED_ITEMS).then(|| definition.digest().to_owned());
            items.push((definition.key.clone(), AuditedItem { status, digest, rules: Vec::new() }));
            *definition.follow_progress.lock() = FollowProgress::Audited;
            unwritten.push(definition);
        }
        let written =
            if unwritten.is_empty() { Ok(()) } else { self.write(pins, &unwritten, reported) };
        (ItemRecord::of("trust_followed", self.name(), &items), written)
    }

    /// The tools that are served with no pin written yet, which the scanner defends all the same.
    /// As with a pin, one stays among them if it is flagged later.
    pub(super) fn unpinned_tools(&self, pins: &Pins) -> BTreeSet<String> {
        let snapshot = pins.current();
        let before = snapshot.unpinned_tools.get(self.name());
        let is_unpinned = |it: &Arc<Definition>| {
            let verdict = snapshot.verdict(self.name(), TrustMode::Follow, it);
            let was_defended = || before.is_some_and(|names| names.contains(&it.key.1));
            it.key.0 == ItemKind::Tool
                && !verdict.has_pin
                && (!verdict.is_withheld || was_defended())
        };
        self.own_definitions().into_iter().filter(is_unpinned).map(|it| it.key.1.clone()).collect()
    }

    fn write(&self, pins: &Pins, unwritten: &[Arc<Definition>], reported: &Reported) -> Result<()> {
        // Made before the lock is taken, since other servers wait for that.
        let new_pins = Vec::from_iter(unwritten.iter().map(|it| (&it.key, it.unreviewed_pin())));
        pins.update(|lock| {
            new_pins.into_iter().for_each(|(key, pin)| lock.pin_unreviewed(self.name(), key, pin));
            self.forget_excess(lock, reported);
        })?;
        unwritten.iter().for_each(|it| *it.follow_progress.lock() = FollowProgress::Written);
        Ok(())
    }

    /// Drops missing pins past the limit. Under `follow` they grant nothing: what comes back is
    /// scanned and served with a pin or without. Whatever shows a person's decision stays.
    fn forget_excess(&self, lock: &mut LockFile, reported: &Reported) {
        let mut missing = self.absent(lock);
        // The oldest stay, so that invented names don't push out the tools that the scanner defends.
        missing.sort_by_cached_key(|key| !reported.is_missing(key));
        let (mut count, mut bytes) = (0, 0);
        for key in missing {
            let Some(pin) = lock.pin(self.name(), &key) else { continue };
            if pin.is_late
                || !pin.accepted.is_empty()
                || !lock.previous_of(self.name(), &key).is_empty()
            {
                continue;
            }
            if count < MAX_MISSING_PINS && bytes + pin.text.len() <= MAX_MISSING_BYTES {
                (count, bytes) = (count + 1, bytes + pin.text.len());
            } else {
                lock.set(self.name(), key, None);
            }
        }
    }
}
