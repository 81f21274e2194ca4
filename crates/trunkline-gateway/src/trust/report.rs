//! Telling the log and the audit log what a server's pins withhold, keep or miss, once each.

use std::collections::BTreeMap;

use super::claim::high_rules;
use super::events::Note;
use super::lock::Key;
use super::{Keeper, Kind, Pins, Status, command, compare};
use crate::upstream::Upstream;

/// The items of one server that aren't simply as pinned.
#[derive(Default)]
pub(super) struct Unusual {
    withheld: BTreeMap<Key, Note>,
    kept: BTreeMap<Key, Note>,
    missing: BTreeMap<Key, Note>,
}

impl Unusual {
    pub(super) fn at(pins: &Pins, server: &Upstream) -> Self {
        let (snapshot, name, mut unusual) = (pins.current(), server.name(), Self::default());
        for claim in server.every_claim() {
            let verdict = snapshot.verdict(name, pins.mode_of(&server.config), &claim);
            if verdict.awaits_approval() {
                let rules = high_rules(&claim.findings(name, snapshot.neighbours()));
                let note =
                    Note { status: verdict.status, digest: Some(claim.digest().into()), rules };
                let notes = if verdict.is_kept { &mut unusual.kept } else { &mut unusual.withheld };
                notes.insert(claim.key.clone(), note);
            }
        }
        let mut missing = compare::absent(&snapshot.lock, server);
        missing.retain(|key| snapshot.lock.pin(name, key).is_some_and(|pin| !pin.is_late));
        let gone = Note { status: Status::Missing, digest: None, rules: Vec::new() };
        unusual.missing.extend(missing.into_iter().map(|key| (key, gone.clone())));
        unusual
    }

    fn is_flagged(&self, key: &Key) -> bool {
        self.withheld.get(key).is_some_and(|note| note.status == Status::Flagged)
    }
}

impl Keeper {
    pub(super) async fn report(&self, server: &Upstream, before: &Unusual, now: &Unusual) {
        // One server's pins can flag another's items, which nobody else would announce.
        let keys = before.withheld.keys().chain(now.withheld.keys());
        let flipped = keys.filter(|key| before.is_flagged(key) != now.is_flagged(key));
        flipped.filter_map(|key| key.0.list()).for_each(|list| server.announce(list.change()));

        let withheld = news(&now.withheld, |key, note| before.withheld.get(key) != Some(note));
        // Whatever its digest, since text with a clock in it has another at each look.
        let kept = news(&now.kept, |key, _| !before.kept.contains_key(key));
        let missing = news(&now.missing, |key, _| !before.missing.contains_key(key));
        let name = server.name();
        for (notes, what) in [(&withheld, "withheld"), (&kept, "served as pinned")] {
            if !notes.is_empty() {
                let (summary, diff) = (summary(notes), command(&server.shared, "diff", Some(name)));
                tracing::warn!(
                    "server {name:?}: {what} until approved: {summary}; see why with `{diff}`"
                );
            }
        }
        self.record("trust_withheld", name, &withheld).await;
        self.record("trust_kept", name, &kept).await;
        self.record("trust_missing", name, &missing).await;
    }
}

fn news(notes: &BTreeMap<Key, Note>, is_new: impl Fn(&Key, &Note) -> bool) -> Vec<(Key, Note)> {
    let news = notes.iter().filter(|(key, note)| is_new(key, note));
    news.map(|(key, note)| (key.clone(), note.clone())).collect()
}

/// With no names, since an agent that runs a command reads its warnings.
pub(super) fn summary(notes: &[(Key, Note)]) -> String {
    let mut counts = BTreeMap::new();
    for ((kind, _), note) in notes {
        *counts.entry((*kind, note.status.to_string())).or_insert(0_usize) += 1;
    }
    let part = |((kind, status), count): ((Kind, String), usize)| match (kind.list(), count) {
        (None, _) => format!("{status} instructions"),
        (_, 1) => format!("1 {status} {kind}"),
        _ => format!("{count} {status} {kind}s"),
    };
    counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
}
