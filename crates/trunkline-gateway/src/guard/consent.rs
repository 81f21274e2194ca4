//! Consent: the caller's own confirmation, or an approval by others. Each allows one execution.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline::endpoint::Principal;
use trunkline::wire::{Reply, keys};
use trunkline::{Error, Outcome, Result, work};
use trunkline_policy::ambiguous_arguments;
use trunkline_redact::escape;

use super::audit_entry::AuditEntry;
use super::decide::{ConsentKind, Permitted};
use super::envelope::{ConsentState, Envelope, bad_state};
use super::used_consent::{Mark, UsedConsent};
use super::{Rounds, confirmation};
use crate::catalog::Route;
use crate::config::Config;
use crate::state::State;
use crate::store::{ApprovalClaim, ApprovalRequest, Store, in_task};

/// A request's digest decodes its arguments, which takes about a millisecond at this size.
const MAX_INLINE_BYTES: usize = 32 << 10;

/// Where approvals and confirmations are recorded, so that each is used once.
#[derive(Clone)]
pub(crate) struct ConsentStore {
    store: Store,
    pub(super) approval_lifetime: Duration,
    nonce_lifetime: Duration,
    /// Set once a console is known to be served.
    pub(crate) console_url: Arc<OnceLock<String>>,
}

pub(super) enum Consent {
    Given(Consented),
    /// The question to send back to the caller.
    Asking(Reply),
}

/// A request that has the consent that it needs, if any.
pub(super) struct Consented(ConsentedCall);

pub(super) struct ConsentedCall {
    /// Its request is as the server gets it.
    pub(super) route: Box<Route>,
    /// The state of the earlier rounds, and the consent if there is one.
    pub(super) envelope: Option<Box<Envelope>>,
    pub(super) consent: UsedConsent,
}

/// Who gave the consent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) confirmed: bool,
    pub(super) approval: Option<String>,
    pub(super) approvers: Vec<String>,
}

impl ConsentStore {
    pub(super) fn new(config: &Config, state: &State) -> Self {
        Self {
            store: state.store().clone(),
            approval_lifetime: config.approval_lifetime,
            nonce_lifetime: config.limits.state_lifetime,
            console_url: Arc::default(),
        }
    }
}

impl Consented {
    fn new(
        mut route: Box<Route>,
        mut envelope: Option<Box<Envelope>>,
        consent: UsedConsent,
    ) -> Self {
        route.prepare(envelope.as_mut().and_then(|envelope| envelope.state.take()));
        Self(ConsentedCall { route, envelope, consent })
    }

    pub(super) fn into_call(self) -> ConsentedCall {
        self.0
    }
}

pub(super) async fn check(
    permitted: Permitted,
    consents: &ConsentStore,
    rounds: &Arc<Rounds>,
    principal: &Principal,
    audit_entry: &mut AuditEntry,
) -> Result<Consent> {
    let (mut route, need) = permitted.into_parts();
    let mut envelope = None;
    if route.request().is_retry() {
        let (rounds, caller) = (rounds.clone(), principal.clone());
        (route, envelope) = read(route, principal, move |it| rounds.open(it, &caller)).await?;
    }
    if envelope.as_ref().is_some_and(|it| it.consent.as_ref().map(|it| &it.need) != need.as_ref()) {
        return Err(bad_state("the policy has changed"));
    }
    match need {
        None => {
            // Refused here, a call that the server has no room for needs no intent in the log.
            if envelope.as_ref().is_none_or(|it| it.parked_at.is_none()) {
                route.server().instances.admit(principal).map(drop)?;
            }
            Ok(Consent::Given(Consented::new(route, envelope, UsedConsent::default())))
        }
        Some(need) => {
            let envelope = envelope.unwrap_or_default();
            Box::pin(obtain(route, need, envelope, consents, rounds, principal, audit_entry)).await
        }
    }
}

/// Runs a job that reads the whole of a request, on another thread if that is large.
async fn read<T: Send + 'static>(
    route: Box<Route>,
    principal: &Principal,
    job: impl FnOnce(&Route) -> Result<T> + Send + 'static,
) -> Result<(Box<Route>, T)> {
    let is_small = route.request().size() <= MAX_INLINE_BYTES;
    let job = move || job(&route).map(|result| (route, result));
    if is_small { job() } else { Box::pin(work::offload(principal.name(), job)).await }
}

/// The request's digest, if a person could read it as its server would.
fn unambiguous_digest(route: &Route) -> Result<[u8; 32]> {
    // With a key twice, the person could read one value and the server take the other.
    route.request().arguments().map(keys::check_all).transpose().map_err(ambiguous_arguments)?;
    Ok(route.request().digest())
}

