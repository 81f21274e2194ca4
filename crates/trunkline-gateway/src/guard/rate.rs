//! The rate limit for each principal.

use std::sync::atomic::{AtomicUsize, Ordering};

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use trunkline::endpoint::Principal;
use trunkline::wire::Request;
use trunkline::{Error, Outcome, Result};

use crate::config::Rate;

/// Requests between two sweeps for idle principals.
const SWEEP_INTERVAL: usize = 65_536;

pub(super) struct RateLimit {
    limit: Option<(Rate, DefaultKeyedRateLimiter<String>)>,
    requests: AtomicUsize,
}

/// A request that is within its principal's rate.
pub(super) struct Admitted(Request);

impl Admitted {
    pub(super) fn into_request(self) -> Request {
        self.0
    }
}

impl RateLimit {
    pub(super) fn new(rate: Option<Rate>) -> Self {
        let limit = rate.map(|rate| (rate, RateLimiter::keyed(quota(rate))));
        Self { limit, requests: AtomicUsize::new(0) }
    }

    pub(super) fn check(&self, request: Request, principal: &Principal) -> Result<Admitted> {
        let Some((rate, limiter)) = &self.limit else { return Ok(Admitted(request)) };
        if self.requests.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEP_INTERVAL) {
            limiter.retain_recent();
        }
        let Err(refusal) = limiter.check_key(&principal.name().to_owned()) else {
            return Ok(Admitted(request));
        };
        let wait = refusal.wait_time_from(limiter.clock().now()).as_secs() + 1;
        let message =
            format!("Too many requests: the limit (rate) is {rate}. Try again in {wait} s.");
        Err(Error::new(Outcome::Denied, message))
    }
}

fn quota(rate: Rate) -> Quota {
    match rate {
        Rate::PerSecond(count) => Quota::per_second(count),
        Rate::PerMinute(count) => Quota::per_minute(count),
        Rate::PerHour(count) => Quota::per_hour(count),
    }
}
