//! Decides which of a server's changes are reported now, and which wait.
//!
//! Items that keep changing, as with a clock in a description, have a pace of their own. So they
//! hold back no report of the server's other items.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::Instant;

use crate::trust::ItemKey;
use crate::upstream::pace::Pace;

/// After a burst, a server's changes within this time share one report and one write of the lock.
pub(super) const REPORT_INTERVAL: Duration = Duration::from_secs(300);
const REPORT_BURST: u32 = 32;
/// An item that is in more reports than this in quick succession keeps changing.
const ITEM_BURST: u32 = 4;
/// Items beyond these count as changing for the first time.
const MAX_ITEMS: usize = 50_000;

#[derive(Default)]
pub(super) struct Throttle {
    first_changes: Pace,
    repeated_changes: Pace,
    /// Those that were reported lately, by the hash of their key.
    items: HashMap<u64, Pace>,
    hasher: RandomState,
    /// Whether this sync reports already, so that more records cost nothing.
    is_reporting: bool,
    /// When to make the report that this sync held back.
    pub(super) retry_at: Option<Instant>,
    has_paused: bool,
    was_pause_reported: bool,
}

impl Throttle {
    /// The last sync holds nothing back.
    pub(super) fn begin_sync(&mut self, is_last: bool) {
        (self.is_reporting, self.retry_at) = (is_last, None);
    }

    /// Whether the changes of these items may be reported now. If so, they are counted.
    pub(super) fn admit<'a>(&mut self, keys: impl Iterator<Item = &'a ItemKey>) -> bool {
        let hashes = Vec::from_iter(keys.map(|key| self.hasher.hash_one(key)));
        if hashes.is_empty() {
            return true;
        }
        self.is_reporting = self.is_reporting || self.charge_report(&hashes);
        if self.is_reporting {
            self.items.retain(|_, pace| pace.blocked_until(Duration::ZERO).is_some());
            for hash in hashes {
                if self.items.len() < MAX_ITEMS || self.items.contains_key(&hash) {
                    self.items.entry(hash).or_default().charge(REPORT_INTERVAL);
                }
            }
        }
        self.is_reporting
    }

    /// True once, after the first report that makes others wait.
    pub(super) fn is_newly_paused(&mut self) -> bool {
        self.has_paused && !std::mem::replace(&mut self.was_pause_reported, true)
    }

    /// Charges a pace that has room and that one of these items belongs to, if there is one.
    fn charge_report(&mut self, hashes: &[u64]) -> bool {
        let keeps_changing = |hash: &&u64| {
            let pace = self.items.get(hash);
            pace.is_some_and(|it| it.blocked_until(REPORT_INTERVAL * ITEM_BURST).is_some())
        };
        let repeated = hashes.iter().filter(keeps_changing).count();
        let paces = [
            (repeated > 0).then_some(&mut self.repeated_changes),
            (repeated < hashes.len()).then_some(&mut self.first_changes),
        ];
        for pace in paces.into_iter().flatten() {
            let Some(until) = pace.blocked_until(REPORT_INTERVAL * REPORT_BURST) else {
                pace.charge(REPORT_INTERVAL);
                self.has_paused |= pace.blocked_until(REPORT_INTERVAL * REPORT_BURST).is_some();
                return true;
            };
            self.retry_at = Some(self.retry_at.map_or(until, |at| at.min(until)));
        }
        false
    }
}
