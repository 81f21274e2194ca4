//! Logs and audits, once each, the items of a server that are withheld, kept or missing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use trunkline::wire::Object;

use super::PinMonitor;
use crate::trust::{AuditedItem, ItemKey, ItemKind, PinStatus, Pins, describe_items, high_rules};
use crate::upstream::Upstream;
use crate::upstream::pace::Pace;

/// After a burst, a server's changes within this time share one report and one write of the lock.
const REPORT_INTERVAL: Duration = Duration::from_secs(300);
const REPORT_BURST: u32 = 32;

/// What has been said of one server.
#[derive(Default)]
pub(super) struct Reported {
    deviations: Deviations,
    /// At the last sync, even if that made no report.
    flagged: BTreeSet<ItemKey>,
    pace: Pace,
    was_paused: bool,
    /// When to make the report that the last sync held back.
    pub(super) retry_at: Option<Instant>,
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
    /// While it is `Some`, the server has changed too often, and nothing more is written about it.
    pub(super) fn paused_until(&self) -> Option<Instant> {
        self.pace.blocked_until(REPORT_INTERVAL * REPORT_BURST)
    }

    pub(super) fn is_missing(&self, key: &ItemKey) -> bool {
        self.deviations.missing.contains_key(key)
    }

    /// The records of what differs from the last report. It blocks.
    pub(super) fn update(
        &mut self,
        pins: &Pins,
        server: &Upstream,
        may_report: bool,
    ) -> Vec<ItemRecord> {
        let now = Deviations::at(pins, server);
        // One server's pins can flag another's items, which nobody else would announce.
        let flagged = now.withheld.iter().filter(|(_, it)| it.status == PinStatus::Flagged);
        let flagged = flagged.map(|(key, _)| key.clone()).collect();
        let flipped = self.flagged.symmetric_difference(&flagged).map(|key| key.0);
        let lists = BTreeSet::from_iter(flipped).into_iter().filter_map(ItemKind::list);
        lists.for_each(|list| server.lists.announce(list.change()));
        self.flagged = flagged;
        if !may_report {
            self.retry_at = Some(self.paused_until().unwrap_or_else(Instant::now));
            return Vec::new();
        }

        let before = &self.deviations;
        let withheld =
            select(&now.withheld, |key, audited| before.withheld.get(key) != Some(audited));
        // Whatever its digest, since text with a clock in it has another at each check.
        let kept = select(&now.kept, |key, _| !before.kept.contains_key(key));
        let missing = select(&now.missing, |key, _| !before.missing.contains_key(key));
        self.deviations = now;
        let events =
            [("trust_withheld", withheld), ("trust_kept", kept), ("trust_missing", missing)];
        events
            .iter()
            .filter_map(|(event, items)| ItemRecord::of(event, server.name(), items))
            .collect()
    }

    /// Counts one report. Returns whether that is the first to pause them.
    pub(super) fn count_report(&mut self) -> bool {
        self.pace.charge(REPORT_INTERVAL);
        self.paused_until().is_some() && !std::mem::replace(&mut self.was_paused, true)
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
            "server {name:?} keeps changing its lists, so while it does, its changes are logged, \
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
