//! Timeouts that let a process read what has arrived while it wasn't running.
//!
//! After SIGSTOP, a paused container or a long stall, every timer is overdue while the answers wait
//! unread in pipes and sockets. A timer that fires late knows that this has happened, and gives its
//! future a grace. One that fires on time gives none.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until};

/// A timer that is no later than this is on time.
const TOLERANCE: Duration = Duration::from_millis(10);
/// The grace is this many times the lateness, so a busy moment costs little.
const GRACE_FACTOR: u32 = 10;
/// A grace is at most as long as its timeout, within these bounds.
const GRACE_LIMITS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(5));
/// The cap on timeouts, so that adding one to an `Instant` can't overflow.
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The time ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Elapsed;

/// Like Tokio's `timeout`, with up to 5 seconds more if the process wasn't running at the deadline.
pub fn timeout<F: Future>(
    limit: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, Elapsed>> {
    timeout_at(Instant::now() + limit.min(MAX_TIMEOUT), future)
}

/// [`timeout`], with a deadline. One that has already passed gets no grace.
pub fn timeout_at<F: Future>(
    deadline: Instant,
    future: F,
) -> impl Future<Output = Result<F::Output, Elapsed>> {
    // A race that polls `future` first and stores it once: an `async` block would store it twice.
    // The timer is unconstrained, so that it fires even if `future` spends the task's budget.
    let finished = future.map(|output| Err::<(), _>(Some(output)));
    let expired = unconstrained(expire(deadline)).map(|()| Err::<(), _>(None));
    try_join(finished, expired).map(|first| first.err().flatten().ok_or(Elapsed))
}

async fn expire(deadline: Instant) {
    let started = Instant::now();
    let (mut deadline, mut tolerance) = (deadline.max(started), TOLERANCE);
    let max_grace = (deadline - started).clamp(GRACE_LIMITS.0, GRACE_LIMITS.1);
    loop {
        sleep_until(deadline).await;
        let lateness = deadline.elapsed();
        if lateness <= tolerance {
            return;
        }
        deadline += lateness + (lateness * GRACE_FACTOR).min(max_grace);
        // Each further grace takes a longer stop, so a thread that is always late still times out.
        tolerance *= GRACE_FACTOR;
    }
}
