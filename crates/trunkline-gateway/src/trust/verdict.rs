//! Whether an item is served, given the pins at one moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use trunkline_scan::{Finding, Severity, ToolIndex};

use super::definition::high_rules;
use super::lock_file::LockFile;
use super::{Definition, PinStatus};
use crate::config::TrustMode;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) status: PinStatus,
    pub(crate) is_withheld: bool,
    /// It has changed, and [`Snapshot::kept`] is served in its place.
    pub(crate) is_kept: bool,
    /// It is the version before its pin.
    pub(crate) is_previous: bool,
    /// Whether some form of it is pinned.
    pub(crate) has_pin: bool,
}

/// By server, the tools that the mode `follow` serves and has yet to write a pin for.
pub(super) type UnpinnedTools = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// Counts the changes of the pins.
    pub(crate) generation: u64,
    pub(crate) lock: LockFile,
    /// The [upgrades](LockFile::upgrade) that are over here, so that their old versions no longer pass.
    pub(crate) finished_upgrades: HashSet<String>,
    pub(crate) unpinned_tools: Arc<UnpinnedTools>,
    tool_index: Arc<ToolIndex>,
}

impl Verdict {
    pub(crate) fn awaits_approval(self) -> bool {
        self.is_withheld || self.is_kept
    }
}

impl Snapshot {
    /// The generation that follows. Sections that are unchanged stay shared, with what they cache.
    pub(super) fn next(&self, mut lock: LockFile) -> Self {
        for (server, pins) in &mut lock.servers {
            if let Some(known) = self.lock.servers.get(server).filter(|known| *known == pins) {
                *pins = known.clone();
            }
        }
        // Built here, so that no call has to wait for it.
        let tool_index = match lock.tools().eq(self.lock.tools()) {
            true => self.tool_index.clone(),
            false => index_tools(&lock, &self.unpinned_tools),
        };
        let finished_upgrades = self.finished_upgrades.clone();
        let (generation, unpinned_tools) = (self.generation + 1, self.unpinned_tools.clone());
        Self { generation, lock, finished_upgrades, unpinned_tools, tool_index }
    }

    /// The generation that follows, with the same pins.
    pub(super) fn with_unpinned(&self, tools: UnpinnedTools) -> Self {
        let (generation, tool_index) = (self.generation + 1, index_tools(&self.lock, &tools));
        Self { generation, tool_index, unpinned_tools: tools.into(), ..self.clone() }
    }

    /// Cached in the definition for each generation of the pins. Only a definition's first verdict,
    /// and the first after its own pin has changed, take time that grows with its length.
    pub(crate) fn verdict(
        &self,
        server: &str,
        mode: TrustMode,
        definition: &Definition,
    ) -> Verdict {
        let known =
            definition.verdict.lock().filter(|(generation, _)| *generation == self.generation);
        known.map(|(_, verdict)| verdict).unwrap_or_else(|| {
            let verdict = self.judge(server, mode, definition);
            *definition.verdict.lock() = Some((self.generation, verdict));
            verdict
        })
    }

    /// A changed item under its pinned text, if nothing else in it has changed but for new optional
    /// arguments, and the scanner finds nothing alarming in what is new.
    pub(crate) fn kept(&self, server: &str, definition: &Definition) -> Option<Arc<Definition>> {
        let kept = definition.restored(&self.lock, server)?;
        if self.judge(server, TrustMode::Locked, &kept).status != PinStatus::Pinned {
            return None;
        }
        let known = kept.findings(server, self.tool_index());
        let is_alarming = |it: &Finding| it.severity >= Severity::Medium && !known.contains(it);
        (!definition.findings(server, self.tool_index()).iter().any(is_alarming)).then_some(kept)
    }

    /// The tools that are pinned or about to be, not those on offer: a server that is down is still
    /// defended, and a tool that is withheld can't get another server's flagged.
    pub(crate) fn tool_index(&self) -> &ToolIndex {
        &self.tool_index
    }

    fn judge(&self, server: &str, mode: TrustMode, definition: &Definition) -> Verdict {
        let own = definition.own_pin(&self.lock, server).map(|pin| &pin.accepted);
        let previous = || {
            let previous = definition.previous_version(&self.lock, server)?;
            let is_over = self.finished_upgrades.contains(&self.lock.upgrade(server, previous));
            (!is_over).then_some(&previous.accepted)
        };
        let accepted = own.or_else(previous);
        let has_pin = accepted.is_some() || self.lock.pin(server, &definition.key).is_some();
        let is_flagged = || {
            let rules = high_rules(&definition.findings(server, self.tool_index()));
            rules.iter().any(|rule| accepted.is_none_or(|accepted| !accepted.contains(rule)))
        };
        let follows = mode == TrustMode::Follow;
        let status = match (has_pin, accepted) {
            (true, None) if !follows => PinStatus::Changed,
            _ if is_flagged() => PinStatus::Flagged,
            (_, Some(_)) => PinStatus::Pinned,
            (true, None) => PinStatus::Changed,
            (false, None) => PinStatus::New,
        };
        let is_kept = status == PinStatus::Changed
            && (mode == TrustMode::Keep
                || (!follows && definition.only_adds_app(&self.lock, server)))
            && self.kept(server, definition).is_some();
        let is_withheld =
            status == PinStatus::Flagged || (status != PinStatus::Pinned && !follows && !is_kept);
        let is_previous = own.is_none() && accepted.is_some();
        Verdict { status, is_withheld, is_kept, is_previous, has_pin }
    }
}

fn index_tools(lock: &LockFile, unpinned: &UnpinnedTools) -> Arc<ToolIndex> {
    let unpinned =
        unpinned.iter().flat_map(|(server, names)| names.iter().map(move |it| (&**server, &**it)));
    ToolIndex::new(lock.tools().chain(unpinned)).into()
}
