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
                if partial_limit(&error).is_none() {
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
            (Some(error), _) => partial_limit(&error)
                .map_or_else(|| self.for_callers(&error), |limit| self.limit_error(limit)),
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
    fn limit_error(&self, limit: &str) -> Error {
        let message = format!(
            "Server {:?} is at a limit ({limit}), and didn't run this request. Try again in a moment.",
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

/// The limit that the server names, if it refuses only some requests: the large ones, subscriptions,
/// or those of a caller who has their share. Such a server is healthy.
pub(super) fn partial_limit(error: &Error) -> Option<&'static str> {
    const FOR_SOME_KINDS: [&str; 3] = ["receive_memory", "subscriptions", "ulimit -n"];
    const FOR_ALL_KINDS: [&str; 2] = ["concurrent_requests", "connections"];
    let message = is_unavailable(error).then(|| error.message())?;
    let is_a_share = message.contains("has its share of the limit");
    let mut limits =
        FOR_SOME_KINDS.into_iter().chain(FOR_ALL_KINDS.into_iter().filter(|_| is_a_share));
    limits.find(|name| message.contains(&format!("({name})")))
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
