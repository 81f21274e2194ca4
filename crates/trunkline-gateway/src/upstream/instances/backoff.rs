//! Exponential backoff between attempts to connect or to subscribe.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(30);

/// Delays that double, and start over after an attempt that lasted.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn after(&mut self, uptime: Duration) -> Duration {
        self.failures = if uptime >= MAX_DELAY { 1 } else { self.failures.saturating_add(1) };
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(self.failures - 1));
        // Up to a quarter less, so that gateways which lost a server together don't return together.
        let jitter = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX) / 4.0;
        delay.min(MAX_DELAY).mul_f64(1.0 - jitter)
    }
}
