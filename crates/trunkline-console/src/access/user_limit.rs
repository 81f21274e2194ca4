//! A limit on what each user may hold, whatever the others do.

use trunkline::endpoint::Principal;
use trunkline::{Share, Shares};

pub(crate) struct UserLimit {
    held: Shares,
    max: usize,
}

impl UserLimit {
    pub(crate) fn new(max: usize) -> Self {
        Self { held: Shares::new(usize::MAX), max }
    }

    /// `None` if they have the most that they may. The local user has no limit.
    pub(crate) fn take(&self, principal: &Principal) -> Option<Share> {
        let share = self.held.take_anyway(principal, 1);
        (self.held.held_by(principal) <= self.max).then_some(share)
    }
}
