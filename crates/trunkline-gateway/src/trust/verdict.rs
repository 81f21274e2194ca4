//! Whether an item is served, given the pins at one moment.

use std::sync::OnceLock;

use super::claim::high_rules;
use super::lock::Lock;
use super::{Claim, Status};
use crate::config::TrustMode;
use crate::scan::Neighbours;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) status: Status,
    pub(crate) is_withheld: bool,
    /// Whether some form of it is pinned.
    pub(crate) has_pin: bool,
}

pub(crate) struct Snapshot {
    /// Counts the changes of the pins.
    pub(crate) generation: u64,
    pub(super) lock: Lock,
    mode: TrustMode,
    neighbours: OnceLock<Neighbours>,
}

impl Snapshot {
    pub(super) fn new(generation: u64, lock: Lock, mode: TrustMode) -> Self {
        Self { generation, lock, mode, neighbours: OnceLock::new() }
    }

    /// It is worked out once, and from then on looked up.
    pub(crate) fn verdict(&self, server: &str, claim: &Claim) -> Verdict {
        let known = claim.verdict.lock().filter(|(generation, _)| *generation == self.generation);
        known.map(|(_, verdict)| verdict).unwrap_or_else(|| {
            let verdict = self.judge(server, claim);
            *claim.verdict.lock() = Some((self.generation, verdict));
            verdict
        })
    }

    /// The pinned tools, not those on offer: a server that is down is still defended, and a tool
    /// that is withheld can't get another server's flagged.
    pub(super) fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| Neighbours::new(self.lock.tools()))
    }

    fn judge(&self, server: &str, claim: &Claim) -> Verdict {
        let same = claim.own_pin(&self.lock, server);
        let pin = same.or_else(|| self.lock.pin(server, &claim.key));
        let is_flagged = || {
            let rules = high_rules(&claim.findings(server, self.neighbours()));
            rules.iter().any(|rule| same.is_none_or(|pin| !pin.accepted.contains(rule)))
        };
        let follows = self.mode == TrustMode::Follow;
        let status = match (pin, same) {
            (Some(_), None) if !follows => Status::Changed,
            _ if is_flagged() => Status::Flagged,
            (_, Some(_)) => Status::Pinned,
            (Some(_), None) => Status::Changed,
            (None, None) => Status::New,
        };
        let is_withheld = status == Status::Flagged || (status != Status::Pinned && !follows);
        Verdict { status, is_withheld, has_pin: pin.is_some() }
    }
}
