//! Logs and audits, once each, the items of a server that are withheld, kept or missing.

use std::collections::{BTreeMap, BTreeSet};

use trunkline::wire::Object;

use super::PinMonitor;
use super::throttle::{REPORT_INTERVAL, Throttle};
use crate::trust::{AuditedItem, ItemKey, ItemKind, PinStatus, Pins, describe_items, high_rules};
use crate::upstream::Upstream;

/// What has been said of one server.
#[derive(Default)]
pub(super) struct Reported {
    deviations: Deviations,
    /// At the last sync, even if that made no report.
    flagged: BTreeSet<ItemKey>,
    pub(super) throttle: Throttle,
}

/// A record for the audit log, and its line for the log.
pub(super) struct ItemRecord {
    event: &'static str,
    summary: String,
    details: Object,
}

/// The items of one server that aren't simply as pinned.
#[derive(Default)]
struct Deviations {
    withheld: BTreeMap<ItemKey, AuditedItem>,
    kept: BTreeMap<ItemKey, AuditedItem>,
    missing: BTreeMap<ItemKey, AuditedItem>,
}

impl Deviations {
    fn at(pins: &Pins, server: &Upstream) -> Self {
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
}

impl Reported {
    pub(super) fn is_missing(&self, key: &ItemKey) -> bool {
        self.deviations.missing.contains_key(key)
    }

    /// The records of what differs from the last report. It blocks.
    pub(super) fn update(&mut self, pins: &Pins, server: &Upstream) -> Vec<ItemRecord> {
        let now = Deviations::at(pins, server);
        // One server's pins can flag another's items, which nobody else would announce.
        let flagged = now.withheld.iter().filter(|(_, it)| it.status == PinStatus::Flagged);
        let flagged = flagged.map(|(key, _)| key.clone()).collect();
        let flipped = self.flagged.symmetric_difference(&flagged).map(|key| key.0);
        let lists = BTreeSet::from_iter(flipped).into_iter().filter_map(ItemKind::list);
        lists.for_each(|list| server.lists.announce_paced(None, list.change()));
        self.flagged = flagged;

        // Even if the report waits, so that an item which deviates again is reported again.
        let before = &mut self.deviations;
        before.withheld.retain(|key, _| now.withheld.contains_key(key));
        before.kept.retain(|key, _| now.kept.contains_key(key));
        before.missing.retain(|key, _| now.missing.contains_key(key));
        let withheld =
            select(&now.withheld, |key, audited| before.withheld.get(key) != Some(audited));
        // Whatever its digest, since text with a clock in it has another at each check.
        let kept = select(&now.kept, |key, _| !before.kept.contains_key(key));
        let missing = select(&now.missing, |key, _| !before.missing.contains_key(key));
        if !self.throttle.admit(withheld.iter().chain(&kept).chain(&missing).map(|it| &it.0)) {
            return Vec::new();
        }
        self.deviations = now;
        let events =
            [("trust_withheld", withheld), ("trust_kept", kept), ("trust_missing", missing)];
        events
            .iter()
            .filter_map(|(event, items)| ItemRecord::of(event, server.name(), items))
            .collect()
    }
}

impl ItemRecord {
    /// `None` if there are no items.
    pub(super) fn of(
        event: &'static str,
        server: &str,
        items: &[(ItemKey, AuditedItem)],
    ) -> Option<Self> {
        let details = || describe_items(Object::new(), server, items);
        (!items.is_empty()).then(|| Self { event, summary: summary(items), details: details() })
    }
}

impl PinMonitor {
    pub(super) async fn report(
        &self,
        name: &str,
        ItemRecord { event, summary, details }: ItemRecord,
    ) {
        let warn = |what: &str| {
            let diff = self.pins.command("diff", Some(name));
            tracing::warn!(
                "server {name:?}: {what} until approved: {summary}; see why with `{diff}`"
            );
        };
        match event {
            "trust_followed" => tracing::info!("server {name:?}: accepted {summary}"),
            "trust_withheld" => warn("withheld"),
            "trust_kept" => warn("served as pinned"),
            _ => {}
        }
        self.audit.event(event, details).await;
    }

    pub(super) async fn report_pause(&self, name: &str) {
        let minutes = REPORT_INTERVAL.as_secs() / 60;
        tracing::warn!(
            "server {name:?} keeps changing its lists, so while it does, some changes are logged, \
             audited and followed only every {minutes} minutes; each is still checked at once"
        );
        self.audit.event("trust_throttled", Object::new().with("server", name)).await;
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
fn summary(items: &[(ItemKey, AuditedItem)]) -> String {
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
