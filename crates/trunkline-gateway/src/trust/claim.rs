//! One thing that a server says about itself, and what has been worked out about it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use trunkline::KnownSecrets;
use trunkline::wire::Raw;

use super::kept::{self, NewArguments};
use super::lock::{Key, Lock, Pin};
use super::new_app::without_new_app;
use super::previous::Previous;
use super::{Kind, Verdict, canonical, normal};
use crate::scan::{Finding, Inspection, Neighbours, Severity};

#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) key: Key,
    /// The key as the server wrote it, if that holds a secret.
    written_key: Option<Key>,
    pub(crate) definition: Raw,
    /// What its pin leaves out.
    secrets: Arc<KnownSecrets>,
    text: OnceLock<Arc<str>>,
    digest: OnceLock<String>,
    without_secrets: OnceLock<Raw>,
    inspection: OnceLock<Inspection>,
    /// If it stands in for a changed definition, what that has and this one leaves out.
    new_arguments: OnceLock<NewArguments>,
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
            digest: OnceLock::new(),
            without_secrets: OnceLock::new(),
            inspection: OnceLock::new(),
            new_arguments: OnceLock::new(),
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

    /// The definition, byte for byte unless it holds a secret.
    pub(super) fn without_secrets(&self) -> &Raw {
        self.without_secrets.get_or_init(|| match self.text_with_secrets() {
            Some(_) => Raw::parse(self.text()).unwrap_or_else(|_| Raw::from(&**self.text())),
            None => self.definition.clone(),
        })
    }

    /// The pin of this very definition.
    pub(super) fn own_pin<'a>(&self, lock: &'a Lock, server: &str) -> Option<&'a Pin> {
        let mut pins = self.keys().filter_map(|key| lock.pin(server, key));
        pins.find(|pin| pin.text == *self.text() || self.is(&normal::digest(self.key.0, &pin.text)))
    }

    pub(super) fn previous_version<'a>(
        &self,
        lock: &'a Lock,
        server: &str,
    ) -> Option<&'a Previous> {
        let mut all = lock.previous.get(server)?.iter();
        all.find(|it| self.keys().any(|key| *key == it.key) && self.is(&it.digest))
    }

    /// A pin that version 0.1.0 wrote has the secrets in it.
    fn is(&self, digest: &str) -> bool {
        self.digest() == digest
            || self.text_with_secrets().is_some_and(|it| normal::digest(self.key.0, &it) == digest)
    }

    /// `None` if it holds none.
    fn text_with_secrets(&self) -> Option<String> {
        Some(canonical::text(&self.definition)).filter(|text| **text != **self.text())
    }

    /// This with the text of `pin` put back, as far as the mode `keep` does that.
    pub(super) fn restored(&self, pin: &Pin) -> Option<Arc<Self>> {
        let (kind, name) = self.written_key.as_ref().unwrap_or(&self.key);
        let pinned = Raw::parse(&pin.text).ok()?;
        let offered = without_new_app(&self.definition, &pinned);
        let offered = offered.as_ref().unwrap_or(&self.definition);
        let (definition, new_arguments) = kept::restore(*kind, offered, &pinned);
        let restored = Self::new(*kind, name, definition, self.secrets.clone());
        new_arguments.map(|new| restored.new_arguments.get_or_init(|| new));
        Some(restored)
    }

    /// Whether it differs from its pin only by having gained the metadata of MCP Apps.
    pub(super) fn only_adds_app(&self, lock: &Lock, server: &str) -> bool {
        let (kind, name) = self.written_key.as_ref().unwrap_or(&self.key);
        let pin = self.keys().find_map(|key| Raw::parse(&lock.pin(server, key)?.text).ok());
        let rest = pin.and_then(|pin| without_new_app(&self.definition, &pin));
        let rest = rest.map(|rest| Self::new(*kind, name, rest, self.secrets.clone()));
        rest.is_some_and(|rest| rest.own_pin(lock, server).is_some())
    }

    /// Whether a call uses an argument that its server has added since the pin.
    pub(crate) fn has_new_argument(&self, arguments: Option<&Raw>) -> bool {
        self.new_arguments.get().zip(arguments).is_some_and(|(new, it)| new.are_in(it))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.key).chain(&self.written_key)
    }

    pub(super) fn digest(&self) -> &str {
        self.digest.get_or_init(|| normal::digest(self.key.0, self.text()))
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
