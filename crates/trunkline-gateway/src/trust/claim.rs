//! One thing that a server says about itself, and what has been worked out about it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use trunkline::wire::Raw;

use super::lock::Key;
use super::{Kind, Verdict, canonical};
use crate::scan::{Finding, Inspection, Neighbours, Severity};

#[derive(Debug)]
pub(crate) struct Claim {
    pub(super) key: Key,
    pub(crate) definition: Raw,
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
    pub(crate) fn new(kind: Kind, name: &str, definition: Raw) -> Arc<Self> {
        Arc::new(Self {
            key: (kind, name.to_owned()),
            definition,
            text: OnceLock::new(),
            inspection: OnceLock::new(),
            verdict: Mutex::new(None),
            followed: Mutex::new(Followed::NotYet),
        })
    }

    pub(crate) fn instructions(text: Raw) -> Arc<Self> {
        Self::new(Kind::Instructions, super::lock::INSTRUCTIONS, text)
    }

    /// As a pin would hold it.
    pub(super) fn text(&self) -> &Arc<str> {
        self.text.get_or_init(|| canonical::text(&self.definition).into())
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
