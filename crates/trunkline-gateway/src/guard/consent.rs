//! A person's yes: the caller's own confirmation, or an approval by others. One yes is one execution.

use serde::{Deserialize, Serialize};
use trunkline::endpoint::Principal;
use trunkline::wire::{Reply, keys};
use trunkline::{Error, Outcome, Result};
use trunkline_redact::escape;

use super::decide::{Need, Permitted};
use super::envelope::{ConsentState, Envelope, bad_state};
use super::trail::Trail;
use super::used_consent::{Mark, UsedConsent};
use super::{Rules, question};
use crate::catalog::Route;
use crate::policy::ambiguous_arguments;
use crate::store::{ApprovalRequest, Claim};

pub(super) enum Consent {
    Given(Cleared),
    /// The question to send back to the caller.
    Asking(Reply),
}

/// A request that has whatever yes it needs.
pub(super) struct Cleared(ClearedCall);

pub(super) struct ClearedCall {
    /// Its request is as the server gets it.
    pub(super) route: Box<Route>,
    /// What the rounds so far have left, with the yes if there is one.
    pub(super) envelope: Option<Box<Envelope>>,
    pub(super) consent: UsedConsent,
}

/// Who said yes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) confirmed: bool,
    pub(super) approval: Option<String>,
    pub(super) approvers: Vec<String>,
}

impl Cleared {
    fn new(
        mut route: Box<Route>,
        mut envelope: Option<Box<Envelope>>,
        consent: UsedConsent,
    ) -> Self {
        route.prepare(envelope.as_mut().and_then(|envelope| envelope.state.take()));
        Self(ClearedCall { route, envelope, consent })
    }

    pub(super) fn into_call(self) -> ClearedCall {
        self.0
    }
}

pub(super) async fn check(
    permitted: Permitted,
    rules: &Rules,
    principal: &Principal,
    trail: &mut Trail,
) -> Result<Consent> {
    let (route, need) = permitted.into_parts();
    let envelope = Envelope::open(&route, principal, rules)?;
    if envelope.as_ref().is_some_and(|it| it.consent.as_ref().map(|it| &it.need) != need.as_ref()) {
        return Err(bad_state("the policy has changed"));
    }
    match need {
        None => Ok(Consent::Given(Cleared::new(route, envelope, UsedConsent::default()))),
        Some(need) => {
            let envelope = envelope.unwrap_or_default();
            Box::pin(obtain(route, need, envelope, rules, principal, trail)).await
        }
    }
}

async fn obtain(
    mut route: Box<Route>,
    need: Need,
    mut envelope: Box<Envelope>,
    rules: &Rules,
    principal: &Principal,
    trail: &mut Trail,
) -> Result<Consent> {
    // With a key twice, the person could read one value and the server take the other.
    route.request().arguments().map(keys::check_all).transpose().map_err(ambiguous_arguments)?;
    if envelope.parked_at.is_none() {
        route.server().require_room().await?;
    }
    let mut next = ConsentState::new(need, None)?;
    let (grant, used) = match (envelope.consent.take(), &next.need) {
        (Some(ConsentState { nonce, grant: Some(grant), .. }), _) => {
            consume(&nonce, rules).await?;
            (grant, Mark::Nonce(nonce))
        }
        (_, Need::Approval(groups)) => claim(&route, principal, groups, rules, trail).await?,
        (asked, Need::Confirmation) => {
            // An answer without state was given to no question of ours.
            let Some((asked, is_yes)) = asked.zip(question::answer(route.request())?) else {
                let asks = [(question::KEY, question::about(&route)?)];
                (envelope.round, envelope.consent) = (envelope.round + 1, Some(next));
                let state = envelope.seal(&route, principal, rules)?;
                return Ok(Consent::Asking(Reply::input_required(asks, Some(&state))));
            };
            consume(&asked.nonce, rules).await?;
            if !is_yes {
                let message = "Denied: the user did not approve this call.";
                return Err(Error::new(Outcome::Denied, message));
            }
            route.forget_answers();
            (Grant { confirmed: true, ..Grant::default() }, Mark::Nonce(asked.nonce))
        }
    };
    (trail.grant, next.grant) = (grant.clone(), Some(grant));
    envelope.consent = Some(next);
    let used = UsedConsent::new(rules.state.store(), used);
    Ok(Consent::Given(Cleared::new(route, Some(envelope), used)))
}

async fn claim(
    route: &Route,
    principal: &Principal,
    groups: &[String],
    rules: &Rules,
    trail: &mut Trail,
) -> Result<(Grant, Mark)> {
    let request = route.request();
    let wanted = ApprovalRequest {
        principal,
        server: route.server().name(),
        method: request.method(),
        name: request.name(),
        arguments: request.arguments(),
        digest: request.digest(),
        groups,
        lifetime: rules.approval_lifetime,
    };
    let claim = rules.state.store().claim_approval(&wanted).await.map_err(unchecked)?;
    let (id, outcome, message) = match claim {
        Claim::Approved { id, approvers } => {
            let grant = Grant { confirmed: false, approval: Some(id.clone()), approvers };
            return Ok((grant, Mark::Approval { id, binding: wanted.binding() }));
        }
        Claim::Pending { id, missing } => {
            let groups = Vec::from_iter(missing.iter().map(|it| escape::quoted(it))).join(" and ");
            let command = format!("run `trunkline approvals approve {id}`");
            let how = match rules.console.get() {
                Some(console) => format!("open {console}/approvals/{id} or {command}"),
                None => command,
            };
            let message = format!(
                "Not run yet: this call waits for approval {id} by another person in {groups}. They \
                 {how}. After that, make the same call again."
            );
            (id, Outcome::InputRequired, message)
        }
        Claim::Denied { id, by, note } => {
            let note = note.map(|note| format!(" Their note: {}", escape::lines(&note)));
            let (by, note) = (escape::quoted(&by), note.unwrap_or_default());
            let message = format!("Denied: {by} turned down approval {id}.{note}");
            (id, Outcome::Denied, message)
        }
    };
    trail.grant.approval = Some(id);
    Err(Error::new(outcome, message))
}

async fn consume(nonce: &[u8; 16], rules: &Rules) -> Result<()> {
    let is_first = rules.state.store().consume(nonce, rules.limits.state_lifetime).await;
    if is_first.map_err(unchecked)? { Ok(()) } else { Err(bad_state("it was already used")) }
}

/// The details, such as a path, are for the operator.
fn unchecked(error: Error) -> Error {
    tracing::warn!("{error:#}");
    Error::new(
        Outcome::Denied,
        format!("Denied: the gateway couldn't record consent: {}", error.message()),
    )
}
