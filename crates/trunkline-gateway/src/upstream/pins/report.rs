//! Logs and audits, once each, the items of a server that are withheld, kept or missing.

use std::collections::BTreeMap;

use trunkline::wire::Object;

use super::PinMonitor;
use crate::trust::{AuditedItem, ItemKey, ItemKind, PinStatus, Pins, audit_items, high_rules};
use crate::upstream::Upstream;

/// The items of one server that aren't simply as pinned.
#[derive(Default)]
pub(super) struct Deviations {
    withheld: BTreeMap<ItemKey, AuditedItem>,
    kept: BTreeMap<ItemKey, AuditedItem>,
    missing: BTreeMap<ItemKey, AuditedItem>,
}

impl Deviations {
    pub(super) fn at(pins: &Pins, server: &Upstream) -> Self {
        let (snapshot, name, mut found) = (pins.current(), server.name(), Self::default());
        for definition in server.pins.all_definitions() {
            let verdict = snapshot.verdict(name, pins.mode_of(&server.config), &definition);
            if verdict.awaits_approval() {
                let rules = high_rules(&definition.findings(name, snapshot.tool_index()));
                let digest = Some(definition.digest().into());
                let audited = AuditedItem { status: verdict.status, digest, rules };
                let items = if verdict.is_kept { &mut found.kept } else { &mut found.withheld };
                items.insert(definition.key.clone(), audited);
            }
        }
        let mut missing = server.pins.absent(&snapshot.lock);
        missing.retain(|key| snapshot.lock.pin(name, key).is_some_and(|pin| !pin.is_late));
        let gone = AuditedItem { status: PinStatus::Missing, digest: None, rules: Vec::new() };
        found.missing.extend(missing.into_iter().map(|key| (key, gone.clone())));
        found
    }

    fn is_flagged(&self, key: &ItemKey) -> bool {
        self.withheld.get(key).is_some_and(|audited| audited.status == PinStatus::Flagged)
    }
}

impl PinMonitor {
    pub(super) async fn report(&self, server: &Upstream, before: &Deviations, now: &Deviations) {
        // One server's pins can flag another's items, which nobody else would announce.
        let keys = before.withheld.keys().chain(now.withheld.keys());
        let flipped = keys.filter(|key| before.is_flagged(key) != now.is_flagged(key));
        let lists = flipped.filter_map(|key| key.0.list());
        lists.for_each(|list| server.lists.announce(list.change()));

        let withheld =
            select(&now.withheld, |key, audited| before.withheld.get(key) != Some(audited));
        // Whatever its digest, since text with a clock in it has another at each check.
        let kept = select(&now.kept, |key, _| !before.kept.contains_key(key));
        let missing = select(&now.missing, |key, _| !before.missing.contains_key(key));
        let name = server.name();
        for (items, what) in [(&withheld, "withheld"), (&kept, "served as pinned")] {
            if !items.is_empty() {
                let (summary, diff) = (summary(items), self.pins.command("diff", Some(name)));
                tracing::warn!(
                    "server {name:?}: {what} until approved: {summary}; see why with `{diff}`"
                );
            }
        }
        for (event, items) in
            [("trust_withheld", withheld), ("trust_kept", kept), ("trust_missing", missing)]
        {
            audit_items(&self.audit, event, Object::new(), name, &items).await;
        }
    }
}

fn select(
    items: &BTreeMap<ItemKey, AuditedItem>,
    is_new: impl Fn(&ItemKey, &AuditedItem) -> bool,
) -> Vec<(ItemKey, AuditedItem)> {
    let select = items.iter().filter(|(key, audited)| is_new(key, audited));
    select.map(|(key, audited)| (key.clone(), audited.clone())).collect()
}

/// Counts without names, since an agent that runs a command reads its warnings.
pub(super) fn summary(items: &[(ItemKey, AuditedItem)]) -> String {
    let mut counts = BTreeMap::new();
    for ((kind, _), audited) in items {
        *counts.entry((*kind, audited.status.to_string())).or_insert(0_usize) += 1;
    }
    let part = |((kind, status), count): ((ItemKind, String), usize)| match (kind.list(), count) {
        (None, _) => format!("{status} instructions"),
        (_, 1) => format!("1 {status} {kind}"),
        _ => format!("{count} {status} {kind}s"),
    };
    counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
}
