//! What the audit log is told of pins.

use std::sync::Arc;

use trunkline::wire::{Object, Raw};

use super::keeper::announce_all;
use super::lock::Key;
use super::{Keeper, Status, canonical};
use crate::upstream::Upstream;

/// How many items one record names. It counts them all.
const ITEMS_NAMED: usize = 32;

/// What the audit log is told of one item.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Note {
    pub(super) status: Status,
    pub(super) digest: Option<String>,
    pub(super) rules: Vec<String>,
}

impl Note {
    /// Stands for all that a pin means: which item, in what form, with which findings.
    pub(super) fn fingerprint(&self, server: &str, (kind, name): &Key) -> String {
        let parts = serde_json::json!([server, kind.to_string(), name, self.digest, self.rules]);
        canonical::digest(parts.to_string().as_bytes())
    }
}

impl Keeper {
    /// Announces and audits a person's change of these servers' items. Other gateways learn of it
    /// from the file, which is no news to this one.
    pub(super) async fn publish_edit(
        &self,
        servers: &[Arc<Upstream>],
        event: &str,
        details: Object,
        items: Vec<(&str, (Key, Note))>,
    ) {
        for server in servers {
            announce_all(server);
            server.shared.news.send_replace(());
        }
        for items in items.chunk_by(|a, b| a.0 == b.0) {
            let notes: Vec<_> = items.iter().map(|(_, note)| note.clone()).collect();
            self.record_with(details.clone(), event, items[0].0, &notes).await;
        }
    }

    pub(super) async fn record(&self, event: &str, server: &str, notes: &[(Key, Note)]) {
        self.record_with(Object::new(), event, server, notes).await;
    }

    async fn record_with(&self, details: Object, event: &str, server: &str, notes: &[(Key, Note)]) {
        let item = |((kind, name), note): &(Key, Note)| {
            let mut item = Object::new().with("kind", kind.to_string()).with("name", &**name);
            item.insert("status", note.status.to_string());
            note.digest.iter().for_each(|digest| item.insert("digest", &**digest));
            if !note.rules.is_empty() {
                item.insert("rules", Raw::from_iter(note.rules.iter().map(String::as_str)));
            }
            item
        };
        if !notes.is_empty() {
            let items = Raw::from_iter(notes.iter().take(ITEMS_NAMED).map(item));
            let details = details.with("server", server).with("count", notes.len());
            self.audit.event(event, details.with("items", items)).await;
        }
    }
}
