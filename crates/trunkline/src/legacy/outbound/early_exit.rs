//! Watching a second process that has started well, since it may yet find its lock or port taken.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::holders::Entry;
use super::pool::Pool;
use super::seat::Seat;
use crate::task::detach;

/// For how long after its handshake the exit of a process counts as a failure to start.
const WATCH_TIME: Duration = Duration::from_secs(10);

impl Pool {
    /// `entry` has just started beside another.
    pub(super) fn watch_for_exit(self: &Arc<Self>, entry: &mut Entry) {
        if !self.second.is_in_doubt() || std::mem::replace(&mut entry.is_watched, true) {
            return;
        }
        let (pool, seat) = (Arc::downgrade(self), entry.seat.clone());
        detach(async move {
            let _either_way = timeout(WATCH_TIME, seat.until_closed()).await;
            pool.upgrade().inspect(|pool| pool.stop_watching(&seat));
        });
    }

    fn stop_watching(&self, seat: &Seat) {
        let Ok(mut state) = self.tidied() else { return };
        let entries = &mut state.holders.entries;
        let Some(index) = entries.iter().position(|it| it.seat.id() == seat.id()) else { return };
        if seat.has_answered() && entries.iter().take(index).any(Entry::is_open) {
            self.second.confirm();
        }
        entries.get_mut(index).into_iter().for_each(|entry| entry.is_watched = false);
    }

    /// Call it before the sessions that are over are forgotten.
    pub(super) fn note_early_exits(&self, entries: &[Entry]) {
        for (index, entry) in entries.iter().enumerate() {
            if entry.is_watched
                && !entry.seat.has_answered()
                && let Some(exit) = entry.seat.exit()
                && entries.iter().take(index).any(Entry::is_open)
                // Two that are serving show that this one had another reason.
                && entries.iter().filter(|it| it.is_open() && it.seat.has_answered()).count() < 2
            {
                self.second.exited_early(&entry.seat, &exit);
            }
        }
    }
}
