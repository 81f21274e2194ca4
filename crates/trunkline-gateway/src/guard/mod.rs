//! The guard: every request to a catalog passes through it, on every transport and in process.
//!
//! ```text
//! request        rate → route → trust → mend → validate → decide → consent → intent → recheck → send
//! reply, error   unambiguous → asks → inspect → rename → seal → outcome
//! notification   unambiguous → inspect → rename
//! ```
//!
//! Each step takes a type that only the one before can make, since its fields are private to that
//! step's module. A server takes a call only with the audit log's ticket, which the last of them
//! holds. Lists, discovery and subscriptions show what those steps could let through.
//!
//! The steps whose cost a peer chooses move to another thread when it is high: see `trunkline::work`.

mod audit_entry;
mod confirmation;
mod consent;
mod decide;
mod envelope;
mod intent;
mod listen;
mod mend;
mod parked;
mod policy;
mod rate;
mod recheck;
mod reply;
mod route;
mod send;
mod trust;
mod used_consent;
mod validate;

use std::sync::Arc;

use trunkline::endpoint::{BoxFuture, Caller};
use trunkline::model::{Freshness, List, ToolOutput};
use trunkline::wire::{Reply, Request, method};
use trunkline::{Error, Outcome, Result};

use self::audit_entry::AuditEntry;
pub use self::confirmation::is_confirmation;
use self::consent::{Consent, ConsentStore};
use self::decide::Decided;
pub(crate) use self::envelope::Rounds;
pub(crate) use self::parked::Parked;
use self::policy::ActivePolicy;
pub use self::policy::ServerLists;
use self::rate::{Admitted, RateLimit};
use crate::audit::{Audit, GuardStep};
use crate::catalog::{Catalog, Viewer};
use crate::config::Config;
use crate::state::State;
use crate::telemetry::{Observation, Telemetry};

/// The state of the steps, which all views of a gateway share. Each step is given only its own part.
#[derive(Clone)]
pub(crate) struct Guard {
    rate: Arc<RateLimit>,
    pub(crate) policy: ActivePolicy,
    pub(crate) consent: ConsentStore,
    pub(crate) rounds: Arc<Rounds>,
    pub(crate) audit: Audit,
    pub(crate) telemetry: Arc<Telemetry>,
}

/// One view's catalog behind the guard.
pub(crate) struct GuardedCatalog {
    pub(crate) guard: Arc<Guard>,
    pub(crate) catalog: Arc<Catalog>,
}

impl Guard {
    pub(crate) async fn open(config: &Config, state: &State) -> Result<Self> {
        Ok(Self {
            policy: ActivePolicy::load(config)?,
            audit: Audit::open(state, &config.audit).await?,
            rounds: Arc::new(Rounds::new(config, state)?),
            telemetry: Telemetry::start(config)?,
            rate: Arc::new(RateLimit::new(config.rate)),
            consent: ConsentStore::new(config, state),
        })
    }

    /// The guard for a reload from `old` to `new`. It is this very one if nothing in it changes.
    pub(crate) fn reloaded(self: &Arc<Self>, old: &Config, new: &Config) -> Result<Arc<Self>> {
        let (is_same_rate, lifetime) = (old.rate == new.rate, new.approval_lifetime);
        if old.policy == new.policy && is_same_rate && old.approval_lifetime == lifetime {
            return Ok(self.clone());
        }
        let mut guard = Self { policy: ActivePolicy::load(new)?, ..Self::clone(self) };
        guard.consent.approval_lifetime = lifetime;
        if !is_same_rate {
            guard.rate = RateLimit::new(new.rate).into();
        }
        Ok(guard.into())
    }
}

