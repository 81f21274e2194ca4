//! Spaces out work that a server can cause at will.

use std::time::Duration;

use tokio::time::Instant;

/// A leaky bucket. Each piece of work is charged some time, and the debt falls as time passes.
#[derive(Default, Clone, Copy)]
pub(super) struct Pace {
    paid_at: Option<Instant>,
}

impl Pace {
    pub(super) fn charge(&mut self, cost: Duration) {
        let now = Instant::now();
        self.paid_at = Some(self.paid_at.map_or(now, |at| at.max(now)) + cost);
    }

    /// When the debt will be down to `allowance`. `None` if it is already.
    pub(super) fn blocked_until(&self, allowance: Duration) -> Option<Instant> {
        self.paid_at.filter(|at| *at > Instant::now() + allowance).map(|at| at - allowance)
    }
}
