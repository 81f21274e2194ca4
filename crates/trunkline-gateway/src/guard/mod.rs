//! The guard: the one way to a catalog, on every transport and in process.
//!
//! ```text
//! request        rate → route → trust → mend → validate → decide → consent → intent → send
//! reply, error   unambiguous → asks → inspect → rename → seal → outcome
//! notification   unambiguous → inspect → rename
//! ```
//!
//! Each step takes a type that only the one before can make, since its fields are private to that
//! step's module. A server takes a call only with the last of them, [`Audited`]. Lists, discovery and
//! subscriptions show what those steps could let through.

mod consent;
mod decide;
mod envelope;
mod intent;
mod listen;
mod mend;
mod question;
mod rate;
mod reply;
mod route;
mod rules;
mod send;
mod trail;
mod trust;
mod used_consent;
mod validate;

use std::sync::Arc;

use trunkline::endpoint::{BoxFuture, Caller};
use trunkline::model::{Freshness, List, ToolOutput};
use trunkline::wire::{Reply, Request, method};
use trunkline::{Error, Outcome, Result};

use self::consent::Consent;
pub(crate) use self::intent::Audited;
use self::rate::Admitted;
pub(crate) use self::rules::Rules;
use self::trail::Trail;
use crate::audit::Step;
use crate::catalog::{Catalog, Viewer};
use crate::telemetry::Watch;

pub(crate) struct Guard {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) rules: Arc<Rules>,
}

impl Guard {
    /// Each kind of request has a future of its own, so that none is as large as the largest.
    pub(crate) fn answer(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> BoxFuture<'static, Result<Reply>> {
        let viewer = self.rules.viewer(caller.principal());
        match (request.method(), List::of_method(request.method())) {
            (method::LISTEN, _) => Box::pin(async move {
                let _open = self.rules.telemetry.subscription();
                self.listen(request, reply::for_subscription(caller), viewer).await
            }),
            (_, Some(list)) => Box::pin(async move {
                let mut watch = self.rules.telemetry.watch(&request);
                let listed = self.catalog.list(list, request, &viewer).await;
                watch.end(listed).map(|it| kept_private(it, &viewer))
            }),
            (method::DISCOVER, _) => Box::pin(async move {
                let mut watch = self.rules.telemetry.watch(&request);
                let discovered = self.catalog.discover(&request, &viewer).await;
                let discovered = discovered.and_then(reply::for_discovery);
                watch.end(discovered).map(|it| kept_private(it, &viewer))
            }),
            (other, _) => {
                let is_a_tools = other == method::CALL_TOOL;
                Box::pin(async move {
                    let mut watch = self.rules.telemetry.watch(&request);
                    let result = self.act(request, caller, viewer, &mut watch).await;
                    let result = watch.end(result);
                    if is_a_tools {
                        result.or_else(as_tool_result)
                    } else {
                        result.map_err(with_a_code)
                    }
                })
            }
        }
    }

    async fn act(
        &self,
        mut request: Request,
        caller: Caller,
        viewer: Viewer,
        watch: &mut Watch<'_>,
    ) -> Result<Reply> {
        let rules = &*self.rules;
        let _running = rules.parked.begin();
        watch.pass_context(&mut request);
        let mut trail = Trail::of(&request, &viewer);
        let admitted = rules.rate.check(request, &viewer.principal);
        let admitted = admitted.inspect_err(|error| trail.flooded(&rules.audit, error))?;
        let cleared = match self.clear(admitted, &viewer, &mut trail, watch).await {
            Ok(Consent::Given(cleared)) => cleared,
            Ok(Consent::Asking(reply)) => {
                let reason = "waiting for the user to confirm";
                trail.refused(&rules.audit, Outcome::InputRequired, reason).await;
                return Ok(reply);
            }
            Err(error) => {
                trail.refused(&rules.audit, error.outcome(), error.message()).await;
                return Err(error);
            }
        };
        let audited = intent::record(cleared, &trail, &rules.audit).await?;
        watch.sending();
        let received = send::send(audited, caller, &viewer).await;
        reply::release(received, rules, &viewer).await.map(|it| kept_private(it, &viewer))
    }

    async fn clear(
        &self,
        admitted: Admitted,
        viewer: &Viewer,
        trail: &mut Trail,
        watch: &mut Watch<'_>,
    ) -> Result<Consent> {
        trail.step = Step::Route;
        let routed = route::check(admitted, self, viewer, trail).await;
        trail.tell(watch);
        let routed = routed?;
        trail.step = Step::Trust;
        let trusted = trust::check(routed)?;
        trail.step = Step::Validate;
        let valid = validate::check(mend::apply(trusted, trail))?;
        trail.step = Step::Decide;
        let permitted = decide::check(valid, &self.rules, viewer, trail)?;
        trail.step = Step::Consent;
        consent::check(permitted, &self.rules, &viewer.principal, trail).await
    }
}

/// Under a policy, a shared cache must not hand one caller's result to another.
fn kept_private(mut reply: Reply, viewer: &Viewer) -> Reply {
    if viewer.policy().is_some()
        && let Some(hints) = Freshness::of(&reply)
    {
        Freshness::private(hints.ttl).stamp(&mut reply);
    }
    reply
}

/// A model reads a tool's result, but rarely sees a JSON-RPC error.
fn as_tool_result(error: Error) -> Result<Reply> {
    let (outcome, message) = (error.outcome(), error.message());
    let text = match outcome {
        _ if error.code().is_some() => return Err(error),
        Outcome::Protocol | Outcome::UnknownTool | Outcome::Cancelled => return Err(error),
        Outcome::OutcomeUnknown => {
            format!("{}. {}", message.trim_end_matches('.'), outcome.advice())
        }
        _ => message.to_owned(),
    };
    Ok(Reply::complete(ToolOutput::failure(outcome, &text)))
}

/// Without a code of its own, a refusal would go out as the gateway's internal error.
fn with_a_code(error: Error) -> Error {
    match (error.code(), error.outcome()) {
        (
            None,
            outcome @ (Outcome::Denied | Outcome::InvalidArguments | Outcome::InputRequired),
        ) => Error::invalid_params(error.message()).with_outcome(outcome),
        _ => error,
    }
}
