//! All that is known of each server, beside its pins.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::lock::{Key, Lock};
use super::sightings::Sighting;
use super::verdict::Snapshot;
use super::{Claim, Item, Kind, Status};
use crate::config::TrustMode;
use crate::scan::Neighbours;
use crate::upstream::Upstream;

pub(super) struct Subject {
    pub(super) name: String,
    pub(super) mode: TrustMode,
    /// What this gateway has been told, its own list last.
    pub(super) own: Vec<Sighting>,
    /// What other gateways have.
    pub(super) others: Vec<Sighting>,
    /// The pins that its lists lack.
    pub(super) absent: Vec<Key>,
}

/// By server, and then by kind and name. Of several forms of one item, the one to pin is last.
pub(super) fn compare(snapshot: &Snapshot, servers: &[Subject]) -> Vec<Item> {
    // What waits for approval is judged among all that may be approved with it.
    let offered = servers.iter().flat_map(|server| {
        let tools = server.claims().filter(|claim| claim.key.0 == Kind::Tool);
        tools.map(|claim| (&*server.name, &*claim.key.1))
    });
    let everyone = Neighbours::new(snapshot.lock.tools().chain(offered).collect::<BTreeSet<_>>());
    // Another gateway may be rightly running the version before an upgrade that is over here.
    let elsewhere = Snapshot::new(snapshot.generation, snapshot.lock.clone(), HashSet::new());

    let mut items = Vec::new();
    for server in servers {
        let mut forms = BTreeMap::<Key, Vec<Item>>::new();
        let own = server.own.iter().rev().map(|it| (it, snapshot));
        for (sighting, pins) in own.chain(server.others.iter().map(|it| (it, &elsewhere))) {
            let known = forms.entry(sighting.claim.key.clone()).or_default();
            let item = server.item(sighting, pins, &everyone);
            if known.iter().all(|it| item.adds_to(it)) {
                known.retain(|it| it.status != Status::Pinned);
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

/// The pins of lists that the server has answered without them.
pub(super) fn absent(lock: &Lock, server: &Upstream) -> Vec<Key> {
    // Read first, so that a list which arrives in between isn't taken for an empty one.
    let listed: Vec<_> = Kind::ALL.into_iter().filter(|kind| server.has_listed(*kind)).collect();
    let claims = server.every_claim();
    let offered: HashSet<_> = claims.iter().flat_map(|claim| claim.keys()).collect();
    let pins = lock.servers.get(server.name()).into_iter().flat_map(|pins| pins.keys());
    let is_absent = |key @ (kind, name): &&Key| {
        let is_filtered = *kind == Kind::Tool && !server.config.offers_tool(name);
        listed.contains(kind) && !offered.contains(key) && !is_filtered
    };
    pins.filter(is_absent).cloned().collect()
}

impl Subject {
    pub(super) fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.own.iter().chain(&self.others).map(|sighting| &sighting.claim)
    }

    fn item(&self, sighting: &Sighting, pins: &Snapshot, everyone: &Neighbours) -> Item {
        let claim = &sighting.claim;
        let verdict = pins.verdict(&self.name, self.mode, claim);
        let is_waiting = matches!(verdict.status, Status::New | Status::Changed);
        let among = if is_waiting { everyone } else { pins.neighbours() };
        Item {
            status: verdict.status,
            is_withheld: verdict.is_withheld,
            is_kept: verdict.is_kept,
            findings: claim.findings(&self.name, among),
            offered: Some(claim.text().clone()),
            is_late: sighting.is_late,
            digest: (verdict.status != Status::Pinned).then(|| claim.digest().to_owned()),
            ..self.absent(&claim.key, &pins.lock)
        }
    }

    /// What appears only after a call or for some users isn't missing from a server's first list.
    fn absent(&self, key: &Key, lock: &Lock) -> Item {
        let pin = lock.pin(&self.name, key);
        let late = pin.filter(|pin| pin.is_late);
        Item {
            server: self.name.clone(),
            kind: key.0,
            name: key.1.clone(),
            status: if late.is_some() { Status::Pinned } else { Status::Missing },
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

impl Item {
    /// Whether a person should see it beside another form of the same item. Text with a clock in it
    /// has a form for each gateway, and one of those is enough while it is served as pinned.
    fn adds_to(&self, known: &Self) -> bool {
        self.status != Status::Pinned
            && self.digest != known.digest
            && !(self.is_kept && known.status != Status::Pinned)
    }
}
