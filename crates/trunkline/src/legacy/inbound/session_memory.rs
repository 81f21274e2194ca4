//! Bounds what legacy clients' sessions keep between requests: their subscriptions and roots.

use crate::endpoint::Principal;
use crate::{Error, Outcome, Result, Share, Shares};

const LIMIT: usize = 64 << 20;

/// Shared by all the sessions of one frontend.
#[derive(Debug, Clone)]
pub(crate) struct SessionMemory(Shares);

impl Default for SessionMemory {
    fn default() -> Self {
        Self(Shares::new(LIMIT))
    }
}

impl SessionMemory {
    pub(super) fn take(&self, principal: &Principal, bytes: usize) -> Result<Share> {
        self.0.take(principal, bytes).map_err(|_| {
            let message = format!(
                "Your sessions' subscriptions and roots would pass your share of the limit of {} \
                 MiB. Unsubscribe from some resources, or end a session.",
                LIMIT >> 20
            );
            Error::new(Outcome::Denied, message)
        })
    }

    #[cfg(feature = "http")]
    pub(super) fn is_scarce(&self) -> bool {
        self.0.total() > LIMIT / 2
    }
}
