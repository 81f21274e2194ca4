//! Getting one request to an instance that takes it, without ever running a call twice.

use std::time::Duration;

use tokio::time::Instant;
use trunkline::{Error, Outcome, Result};

use super::{Aim, Upstream, Way};

/// How many calls in a row must fail at an instance before it is ejected.
const FAILURES_IN_A_ROW: u32 = 3;
/// How long it then stays out. Its probes may well pass while its calls don't.
const TIME_OUT: Duration = Duration::from_secs(10);
/// A call that is given up so late counts as a failure: many clients' timeouts end before ours.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// Whether a request that may have reached one instance can go to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Never,
    /// It only reads.
    Once,
}

/// One call at one instance. Dropping it enters the call's end in that instance's tally.
struct Turn<'a> {
    server: &'a Upstream,
    instance: usize,
    since: Instant,
    /// `None` until the instance has answered or failed.
    has_failed: Option<bool>,
}

impl Upstream {
    /// Makes a request of one instance after another, until one takes it.
    pub(super) async fn reach<T, F: Future<Output = Result<T>>>(
        &self,
        aim: Aim<'_>,
        mut repeat: Repeat,
        mut attempt: impl FnMut(Way) -> F,
    ) -> Result<T> {
        let (mut tried, mut unsent, mut lost) = (Vec::new(), None, None);
        while let Some(way) = self.choose(aim, &tried) {
            let instance = way.instance;
            let turn = aim.is_a_call().then(|| Turn::begin(self, instance));
            let result = attempt(way).await;
            if let Some(mut turn) = turn {
                turn.has_failed = Some(result.as_ref().is_err_and(is_unanswered));
            }
            let Err(error) = result else { return result };
            tried.push(instance);
            if was_not_run(&error) {
                self.eject(instance, Duration::ZERO, &error);
                unsent = Some(error);
                continue;
            }
            if error.code().is_none() && matches!(error.outcome(), Outcome::Http | Outcome::Auth) {
                self.doubt(instance);
            }
            if !is_unanswered(&error) || repeat == Repeat::Never {
                return Err(self.for_callers(&error));
            }
            (repeat, lost) = (Repeat::Never, Some(error));
        }
        Err(match (lost.or(unsent), aim) {
            (Some(error), _) => self.for_callers(&error),
            (None, Aim::Parked(_)) => self.lost_parked_call(),
            (None, _) => self.down(),
        })
    }

    /// [`Upstream::reach`] for a caller who would rather wait out a restart than fail.
    pub(super) async fn reach_patiently<T, F: Future<Output = Result<T>>>(
        &self,
        aim: Aim<'_>,
        repeat: Repeat,
        mut attempt: impl FnMut(Way) -> F,
    ) -> Result<T> {
        self.settled().await;
        let mut first_refused = None;
        loop {
            let result = self.reach(aim, repeat, &mut attempt).await;
            let may_wait = result.as_ref().is_err_and(was_not_run)
                && self.is_at_an_address()
                && !matches!(aim, Aim::Parked(_));
            if !may_wait || !self.recovers(*first_refused.get_or_insert_with(Instant::now)).await {
                return result;
            }
        }
    }

    fn choose(&self, aim: Aim<'_>, tried: &[usize]) -> Option<Way> {
        let health = self.health.borrow();
        self.balancer.lock().choose(&health.instances, aim, tried)
    }
}

/// Whether the server said that it is stopping or overloaded, and ran nothing. A bare 503 may be a
/// proxy's, after the request went through.
pub(super) fn is_turned_away(error: &Error) -> bool {
    error.outcome() == Outcome::Transport && error.http_status() == Some(503)
}

/// With a code and another status, `transport` is the server's own answer about a hop further on.
fn was_not_run(error: &Error) -> bool {
    is_turned_away(error) || (error.outcome() == Outcome::Transport && error.code().is_none())
}

/// Whether it is certain that nothing ran: the server wasn't reached, wouldn't take the gateway's
/// credential, or has no room for another session.
pub(super) fn was_refused(error: &Error) -> bool {
    was_not_run(error)
        || (error.code().is_none() && matches!(error.outcome(), Outcome::Auth | Outcome::Denied))
}

fn is_unanswered(error: &Error) -> bool {
    error.code().is_none() && matches!(error.outcome(), Outcome::OutcomeUnknown | Outcome::Http)
}

impl<'a> Turn<'a> {
    fn begin(server: &'a Upstream, instance: usize) -> Self {
        Self { server, instance, since: Instant::now(), has_failed: None }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let has_failed =
            self.has_failed.or_else(|| (self.since.elapsed() >= LONG_WAIT).then_some(true));
        let mut balancer = self.server.balancer.lock();
        let Some(tally) = balancer.tallies.get_mut(self.instance) else { return };
        tally.calls -= 1;
        let Some(has_failed) = has_failed else { return };
        let failures = if has_failed { tally.failures.saturating_add(1) } else { 0 };
        tally.failures = failures;
        drop(balancer);
        if failures >= FAILURES_IN_A_ROW {
            let (name, outcome) = (self.server.name(), Outcome::OutcomeUnknown);
            let reason = format!("server {name:?} left {failures} calls in a row unanswered");
            self.server.eject(self.instance, TIME_OUT, &Error::new(outcome, reason));
        }
    }
}