async fn obtain(
    route: Box<Route>,
    need: ConsentKind,
    mut envelope: Box<Envelope>,
    consents: &ConsentStore,
    rounds: &Rounds,
    principal: &Principal,
    audit_entry: &mut AuditEntry,
) -> Result<Consent> {
    let request = route.request();
    match need {
        ConsentKind::Confirmation => confirmation::check_size(request)?,
        ConsentKind::Approval(_) => {
            ApprovalRequest::check_size(request.name(), request.arguments())
                .map_err(not_recorded)?;
        }
    }
    let (mut route, digest) = read(route, principal, unambiguous_digest).await?;
    if envelope.parked_at.is_none() {
        route.server().instances.require_capacity(principal).await?;
    }
    let mut next = ConsentState::new(need, None)?;
    let (grant, used) = match (envelope.consent.take(), &next.need) {
        (Some(ConsentState { nonce, grant: Some(grant), .. }), _) => {
            (grant, consume(nonce, principal, consents).await?)
        }
        (_, ConsentKind::Approval(groups)) => {
            claim(&route, digest, principal, groups, consents, audit_entry).await?
        }
        (asked, ConsentKind::Confirmation) => {
            // An answer that comes without our state isn't to our question.
            let Some((asked, is_yes)) = asked.zip(confirmation::answer(route.request())?) else {
                let asks = [(confirmation::KEY, confirmation::about(&route)?)];
                (envelope.round, envelope.consent) = (envelope.round + 1, Some(next));
                let state = rounds.seal(&envelope, &route, principal)?;
                return Ok(Consent::Asking(Reply::input_required(asks, Some(&state))));
            };
            let used = consume(asked.nonce, principal, consents).await?;
            if !is_yes {
                used.forfeit();
                let message = "Denied: the user did not approve this call.";
                return Err(Error::new(Outcome::Denied, message));
            }
            route.forget_answers();
            (Grant { confirmed: true, ..Grant::default() }, used)
        }
    };
    (audit_entry.grant, next.grant) = (grant.clone(), Some(grant));
    envelope.consent = Some(next);
    Ok(Consent::Given(Consented::new(route, Some(envelope), used)))
}

async fn claim(
    route: &Route,
    digest: [u8; 32],
    principal: &Principal,
    groups: &[String],
    consents: &ConsentStore,
    audit_entry: &mut AuditEntry,
) -> Result<(Grant, UsedConsent)> {
    let (request, server) = (route.request().clone(), route.server().clone());
    let (principal, groups) = (principal.clone(), groups.to_vec());
    let (store, lifetime) = (consents.store.clone(), consents.approval_lifetime);
    let claimed = in_task(async move {
        let wanted = ApprovalRequest {
            principal: &principal,
            server: server.name(),
            method: request.method(),
            name: request.name(),
            arguments: request.arguments(),
            digest,
            groups: &groups,
            lifetime,
        };
        let claim = store.claim_approval(&wanted).await?;
        // Made in the task, so that it is restored even if the call is never polled again.
        let used = match &claim {
            ApprovalClaim::Approved { id, .. } => UsedConsent::new(
                &store,
                Mark::Approval { id: id.clone(), binding: wanted.binding() },
            ),
            _ => UsedConsent::default(),
        };
        Ok((claim, used))
    });
    let (claim, used) = claimed.await.map_err(not_recorded)?;
    let (id, outcome, message) = match claim {
        ApprovalClaim::Approved { id, approvers } => {
            return Ok((Grant { confirmed: false, approval: Some(id), approvers }, used));
        }
        ApprovalClaim::Pending { id, missing } => {
            let groups = Vec::from_iter(missing.iter().map(|it| escape::quoted(it))).join(" and ");
            let command = format!("run `trunkline approvals approve {id}`");
            let how = match consents.console_url.get() {
                Some(console) => format!("open {console}/approvals/{id} or {command}"),
                None => command,
            };
            let message = format!(
                "Not run yet: this call waits for approval {id} by another person in {groups}. They \
                 {how}. After that, make the same call again."
            );
            (id, Outcome::InputRequired, message)
        }
        ApprovalClaim::Denied { id, by, note } => {
            let note = note.map(|note| format!(" Their note: {}", escape::lines(&note)));
            let (by, note) = (escape::quoted(&by), note.unwrap_or_default());
            let message = format!("Denied: {by} turned down approval {id}.{note}");
            (id, Outcome::Denied, message)
        }
    };
    audit_entry.grant.approval = Some(id);
    Err(Error::new(outcome, message))
}

async fn consume(
    nonce: [u8; 16],
    principal: &Principal,
    consents: &ConsentStore,
) -> Result<UsedConsent> {
    let (store, lifetime) = (consents.store.clone(), consents.nonce_lifetime);
    let principal = principal.clone();
    let consumed = in_task(async move {
        let is_first = store.consume_nonce_of(&principal, &nonce, lifetime).await?;
        Ok(is_first.then(|| UsedConsent::new(&store, Mark::Nonce(nonce))))
    });
    consumed.await.map_err(not_recorded)?.ok_or_else(|| bad_state("it was already used"))
}

fn not_recorded(error: Error) -> Error {
    let message = format!("Denied: the gateway couldn't record consent: {}", error.message());
    // The store's own failures name it, for the operator. A limit is the caller's concern.
    if error.details().any(|(name, _)| name == "store") {
        tracing::warn!("{error:#}");
        return Error::new(Outcome::Denied, message);
    }
    let help = error.details().find(|(name, _)| *name == "help");
    let help = help.map(|(_, help)| format!("; {help}.")).unwrap_or_default();
    Error::new(Outcome::Denied, message + &help)
}
