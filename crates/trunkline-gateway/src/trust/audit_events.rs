//! The audit log's records about pins.

use trunkline::wire::{Object, Raw, excerpt};

use super::{ItemKey, PinStatus, canonical};

/// How many items one record names. It counts them all.
pub(crate) const MAX_NAMED_ITEMS: usize = 32;

/// What the audit log is told of one item.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AuditedItem {
    pub(crate) status: PinStatus,
    pub(crate) digest: Option<String>,
    pub(crate) rules: Vec<String>,
}

impl AuditedItem {
    /// A digest of all that a pin means: which item, in what form, with which findings.
    pub(crate) fn fingerprint(&self, server: &str, (kind, name): &ItemKey) -> String {
        let parts = serde_json::json!([server, kind.to_string(), name, self.digest, self.rules]);
        canonical::digest(parts.to_string().as_bytes())
    }
}

/// Adds these items of a server to the details of a record.
pub(crate) fn describe_items(
    details: Object,
    server: &str,
    items: &[(ItemKey, AuditedItem)],
) -> Object {
    let describe = |((kind, name), audited): &(ItemKey, AuditedItem)| {
        let mut item = Object::new().with("kind", kind.to_string()).with("name", &*excerpt(name));
        item.insert("status", audited.status.to_string());
        audited.digest.iter().for_each(|digest| item.insert("digest", &**digest));
        if !audited.rules.is_empty() {
            item.insert("rules", Raw::from_iter(audited.rules.iter().map(String::as_str)));
        }
        item
    };
    let named = Raw::from_iter(items.iter().take(MAX_NAMED_ITEMS).map(describe));
    details.with("server", server).with("count", items.len()).with("items", named)
}
