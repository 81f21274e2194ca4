//! A server that is still starting is listed as it was when it last ran.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trunkline::endpoint::Principal;
use trunkline::model::List;

use super::{Inventory, Upstream, redaction};
use crate::trust::{Claim, LastRun};

/// How long after the gateway's start a list waits for a server. Claude Code and Codex give up on
/// the whole list after 30 seconds, and Codex never asks again.
const START_WAIT: Duration = Duration::from_secs(25);
/// For one that needed longer than that last time, and so probably hangs.
const SHORT_START_WAIT: Duration = Duration::from_secs(5);

/// What stands in for a server until it has started or failed.
pub(super) struct Remembered {
    /// With whether it is the gateway's own copy alone.
    lists: [Option<(Arc<Inventory>, bool)>; List::ALL.len()],
    instructions: Option<Arc<Claim>>,
    was_too_slow: bool,
}

impl Upstream {
    /// The list that `principal` is shown. It waits for nothing, and no call may go by it alone.
    pub(crate) fn listed(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        self.remembered_list(list, principal).or_else(|| self.inventory(list, principal))
    }

    pub(crate) fn remembered_list(
        &self,
        list: List,
        principal: &Principal,
    ) -> Option<Arc<Inventory>> {
        let remembered = self.remembered.load();
        let (inventory, is_private) = remembered.as_ref()?.lists[list as usize].as_ref()?;
        (!is_private || principal.name() == Principal::local().name()).then(|| inventory.clone())
    }

    pub(super) fn remembered_instructions(&self) -> Option<Arc<Claim>> {
        self.remembered.load().as_ref()?.instructions.clone()
    }

    /// Until when a list that would lack this server should wait for it.
    pub(crate) fn awaited_until(&self, list: List, principal: &Principal) -> Option<Instant> {
        let was_too_slow = self.remembered.load().as_ref().is_some_and(|it| it.was_too_slow);
        let wait = if was_too_slow { SHORT_START_WAIT } else { START_WAIT };
        let is_missing = self.is_starting() && self.remembered_list(list, principal).is_none();
        is_missing.then(|| self.shared.started + wait)
    }

    /// Whether it missed a list that waited for it. `None` while that is open.
    pub(crate) fn was_too_slow(&self) -> Option<bool> {
        let deadline = self.started + START_WAIT;
        match self.start_ended.get() {
            Some(ended) => Some(*ended > deadline),
            None => (Instant::now() >= deadline).then_some(true),
        }
    }

    pub(super) fn recall_last_run(&self) {
        let Some(keeper) = &self.shared.keeper else { return };
        let last_run = LastRun::read(self.shared.state.dir(), &keeper.pins, &self.config);
        let list = |list| {
            let stored = last_run.list(list).filter(|_| self.shared.lists_from_pins)?;
            let inventory = Inventory::new(list, stored.items.clone(), None, self);
            Some((Arc::new(inventory), stored.is_private))
        };
        let instructions = last_run.instructions().filter(|_| self.shared.lists_from_pins);
        let claim = |text| Claim::instructions(text, redaction::unpinned(&self.config));
        self.remembered.store(Some(Arc::new(Remembered {
            lists: List::ALL.map(list),
            instructions: instructions.cloned().map(claim),
            was_too_slow: last_run.was_too_slow(),
        })));
        *self.last_run.lock() = Some(last_run);
    }

    /// For when it is no longer starting. A server that came up announces its lists itself.
    pub(super) fn end_start(&self) {
        if !self.is_stopping() {
            self.start_ended.get_or_init(Instant::now);
        }
        let Some(remembered) = self.remembered.swap(None).filter(|_| !self.is_ready()) else {
            return;
        };
        for (list, known) in List::ALL.into_iter().zip(&remembered.lists) {
            if known.as_ref().is_some_and(|(inventory, _)| !inventory.entries.is_empty()) {
                self.announce(list.change());
            }
        }
    }
}
