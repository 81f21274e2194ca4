//! Closing the pooled connections whose clients have gone.

use std::sync::Arc;
use std::time::Duration;

use super::{Pool, Pooled, State};
use crate::task::Task;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(100);

impl<C: Pooled> Pool<C> {
    pub(super) fn start_sweeper(self: &Arc<Self>, state: &mut State<C>) {
        let (pool, interval) =
            (Arc::downgrade(self), (state.slots.idle / 10).max(MIN_SWEEP_INTERVAL));
        let sweep = async move {
            loop {
                tokio::time::sleep(interval).await;
                let Some(pool) = pool.upgrade() else { return };
                if let Some(replacement) = pool.close_expired() {
                    // A failure empties the pool, which `Pool::closed` reports.
                    let _ = pool.start(&replacement).await;
                }
            }
        };
        state.sweeper.get_or_insert_with(|| Task::spawn(sweep));
    }

    /// If that closes the last connection, it is replaced with an unused one, which is returned.
    fn close_expired(&self) -> Option<Arc<C>> {
        let slots = &mut self.lock_pruned().ok()?.slots;
        while let Some(index) = slots.expired() {
            slots.all.remove(index).connection.end(self.label.closed());
        }
        slots.all.is_empty().then(|| self.add(slots))
    }
}
