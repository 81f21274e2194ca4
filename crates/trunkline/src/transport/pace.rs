//! Keeps a server that writes without pause to a share of the serving thread.
//!
//! The time that its readers spend is measured, whatever they spend it on. Past the share they
//! pause, and the pipe or socket holds the server back. Answers to calls are free.

use std::future::poll_fn;
use std::mem::{replace, take};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use antidote::Mutex;
use tokio::task::{coop, yield_now};
use tokio::time::{Instant, sleep_until};

/// A server's readers are busy for one part in this many.
const SHARE: u32 = 16;
/// How far they may run ahead of that share: 50 ms of work.
const BURST: Duration = Duration::from_millis(800);
/// How long a reader works before other tasks have a turn.
const SLICE: Duration = Duration::from_millis(1);
/// Reading one message takes less, so a step that goes on counts even if it ends in an answer.
const MAX_STEP: Duration = Duration::from_millis(100);
/// A poll that seems longer was probably interrupted.
const MAX_POLL: Duration = Duration::from_millis(40);
/// A poll that is shorter, and brings no message, found nothing to read.
const IDLE_POLL: Duration = Duration::from_micros(5);

/// What all of one server's readers have spent, as the time at which it will be paid for.
#[derive(Debug)]
pub(crate) struct ReadBudget(Mutex<Instant>);

/// Paces the reader of one stream.
pub(crate) struct Pace<'a> {
    budget: &'a ReadBudget,
    /// Spent on the latest step, which may yet turn out to be free.
    step: Duration,
    owed: Duration,
    since_yield: Duration,
}

impl Default for ReadBudget {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl ReadBudget {
    pub(crate) fn pace(&self) -> Pace<'_> {
        let (step, owed, since_yield) = Default::default();
        Pace { budget: self, step, owed, since_yield }
    }

    /// Whether a reader may be pausing.
    pub(super) fn is_in_debt(&self) -> bool {
        *self.0.lock() > Instant::now()
    }

    /// Returns when the reader may go on.
    fn charge(&self, busy: Duration) -> Option<Instant> {
        let (now, mut paid_at) = (Instant::now(), self.0.lock());
        *paid_at = now.max(*paid_at) + busy * SHARE;
        (*paid_at > now + BURST).then(|| *paid_at - BURST)
    }
}

impl Pace<'_> {
    /// Runs a step: reading a message, or acting on it.
    pub(crate) async fn run<T>(&mut self, mut step: Pin<&mut impl Future<Output = T>>) -> T {
        self.owed += take(&mut self.step);
        // For a paused clock, on which no step takes any time.
        coop::consume_budget().await;
        loop {
            if self.owed.max(self.since_yield) >= SLICE {
                Box::pin(self.rest()).await;
            }
            let started = Instant::now();
            let polled = poll_fn(|cx| Poll::Ready(step.as_mut().poll(cx))).await;
            let busy = started.elapsed().min(MAX_POLL);
            if polled.is_ready() || busy > IDLE_POLL {
                self.step += busy;
            }
            if let Poll::Ready(output) = polled {
                self.since_yield += busy;
                return output;
            }
            if self.step >= MAX_STEP {
                self.owed += take(&mut self.step);
            }
            self.since_yield = Duration::ZERO;
            until_woken().await;
        }
    }

    /// The last step brought the answer to a call, so it costs nothing.
    pub(crate) fn answered(&mut self) {
        self.step = Duration::ZERO;
    }

    async fn rest(&mut self) {
        self.since_yield = Duration::ZERO;
        let owed = Some(take(&mut self.owed)).filter(|owed| !owed.is_zero());
        match owed.and_then(|owed| self.budget.charge(owed)) {
            Some(resume_at) => sleep_until(resume_at).await,
            None => yield_now().await,
        }
    }
}

/// Passes on a `Pending` whose future has already registered the waker.
fn until_woken() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |_| if replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::time::advance;

    use super::*;

    /// The paused time that each of some readers takes for 1,000 steps of a millisecond.
    async fn time_taken(readers: usize, are_answers: bool) -> Duration {
        let (budget, started) = (ReadBudget::default(), Instant::now());
        let read = async |_| {
            let mut pace = budget.pace();
            for _ in 0..1000 {
                pace.run(pin!(async { advance(SLICE).now_or_never() })).await;
                if are_answers {
                    pace.answered();
                }
            }
        };
        futures_util::future::join_all((0..readers).map(read)).await;
        started.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_servers_readers_get_one_share_together_and_answers_are_free() {
        assert_eq!(time_taken(1, false).await.as_secs(), 15);
        assert_eq!(time_taken(4, false).await.as_secs(), 63);
        assert_eq!(time_taken(1, true).await.as_secs(), 1);
    }
}
