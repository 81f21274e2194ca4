//! A server that is still starting is listed as it was when it last ran.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trunkline::endpoint::Principal;
use trunkline::model::List;

use super::{Inventory, Lists};
use crate::trust::Definition;

/// How long after the gateway's start a list waits for a server. Claude Code and Codex give up on
/// the whole list after 30 seconds, and Codex never asks again.
const STARTUP_WAIT: Duration = Duration::from_secs(25);
/// For one that needed longer than that last time, and so probably hangs.
const SHORT_STARTUP_WAIT: Duration = Duration::from_secs(5);

/// The lists of a server's last run, served until it has started or failed.
pub(crate) struct StartupLists {
    /// Each with whether it is private to the gateway itself.
    pub(crate) lists: [Option<(Arc<Inventory>, bool)>; List::ALL.len()],
    pub(crate) instructions: Option<Arc<Definition>>,
    pub(crate) was_too_slow: bool,
}

impl Lists {
    /// The list that `principal` is shown. It doesn't wait. A call also needs [`Lists::can_route`].
    pub(crate) fn listed(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        self.startup_list(list, principal).or_else(|| self.cached(list, principal))
    }

    pub(crate) fn startup_list(&self, list: List, principal: &Principal) -> Option<Arc<Inventory>> {
        let startup = self.startup.load();
        let (inventory, is_private) = startup.as_ref()?.lists[list as usize].as_ref()?;
        (!is_private || principal.name() == Principal::local().name()).then(|| inventory.clone())
    }

    /// Until when a list that would lack this server should wait for it.
    pub(crate) fn startup_deadline(&self, list: List, principal: &Principal) -> Option<Instant> {
        let was_too_slow = self.startup.load().as_ref().is_some_and(|it| it.was_too_slow);
        let wait = if was_too_slow { SHORT_STARTUP_WAIT } else { STARTUP_WAIT };
        let is_missing =
            self.instances.is_starting() && self.startup_list(list, principal).is_none();
        is_missing.then(|| self.instances.settings.started + wait)
    }

    /// Whether it took longer to start than a list waits. `None` until that is known.
    pub(crate) fn was_too_slow(&self) -> Option<bool> {
        let deadline = self.started + STARTUP_WAIT;
        match self.startup_ended.get() {
            Some(ended) => Some(*ended > deadline),
            None => (Instant::now() >= deadline).then_some(true),
        }
    }

    /// Drops the last run's lists, and announces that if the server failed to start.
    pub(in crate::upstream) fn end_startup(&self) {
        if !self.instances.shutdown.is_cancelled() {
            self.startup_ended.get_or_init(Instant::now);
        }
        let Some(startup) = self.startup.swap(None).filter(|_| !self.instances.is_ready()) else {
            return;
        };
        for (list, known) in List::ALL.into_iter().zip(&startup.lists) {
            if known.as_ref().is_some_and(|(inventory, _)| !inventory.entries.is_empty()) {
                self.announce(list.change());
            }
        }
    }
}