impl GuardedCatalog {
    /// Each kind of request has a future of its own, so that none is as large as the largest.
    pub(crate) fn answer(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> BoxFuture<'static, Result<Reply>> {
        let viewer = self.guard.policy.viewer(caller.principal());
        match (request.method(), List::of_method(request.method())) {
            (method::LISTEN, _) => Box::pin(async move {
                let _open = self.guard.telemetry.count_subscription();
                self.listen(request, reply::for_subscription(caller), viewer).await
            }),
            (_, Some(list)) => Box::pin(async move {
                let mut watch = self.guard.telemetry.observe(&request);
                let listed = self.catalog.list(list, request, &viewer).await;
                watch.end(listed).map(|it| mark_private(it, &viewer))
            }),
            (method::DISCOVER, _) => Box::pin(async move {
                let mut watch = self.guard.telemetry.observe(&request);
                let discovered = self.catalog.discover(&request, &viewer).await;
                let discovered = discovered.and_then(reply::check_discovery);
                watch.end(discovered).map(|it| mark_private(it, &viewer))
            }),
            (other, _) => {
                let is_tool_call = other == method::CALL_TOOL;
                Box::pin(async move {
                    let mut watch = self.guard.telemetry.observe(&request);
                    let result = self.call(request, caller, viewer, &mut watch).await;
                    let result = watch.end(result);
                    if is_tool_call {
                        result.or_else(as_tool_result)
                    } else {
                        result.map_err(with_error_code)
                    }
                })
            }
        }
    }

    async fn call(
        &self,
        mut request: Request,
        caller: Caller,
        mut viewer: Viewer,
        watch: &mut Observation<'_>,
    ) -> Result<Reply> {
        let Guard { rate, policy, rounds, audit, .. } = &*self.guard;
        let _running = rounds.parked.begin();
        watch.propagate_context(&mut request);
        let mut audit_entry = AuditEntry::of(&request, &viewer);
        let admitted = rate.check(request, &viewer.principal);
        let admitted = admitted.inspect_err(|error| audit_entry.rate_limited(audit, error))?;
        let (consented, decided) =
            match self.check(admitted, &mut viewer, &mut audit_entry, watch).await {
                Ok((Consent::Given(consented), decided)) => (consented, decided),
                Ok((Consent::Asking(reply), _)) => {
                    let reason = "waiting for the user to confirm";
                    audit_entry.refused(audit, Outcome::InputRequired, reason).await;
                    return Ok(reply);
                }
                Err(error) => {
                    audit_entry.refused(audit, error.outcome(), error.message()).await;
                    return Err(error);
                }
            };
        let audited = intent::record(consented, &audit_entry, audit).await?;
        let rechecked = recheck::check(audited, decided, policy, &mut viewer).await?;
        watch.sending();
        let received = send::send(rechecked, caller, &viewer).await;
        reply::release(received, rounds, &viewer).await.map(|it| mark_private(it, &viewer))
    }

    async fn check(
        &self,
        admitted: Admitted,
        viewer: &mut Viewer,
        audit_entry: &mut AuditEntry,
        watch: &mut Observation<'_>,
    ) -> Result<(Consent, Decided)> {
        let Guard { policy, consent, rounds, .. } = &*self.guard;
        audit_entry.step = GuardStep::Route;
        let routed =
            route::check(admitted, &self.catalog, &rounds.parked, viewer, audit_entry).await;
        audit_entry.report_to(watch);
        let routed = routed?;
        audit_entry.step = GuardStep::Trust;
        let trusted = trust::check(routed)?;
        audit_entry.step = GuardStep::Validate;
        let valid = validate::check(mend::apply(trusted, viewer, audit_entry).await)?;
        audit_entry.step = GuardStep::Decide;
        let (permitted, decided) = decide::check(valid, policy, viewer, audit_entry).await?;
        // Again, so that nobody is asked to consent to what was revoked while those steps waited.
        audit_entry.step = GuardStep::Trust;
        trust::check_pin(permitted.route())?;
        audit_entry.step = GuardStep::Consent;
        let consent = consent::check(permitted, consent, rounds, &viewer.principal, audit_entry);
        Ok((consent.await?, decided))
    }
}

/// Under a policy, a shared cache must not hand one caller's result to another.
fn mark_private(mut reply: Reply, viewer: &Viewer) -> Reply {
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
fn with_error_code(error: Error) -> Error {
    match error.outcome() {
        _ if error.code().is_some() => error,
        outcome @ (Outcome::Denied | Outcome::InvalidArguments | Outcome::InputRequired) => {
            Error::invalid_params(error.message()).with_outcome(outcome)
        }
        _ => error,
    }
}
