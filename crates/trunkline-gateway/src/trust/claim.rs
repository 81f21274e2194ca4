//! One thing that a server says about itself, and what has been worked out about it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use trunkline::KnownSecrets;
use trunkline::wire::Raw;

use super::lock::{Key, Lock, Pin};
use super::{Kind, Verdict, canonical};
use crate::scan::{Finding, Inspection, Neighbours, Severity};

#[derive(Debug)]
pub(crate) struct Claim {
    pub(super) key: Key,
    /// The key as the server wrote it, if that holds a secret.
    written_key: Option<Key>,
    pub(crate) definition: Raw,
    /// What its pin leaves out.
    secrets: Arc<KnownSecrets>,
    text: OnceLock<Arc<str>>,
    inspection: OnceLock<Inspection>,
    /// The last verdict, and the generation of the pins that it holds for.
    pub(super) verdict: Mutex<Option<(u64, Verdict)>>,
    pub(super) followed: Mutex<Followed>,
}

/// How far the mode `follow` has got with a claim.
#[derive(Debug, Clone, Copy)]
pub(super) enum Followed {
    NotYet,
    Audited,
    /// It is never written again. Two gateways that are told different things would otherwise
    /// overwrite each other's pins without end.
    Written,
}

impl Claim {
    pub(crate) fn new(
        kind: Kind,
        name: &str,
        definition: Raw,
        secrets: Arc<KnownSecrets>,
    ) -> Arc<Self> {
        let shown = secrets.hide(name).into_owned();
        Arc::new(Self {
            written_key: (shown != name).then(|| (kind, name.to_owned())),
            key: (kind, shown),
            definition,
            secrets,
            text: OnceLock::new(),
            inspection: OnceLock::new(),
            verdict: Mutex::new(None),
            followed: Mutex::new(Followed::NotYet),
        })
    }

    pub(crate) fn instructions(text: Raw, secrets: Arc<KnownSecrets>) -> Arc<Self> {
        Self::new(Kind::Instructions, super::lock::INSTRUCTIONS, text, secrets)
    }

    /// As a pin would hold it.
    pub(super) fn text(&self) -> &Arc<str> {
        self.text.get_or_init(|| canonical::text_without(&self.definition, &self.secrets).into())
    }

    /// The pin of this very definition. One that version 0.1.0 wrote has the secrets in it.
    pub(super) fn own_pin<'a>(&self, lock: &'a Lock, server: &str) -> Option<&'a Pin> {
        let mut pins = self.keys().filter_map(|key| lock.pin(server, key));
        pins.find(|pin| pin.text == *self.text() || *pin.text == canonical::text(&self.definition))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.key).chain(&self.written_key)
    }

    pub(super) fn digest(&self) -> String {
        canonical::digest(self.text().as_bytes())
    }

    /// Whether it is flagged whatever the other servers offer.
    pub(super) fn is_poisoned(&self) -> bool {
        self.inspection().findings().iter().any(|finding| finding.severity == Severity::High)
    }

    /// The most severe first.
    pub(super) fn findings(&self, server: &str, neighbours: &Neighbours) -> Vec<Finding> {
        let mut findings = self.inspection().findings().to_vec();
        let name = if self.key.0 == Kind::Instructions { "" } else { &self.key.1 };
        findings.extend(neighbours.shadowing(server, name, self.inspection()));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }

    fn inspection(&self) -> &Inspection {
        self.inspection.get_or_init(|| Inspection::of(&canonical::readable(&self.definition)))
    }
}

/// The rules behind the findings that withhold, sorted.
pub(super) fn high_rules(findings: &[Finding]) -> Vec<String> {
    let high = findings.iter().filter(|finding| finding.severity == Severity::High);
    let mut rules: Vec<_> = high.map(|finding| finding.rule.to_string()).collect();
    rules.sort();
    rules.dedup();
    rules
}
