//! Closing the sessions of a legacy server whose clients have gone.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::holders::Entry;
use super::pool::{Pool, State};
use super::seat::Seat;
use crate::task::Task;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(100);

impl Pool {
    pub(super) fn keep_sweeping(self: &Arc<Self>, state: &mut State) {
        let interval = (state.holders.idle / 10).max(MIN_SWEEP_INTERVAL);
        state.sweeper.get_or_insert_with(|| Task::spawn(sweep(Arc::downgrade(self), interval)));
    }

    /// Closes what has expired. The last session is replaced with an unused one, which is returned.
    fn close_expired(&self) -> Option<Arc<Seat>> {
        let holders = &mut self.tidied().ok()?.holders;
        while let Some(index) = holders.expired() {
            holders.entries.remove(index).seat.end(self.links.closed());
        }
        let replacement = holders.entries.is_empty().then(|| self.new_seat())?;
        holders.entries.push(Entry::unused(replacement.clone()));
        Some(replacement)
    }
}

async fn sweep(pool: Weak<Pool>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let Some(pool) = pool.upgrade() else { return };
        if let Some(replacement) = pool.close_expired() {
            let _ends_the_connection = pool.start(&replacement).await;
        }
    }
}
