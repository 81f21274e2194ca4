//! Limits the rows that callers add and that only time removes: used nonces and sign-ins.
//!
//! Those rows name no owner, so each process counts the ones that it added.

use std::collections::BTreeMap;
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
    start: Instant,
    /// What was taken, by how long after `start` it expires.
    taken: Mutex<BTreeMap<Duration, Vec<Share>>>,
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
        Self { shares: Shares::new(amount), start: Instant::now(), taken: Mutex::default(), limit }
    }

    /// Counts `amount` against a caller until `lifetime` has passed.
    pub(super) fn take(&self, caller: &Principal, amount: usize, lifetime: Duration) -> Result<()> {
        let (mut taken, now) = (self.taken.lock(), self.start.elapsed());
        while taken.first_key_value().is_some_and(|(expiry, _)| *expiry <= now) {
            taken.pop_first();
        }
        let share = self.shares.take(caller, amount).map_err(|_| {
            let message = format!("you have used your share of the limit of {}", self.limit);
            refusal(message, "try again when the oldest have expired")
        })?;
        taken.entry(now.saturating_add(lifetime)).or_default().push(share);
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

    #[tokio::test(start_paused = true)]
    async fn a_row_that_lasts_longer_keeps_no_later_one() {
        let (quota, minute) = (Quotas::new().nonces, Duration::from_secs(60));
        let ann = Principal::new("ann", []);
        quota.take(&ann, 1, Duration::MAX).unwrap();
        quota.take(&ann, 17_000, minute).unwrap();
        tokio::time::advance(minute).await;
        quota.take(&ann, 17_000, minute).unwrap();
    }
}
