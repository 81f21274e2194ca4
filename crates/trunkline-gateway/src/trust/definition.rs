//! One tool, prompt, template or instructions text as a server sent it. Its hashes, findings and verdict
//! are computed once and cached. Its canonical text isn't, since the pin has that.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use trunkline::KnownSecrets;
use trunkline::model::AppMeta;
use trunkline::wire::Raw;
use trunkline_scan::{Finding, Inspection, Severity, ToolIndex};

use super::canonical::{self, TextHash};
use super::keep_mode::{self, NewArguments};
use super::lock_file::{ItemKey, LockFile, Pin};
use super::previous_versions::PreviousVersion;
use super::{ItemKind, Verdict, unordered};

#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) key: ItemKey,
    /// The key as the server wrote it, if that holds a secret.
    written_key: Option<Box<ItemKey>>,
    pub(crate) raw: Raw,
    /// Redacted from its pin.
    secrets: Arc<KnownSecrets>,
    summary: OnceLock<TextSummary>,
    digest: OnceLock<String>,
    digest_with_secrets: OnceLock<String>,
    difference: Mutex<Option<Arc<Difference>>>,
    without_secrets: OnceLock<Raw>,
    inspection: OnceLock<Inspection>,
    /// If it is served in place of a changed definition, the arguments that only that one has.
    new_arguments: OnceLock<Box<NewArguments>>,
    /// The last verdict, and the generation of the pins that it holds for.
    pub(crate) verdict: Mutex<Option<(u64, Verdict)>>,
    pub(crate) follow_progress: Mutex<FollowProgress>,
}

/// What is remembered of the canonical text.
#[derive(Debug)]
pub(crate) struct TextSummary {
    pub(crate) hash: TextHash,
    pub(crate) length: usize,
    has_secrets: bool,
}

/// What has been worked out about a definition and one pin that it doesn't match.
#[derive(Debug, Default)]
struct Difference {
    pin: TextHash,
    restored: OnceLock<Option<Arc<Definition>>>,
    only_adds_app: OnceLock<bool>,
}

/// How far the mode `follow` has got with a definition.
#[derive(Debug, Clone, Copy)]
pub(crate) enum FollowProgress {
    NotYet,
    Audited,
    /// It is never written again. Two gateways that are told different things would otherwise
    /// overwrite each other's pins without end.
    Written,
}

impl Definition {
    pub(crate) fn new(
        kind: ItemKind,
        name: &str,
        raw: Raw,
        secrets: Arc<KnownSecrets>,
    ) -> Arc<Self> {
        let shown = secrets.hide(name).into_owned();
        Arc::new(Self {
            written_key: (shown != name).then(|| Box::new((kind, name.to_owned()))),
            key: (kind, shown),
            raw,
            secrets,
            summary: OnceLock::new(),
            digest: OnceLock::new(),
            digest_with_secrets: OnceLock::new(),
            difference: Mutex::new(None),
            without_secrets: OnceLock::new(),
            inspection: OnceLock::new(),
            new_arguments: OnceLock::new(),
            verdict: Mutex::new(None),
            follow_progress: Mutex::new(FollowProgress::NotYet),
        })
    }

    pub(crate) fn instructions(text: Raw, secrets: Arc<KnownSecrets>) -> Arc<Self> {
        Self::new(ItemKind::Instructions, super::lock_file::INSTRUCTIONS, text, secrets)
    }

    /// Its canonical text, as a pin would hold it.
    pub(crate) fn text(&self) -> String {
        canonical::text_without(&self.raw, &self.secrets).0
    }

    pub(crate) fn summary(&self) -> &TextSummary {
        self.summary.get_or_init(|| {
            let (text, has_secrets) = canonical::text_without(&self.raw, &self.secrets);
            TextSummary { hash: canonical::hash(&text), length: text.len(), has_secrets }
        })
    }

    /// A pin that no person has approved, so no finding is accepted.
    pub(crate) fn unreviewed_pin(&self) -> Pin {
        Pin::new(self.text().into(), Vec::new(), false)
    }

    /// Does the passes over its text that any later verdict may need.
    pub(crate) fn prepare(&self) {
        self.summary();
        self.inspection();
    }

    /// The definition, byte for byte unless it holds a secret.
    pub(crate) fn without_secrets(&self) -> &Raw {
        self.without_secrets.get_or_init(|| match self.summary().has_secrets {
            true => Raw::parse(&self.text()).unwrap_or_else(|_| self.text().into()),
            false => self.raw.clone(),
        })
    }

