//! What approving and revoking share: a gateway's pins, and publishing a person's edit of them.

use std::sync::Arc;

use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};

use crate::gateway::Gateway;
use crate::trust::{AuditedItem, History, ItemKey, describe_items};
use crate::upstream::{Events, PinMonitor, Servers};

pub(super) struct PinEditor {
    pub(super) monitor: Arc<PinMonitor>,
    pub(super) servers: Servers,
    pub(super) history: History,
    events: Arc<Events>,
}

impl PinEditor {
    pub(super) fn of(gateway: &Gateway) -> Result<Self> {
        let monitor = gateway.launcher().pin_monitor.clone();
        let monitor =
            monitor.ok_or_else(|| Error::new(Outcome::Denied, "this configuration has no pins"))?;
        let history = History::of(&monitor.pins);
        let events = gateway.launcher().events.clone();
        Ok(Self { monitor, servers: gateway.upstreams(), history, events })
    }

    /// Announces and audits an edit of these servers' items. The monitor only notices other
    /// processes' edits of the file.
    pub(super) async fn publish(
        &self,
        event: &str,
        details: Object,
        items: Vec<(&str, (ItemKey, AuditedItem))>,
    ) {
        self.servers.iter().for_each(|server| server.lists.announce_all());
        self.events.status.send_replace(());
        for group in items.chunk_by(|a, b| a.0 == b.0) {
            let items: Vec<_> = group.iter().map(|(_, item)| item.clone()).collect();
            let details = describe_items(details.clone(), group[0].0, &items);
            self.monitor.audit.event(event, details).await;
        }
    }
}
