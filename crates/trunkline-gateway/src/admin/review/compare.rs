//! Compares every known definition of each server with its pins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trunkline_scan::ToolIndex;

use super::ReviewItem;
use crate::config::TrustMode;
use crate::trust::{Definition, ItemKey, ItemKind, LockFile, PinStatus, Snapshot};
use crate::upstream::Seen;

pub(super) struct ServerDefinitions {
    pub(super) name: String,
    pub(super) mode: TrustMode,
    /// What this gateway has seen, its own list last.
    pub(super) own: Vec<Seen>,
    /// What other gateways have seen.
    pub(super) others: Vec<Seen>,
    /// The pins that its lists lack.
    pub(super) absent: Vec<ItemKey>,
}

/// By server, and then by kind and name. Of several forms of one item, the one to pin is last.
pub(super) fn compare(snapshot: &Snapshot, servers: &[ServerDefinitions]) -> Vec<ReviewItem> {
    // What waits for approval is judged among all that may be approved with it.
    let offered = servers.iter().flat_map(|server| {
        let tools = server.definitions().filter(|definition| definition.key.0 == ItemKind::Tool);
        tools.map(|definition| (&*server.name, &*definition.key.1))
    });
    let everyone = ToolIndex::new(snapshot.lock.tools().chain(offered).collect::<BTreeSet<_>>());
    // Another gateway may be rightly running the version before an upgrade that is over here.
    let mut elsewhere = snapshot.clone();
    elsewhere.finished_upgrades.clear();

    let mut items = Vec::new();
    for server in servers {
        let mut forms = BTreeMap::<ItemKey, Vec<ReviewItem>>::new();
        let own = server.own.iter().rev().map(|it| (it, snapshot));
        for (seen, pins) in own.chain(server.others.iter().map(|it| (it, &elsewhere))) {
            let known = forms.entry(seen.definition.key.clone()).or_default();
            let item = server.item(seen, pins, &everyone);
            if known.iter().all(|it| item.adds_to(it)) {
                known.retain(|it| it.status != PinStatus::Pinned);
                known.insert(0, item);
            }
        }
        for key in &server.absent {
            forms.entry(key.clone()).or_insert_with(|| vec![server.absent(key, &snapshot.lock)]);
        }
        items.extend(forms.into_values().flatten());
    }
    items
}

impl ServerDefinitions {
    pub(super) fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.own.iter().chain(&self.others).map(|seen| &seen.definition)
    }

    fn item(&self, seen: &Seen, pins: &Snapshot, everyone: &ToolIndex) -> ReviewItem {
        let definition = &seen.definition;
        let verdict = pins.verdict(&self.name, self.mode, definition);
        let is_waiting = matches!(verdict.status, PinStatus::New | PinStatus::Changed);
        let among = if is_waiting { everyone } else { pins.tool_index() };
        let pin = definition.exact_pin(&pins.lock, &self.name);
        ReviewItem {
            status: verdict.status,
            is_withheld: verdict.is_withheld,
            is_kept: verdict.is_kept,
            findings: definition.findings(&self.name, among),
            offered: Some(pin.map_or_else(|| definition.text().into(), |pin| pin.text.clone())),
            is_late: seen.is_late,
            digest: (verdict.status != PinStatus::Pinned).then(|| definition.digest().to_owned()),
            ..self.absent(&definition.key, &pins.lock)
        }
    }

    /// What appears only after a call or for some users isn't missing from a server's first list.
    fn absent(&self, key: &ItemKey, lock: &LockFile) -> ReviewItem {
        let pin = lock.pin(&self.name, key);
        let late = pin.filter(|pin| pin.is_late);
        ReviewItem {
            server: self.name.clone(),
            kind: key.0,
            name: key.1.clone(),
            status: if late.is_some() { PinStatus::Pinned } else { PinStatus::Missing },
            is_withheld: false,
            is_kept: false,
            findings: Vec::new(),
            pinned: pin.map(|pin| pin.text.clone()),
            offered: late.map(|pin| pin.text.clone()),
            is_late: late.is_some(),
            digest: None,
        }
    }
}

impl ReviewItem {
    /// Whether a person should see it beside another form of the same item. Text with a clock in it
    /// has a form for each gateway, and one of those is enough while it is served as pinned.
    fn adds_to(&self, known: &Self) -> bool {
        self.status != PinStatus::Pinned
            && self.digest != known.digest
            && !(self.is_kept && known.status != PinStatus::Pinned)
    }
}
