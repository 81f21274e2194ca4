//! Failover: trying one instance after another, without ever running a call twice.

use std::time::Duration;

use tokio::time::Instant;
use trunkline::{Error, Outcome, Result};

use super::{Chosen, Instances, Placement};

/// A call that is cancelled this late counts as a failure: many clients time out before we do.
const ABANDONED_CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether a request that may have reached one instance can go to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    Never,
    /// For a request that only reads.
    Once,
}

/// One call at one instance. Dropping it updates that instance's load and failures.
struct CallInFlight<'a> {
    server: &'a Instances,
    instance: usize,
    since: Instant,
    /// `None` until the instance has answered or failed.
    has_failed: Option<bool>,
}

impl Instances {
    /// Makes a request of one instance after another, until one takes it.
    pub(in crate::upstream) async fn with_failover<T, F: Future<Output = Result<T>>>(
        &self,
        placement: Placement<'_>,
        mut retry: Retry,
        mut attempt: impl FnMut(Chosen) -> F,
    ) -> Result<T> {
        let (mut tried, mut unsent, mut lost) = (Vec::new(), None, None);
        while let Some(chosen) = self.choose(placement, &tried) {
            let instance = chosen.instance;
            let begin =
                || CallInFlight { server: self, instance, since: Instant::now(), has_failed: None };
            let call = placement.is_a_call().then(begin);
            let result = attempt(chosen).await;
            if let Some(mut call) = call {
                call.has_failed = Some(result.as_ref().is_err_and(is_unanswered));
            }
            let Err(error) = result else { return result };
            tried.push(instance);
            if was_not_run(&error) {
                if !is_too_large_for_now(&error) {
                    self.eject(instance, Duration::ZERO, &error);
                }
                unsent = Some(error);
                continue;
            }
            if error.code().is_none() && matches!(error.outcome(), Outcome::Http | Outcome::Auth) {
                self.request_probe(instance);
            }
            if !is_unanswered(&error) || retry == Retry::Never {
                return Err(self.for_callers(&error));
            }
            (retry, lost) = (Retry::Never, Some(error));
        }
        Err(match (lost.or(unsent), placement) {
            (Some(error), _) if is_too_large_for_now(&error) => self.no_memory_error(),
            (Some(error), _) => self.for_callers(&error),
            (None, Placement::Parked(_)) => self.lost_parked_call_error(),
            (None, _) => self.down_error(),
        })
    }

    /// [`Instances::with_failover`] that also waits briefly for a server that is restarting.
    pub(super) async fn with_failover_across_restart<T, F: Future<Output = Result<T>>>(
        &self,
        placement: Placement<'_>,
        retry: Retry,
        mut attempt: impl FnMut(Chosen) -> F,
    ) -> Result<T> {
        self.settled().await;
        let mut first_refused = None;
        loop {
            let result = self.with_failover(placement, retry, &mut attempt).await;
            let may_wait = result.as_ref().is_err_and(was_not_run)
                && self.config.is_http()
                && !matches!(placement, Placement::Parked(_));
            if !may_wait
                || !self.recovers_soon(*first_refused.get_or_insert_with(Instant::now)).await
            {
                return result;
            }
        }
    }

    /// Its outcome is not `transport`, so that the request doesn't wait for a restart.
    fn no_memory_error(&self) -> Error {
        let message = format!(
            "Server {:?} is at its limit on the bytes of requests (receive_memory), and didn't run \
             this one. Try again in a moment.",
            self.name()
        );
        Error::new(Outcome::Denied, message)
    }

    fn choose(&self, placement: Placement<'_>, tried: &[usize]) -> Option<Chosen> {
        let health = self.health.borrow();
        self.balancer.lock().choose(&health.instances, placement, tried)
    }
}

/// Whether the server said that it is stopping or overloaded, and ran nothing. A bare 503 may be a
/// proxy's, after the request went through.
pub(super) fn is_unavailable(error: &Error) -> bool {
    error.outcome() == Outcome::Transport && error.http_status() == Some(503)
}

/// With a code and another status, `transport` is the server's own answer about a hop further on.
fn was_not_run(error: &Error) -> bool {
    is_unavailable(error) || (error.outcome() == Outcome::Transport && error.code().is_none())
}

/// Whether it is certain that nothing ran: the server wasn't reached, wouldn't take the gateway's
/// credential, or has no room for another session.
pub(super) fn was_refused(error: &Error) -> bool {
    was_not_run(error)
        || (error.code().is_none() && matches!(error.outcome(), Outcome::Auth | Outcome::Denied))
}

/// Whether the server has no memory for a request of this size. It still takes the small ones.
fn is_too_large_for_now(error: &Error) -> bool {
    is_unavailable(error) && error.message().contains("(receive_memory)")
}

fn is_unanswered(error: &Error) -> bool {
    error.code().is_none() && matches!(error.outcome(), Outcome::OutcomeUnknown | Outcome::Http)
}

impl Drop for CallInFlight<'_> {
    fn drop(&mut self) {
        let abandoned = || (self.since.elapsed() >= ABANDONED_CALL_TIMEOUT).then_some(true);
        self.server.record_call_end(self.instance, self.has_failed.or_else(abandoned));
    }
}
