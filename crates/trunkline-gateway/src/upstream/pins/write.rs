//! Pinning a server on its first use.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, sleep_until};
use trunkline::Result;
use trunkline::client::Connection;
use trunkline::model::{Discovery, Filter, List};
use trunkline::wire::Object;

use super::{PinMonitor, ServerPins};
use crate::trust::{ItemKind, check_failed};

/// How long after the handshake a server may still be adding to its lists.
const SETTLE_TIME: Duration = Duration::from_millis(500);

impl ServerPins {
    /// Delays the list that will be pinned. No client has seen the server yet, so none is misled.
    pub(in crate::upstream) async fn settle_before_first_use(&self, connection: &Connection) {
        if self.needs_first_use().is_some() && may_grow(connection.discovery()) {
            sleep(SETTLE_TIME).await;
        }
    }

    /// Gives a server that is already pinned the same time, so that a review finds the same items.
    pub(crate) async fn settle_before_review(&self) {
        if let Some(since) = self.instances.first_ready()
            && self.instances.discovery().as_ref().is_some_and(may_grow)
        {
            sleep_until(since + SETTLE_TIME).await;
        }
    }

    /// Whether its items are withheld only because their first pins are still to be written.
    pub(crate) fn is_about_to_be_pinned(&self) -> bool {
        self.needs_first_use().is_some() && self.has_listed(ItemKind::Tool)
    }

    /// The same while it is still coming up, which is nothing to tell a caller.
    pub(crate) fn is_too_early_to_report(&self) -> bool {
        !self.instances.is_ready() && self.is_about_to_be_pinned()
    }

    /// Waits for those pins. It fails if the server doesn't come up.
    pub(crate) async fn wait_for_first_pins(&self) -> Result<()> {
        if let Some(monitor) = self.needs_first_use().filter(|_| self.has_listed(ItemKind::Tool)) {
            self.instances.require_ready_soon().await?;
            let _the_monitor_retries_and_reports = self.pin_first_use(monitor).await;
        }
        Ok(())
    }

    /// Takes a new connection's instructions, and pins everything at once if the server is new.
    pub(in crate::upstream) async fn connected(&self, connection: &Connection) {
        self.instructions.store(self.instructions_in(connection.discovery()).await);
        let Some(monitor) = self.needs_first_use() else { return };
        let lists = [List::Prompts, List::Templates];
        join_all(lists.map(|list| self.lists.fetch_over(list, connection))).await;
        let _the_monitor_retries_and_reports = self.pin_first_use(monitor).await;
    }

    pub(super) fn needs_first_use(&self) -> Option<&Arc<PinMonitor>> {
        self.monitor.as_ref().filter(|monitor| monitor.pins.needs_first_use(&self.config))
    }

    /// Pins all that the server offers, but not before its tools are listed.
    pub(super) async fn pin_first_use(&self, monitor: &PinMonitor) -> Result<()> {
        if !self.has_listed(ItemKind::Tool) {
            return Ok(());
        }
        let (pins, name, own) = (monitor.pins.clone(), self.name().into(), self.own_definitions());
        // In a task, so that it finishes whatever becomes of a caller who waits for it.
        let pinned = tokio::spawn(pins.pin_first_use(name, own)).await.map_err(check_failed)??;
        let Some(count) = pinned.filter(|_| !monitor.pins.is_preview) else { return Ok(()) };
        // A server that isn't up yet is announced when it is.
        if self.instances.is_ready() {
            self.lists.announce_all();
        }
        tracing::debug!("server {:?} is pinned in {:?}", self.name(), monitor.pins.path);
        let details = Object::new().with("server", self.name()).with("count", count);
        monitor.audit.event("trust_pinned", details).await;
        Ok(())
    }
}

fn may_grow(discovery: &Discovery) -> bool {
    !discovery.supported_changes(&Filter::lists()).is_empty()
}
