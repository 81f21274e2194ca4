//! Limits the rows that callers add and that only time removes: used nonces and sign-ins.
//!
//! Those rows name no owner, so each process counts the ones that it added.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use trunkline::endpoint::Principal;
use trunkline::{Result, Share, Shares};

use super::refusal;

const MAX_NONCES: usize = 20_000;
const MAX_SESSION_BYTES: usize = 32 << 20;

pub(super) struct Quotas {
    pub(super) nonces: Quota,
    pub(super) session_bytes: Quota,
}

pub(super) struct Quota {
    shares: Shares,
    /// What was taken, when and for how long, the oldest first.
    taken: Mutex<VecDeque<(Instant, Duration, Share)>>,
    /// What it limits, for a refusal.
    limit: String,
}

impl Quotas {
    pub(super) fn new() -> Self {
        let sessions = format!("{} MiB of recent sign-ins", MAX_SESSION_BYTES >> 20);
        Self {
            nonces: Quota::new(MAX_NONCES, format!("{MAX_NONCES} recent confirmations")),
            session_bytes: Quota::new(MAX_SESSION_BYTES, sessions),
        }
    }
}

impl Quota {
    fn new(amount: usize, limit: String) -> Self {
        Self { shares: Shares::new(amount), taken: Mutex::default(), limit }
    }

    /// Counts `amount` against a caller until `lifetime` has passed.
    pub(super) fn take(&self, caller: &Principal, amount: usize, lifetime: Duration) -> Result<()> {
        let mut taken = self.taken.lock();
        while taken.front().is_some_and(|(at, lifetime, _)| at.elapsed() >= *lifetime) {
            taken.pop_front();
        }
        let share = self.shares.take(caller, amount).map_err(|_| {
            let message = format!("you have used your share of the limit of {}", self.limit);
            refusal(message, "try again when the oldest have expired")
        })?;
        taken.push_back((Instant::now(), lifetime, share));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_caller_is_refused_alone_and_until_the_rows_expire() {
        let (quota, minute) = (Quotas::new().nonces, Duration::from_secs(60));
        let [ann, bob] = ["ann", "bob"].map(|name| Principal::new(name, []));
        let taken = (0..MAX_NONCES).take_while(|_| quota.take(&ann, 1, minute).is_ok()).count();
        assert_eq!(taken, 17_500);
        assert!(quota.take(&ann, 1, minute).unwrap_err().message().contains("limit of 20000"));
        quota.take(&bob, 1, minute).unwrap();
        tokio::time::advance(minute).await;
        quota.take(&ann, 1, minute).unwrap();
        assert_eq!(quota.taken.lock().len(), 1);
    }
}