    /// Its pin, if that has the very same text.
    pub(crate) fn exact_pin<'a>(&self, lock: &'a LockFile, server: &str) -> Option<&'a Pin> {
        lock.pin(server, &self.key).filter(|pin| pin.hash == self.summary().hash)
    }

    /// The pin that matches it, whatever the order of its unordered lists.
    pub(crate) fn own_pin<'a>(&self, lock: &'a LockFile, server: &str) -> Option<&'a Pin> {
        let mut pins = self.keys().filter_map(|key| lock.pin(server, key));
        pins.find(|pin| pin.hash == self.summary().hash || self.has_digest(pin.digest(self.key.0)))
    }

    pub(crate) fn previous_version<'a>(
        &self,
        lock: &'a LockFile,
        server: &str,
    ) -> Option<&'a PreviousVersion> {
        let mut own = self.keys().flat_map(|key| lock.previous_of(server, key));
        own.find(|it| self.has_digest(&it.digest))
    }

    /// A pin that version 0.1.0 wrote has the secrets in it.
    fn has_digest(&self, digest: &str) -> bool {
        let with_secrets = || unordered::digest(self.key.0, &canonical::text(&self.raw));
        self.digest() == digest
            || (self.summary().has_secrets
                && self.digest_with_secrets.get_or_init(with_secrets) == digest)
    }

    /// This definition with the pinned text put back, for the mode `keep`.
    pub(super) fn restored(&self, lock: &LockFile, server: &str) -> Option<Arc<Self>> {
        let (pin, difference) = self.difference(lock, server)?;
        let restore = || {
            let pinned = Raw::parse(&pin.text).ok()?;
            let offered = without_new_app(&self.raw, &pinned);
            let offered = offered.as_ref().unwrap_or(&self.raw);
            let (definition, new_arguments) = keep_mode::restore(self.key.0, offered, &pinned);
            let restored = self.in_form(definition);
            new_arguments.map(|new| restored.new_arguments.get_or_init(|| new.into()));
            Some(restored)
        };
        difference.restored.get_or_init(restore).clone()
    }

    /// Whether it differs from its pin only by having gained the metadata of MCP Apps.
    pub(super) fn only_adds_app(&self, lock: &LockFile, server: &str) -> bool {
        let Some((pin, difference)) = self.difference(lock, server) else { return false };
        *difference.only_adds_app.get_or_init(|| {
            let rest = Raw::parse(&pin.text).ok().and_then(|pin| without_new_app(&self.raw, &pin));
            rest.is_some_and(|rest| self.in_form(rest).own_pin(lock, server).is_some())
        })
    }

    fn difference<'a>(
        &self,
        lock: &'a LockFile,
        server: &str,
    ) -> Option<(&'a Pin, Arc<Difference>)> {
        let pin = self.keys().find_map(|key| lock.pin(server, key))?;
        let mut known = self.difference.lock();
        known.take_if(|known| known.pin != pin.hash);
        let new = || Arc::new(Difference { pin: pin.hash, ..Difference::default() });
        Some((pin, known.get_or_insert_with(new).clone()))
    }

    fn in_form(&self, raw: Raw) -> Arc<Self> {
        let (kind, name) = self.written_key.as_deref().unwrap_or(&self.key);
        Self::new(*kind, name, raw, self.secrets.clone())
    }

    /// Whether a call uses an argument that its server has added since the pin.
    pub(crate) fn has_new_argument(&self, arguments: Option<&Raw>) -> bool {
        self.new_arguments.get().zip(arguments).is_some_and(|(new, it)| new.are_in(it))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &ItemKey> {
        std::iter::once(&self.key).chain(self.written_key.as_deref())
    }

    pub(crate) fn digest(&self) -> &str {
        self.digest.get_or_init(|| unordered::digest(self.key.0, &self.text()))
    }

    /// Whether it is flagged whatever the other servers offer.
    pub(crate) fn has_high_finding(&self) -> bool {
        self.inspection().findings().iter().any(|finding| finding.severity == Severity::High)
    }

    /// The most severe first.
    pub(crate) fn findings(&self, server: &str, tool_index: &ToolIndex) -> Vec<Finding> {
        let mut findings = self.inspection().findings().to_vec();
        let name = if self.key.0 == ItemKind::Instructions { "" } else { &self.key.1 };
        findings.extend(tool_index.shadowing(server, name, self.inspection()));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }

    fn inspection(&self) -> &Inspection {
        self.inspection.get_or_init(|| Inspection::of(&canonical::to_value(&self.raw)))
    }
}

/// The rules of the high findings, sorted.
pub(crate) fn high_rules(findings: &[Finding]) -> Vec<String> {
    let high = findings.iter().filter(|finding| finding.severity == Severity::High);
    let mut rules: Vec<_> = high.map(|finding| finding.rule.to_string()).collect();
    rules.sort();
    rules.dedup();
    rules
}

/// `offered` without the metadata of MCP Apps that `pinned` lacks. `None` if it has no such.
///
/// Servers add it for a client that declares the extension, so a pin made without that lacks it. The
/// tool goes on as pinned, and has no page until that is approved.
fn without_new_app(offered: &Raw, pinned: &Raw) -> Option<Raw> {
    let (mut tool, pinned_meta) = (offered.object()?, pinned.object()?.object("_meta"));
    let mut meta = tool.object("_meta")?;
    let is_new = |key: &&str| pinned_meta.as_ref().is_none_or(|it| it.get(key).is_none());
    let new_keys = AppMeta::PAGE_KEYS.into_iter().chain(["ui"]).filter(is_new);
    if new_keys.filter_map(|key| meta.remove(key)).count() == 0 {
        return None;
    }
    if meta.is_empty() && pinned_meta.is_none() {
        tool.remove("_meta");
    } else {
        tool.insert("_meta", meta);
    }
    Some(tool.into())
}
