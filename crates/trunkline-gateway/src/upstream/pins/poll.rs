//! Asks a pinned server again at intervals, to find the changes that it doesn't announce.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use trunkline::endpoint::Principal;

use super::ServerPins;
use crate::trust::ItemKind;
use crate::upstream::Refresh;
use crate::upstream::lists::PIN_CHECK_INTERVAL;

impl ServerPins {
    /// Runs until the server stops. After an edit of the pins it asks at once, since what was
    /// approved may be newer than the gateway's copy.
    pub(in crate::upstream) async fn poll_for_changes(&self, mut edits: watch::Receiver<()>) {
        let polling = async {
            let local = Principal::local();
            let mut next = Instant::now() + PIN_CHECK_INTERVAL;
            loop {
                let is_edited = tokio::select! {
                    () = sleep_until(next) => false,
                    Ok(()) = edits.changed() => true,
                };
                next = Instant::now() + PIN_CHECK_INTERVAL;
                if !self.instances.is_ready() {
                    // Wakes the monitor, which records a start that has taken too long.
                    self.lists.events.status.send_if_modified(|()| self.instances.is_starting());
                    continue;
                } else if is_edited {
                    self.lists.refetch_all();
                }
                let lists =
                    ItemKind::LISTS.map(|it| self.lists.refresh(it, &local, Refresh::PinCheck));
                let asking = join(join_all(lists), self.refresh_instructions());
                let _still_fetching = timeout(PIN_CHECK_INTERVAL, asking).await;
            }
        };
        self.instances.shutdown.run_until_cancelled(polling).await;
    }

    async fn refresh_instructions(&self) {
        let Ok(discovery) = self.instances.rediscover().await else { return };
        let now = self.instructions_in(&discovery).await;
        let before = self.instructions.swap(now.clone());
        if before.as_ref().map(Arc::as_ptr) != now.as_ref().map(Arc::as_ptr) {
            self.lists.events.status.send_replace(());
        }
    }
}
