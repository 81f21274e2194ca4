//! The policy's decision on one request, arguments included.

use serde::{Deserialize, Serialize};
use trunkline::schema::Unchecked;
use trunkline::{Error, Outcome, Result, work};
use trunkline_policy::{Action, Decision, Policy, Question, Verdict};

use super::ActivePolicy;
use super::audit_entry::AuditEntry;
use super::validate::Valid;
use crate::catalog::{Route, Target, Viewer};
use crate::config::PolicyMode;

/// A request that the policy permits, perhaps only with a person's consent.
pub(super) struct Permitted {
    route: Box<Route>,
    need: Option<ConsentKind>,
}

/// What it takes to decide a request again, and what the policy asked for.
pub(super) struct Decided {
    unchecked: Unchecked,
    need: Option<ConsentKind>,
}

impl Permitted {
    pub(super) fn route(&self) -> &Route {
        &self.route
    }

    pub(super) fn into_parts(self) -> (Box<Route>, Option<ConsentKind>) {
        (self.route, self.need)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum ConsentKind {
    Confirmation,
    /// By someone in each of these groups.
    Approval(Vec<String>),
}

/// If the policy is edited while this waits for its turn, the viewer gets the new one, which decides.
pub(super) async fn check(
    valid: Valid,
    policy: &ActivePolicy,
    viewer: &mut Viewer,
    audit_entry: &mut AuditEntry,
) -> Result<(Permitted, Decided)> {
    let (mut call, mut is_edited) = (valid.into_parts(), policy.update(viewer));
    loop {
        let (owner, size) = (viewer.principal.name(), call.0.request().size());
        let input = (call, viewer.clone(), policy.in_mode(PolicyMode::Log));
        let deciding =
            work::compute(owner, size, input, move |((route, unchecked), viewer, trial)| {
                let decisions = [trial.as_deref(), viewer.policy()]
                    .map(|it| decide(it?, route, unchecked, viewer));
                (is_edited && decisions[1].is_none() && !route.is_open_to(viewer), decisions)
            });
        let ((is_closed, [trial, enforced]), (returned, ..)) = deciding.await;
        if policy.update(viewer) {
            (call, is_edited) = (returned, true);
            continue;
        }
        if is_closed {
            return Err(edited_meanwhile());
        }
        if let Some(trial) = trial {
            (audit_entry.would_have, audit_entry.rule) = (Some(trial.verdict.as_str()), trial.rule);
        }
        let mut need = None;
        if let Some(decision) = enforced {
            audit_entry.rule = decision.rule;
            need = consent_for(decision.verdict)?;
        }
        let (route, unchecked) = returned;
        return Ok((Permitted { route, need: need.clone() }, Decided { unchecked, need }));
    }
}

impl Decided {
    /// Fails unless the viewer's policy, an edited one, permits the request with the consent that it has.
    pub(super) fn check_again(&self, route: &Route, viewer: &Viewer) -> Result<()> {
        let holds = match viewer.policy().and_then(|it| decide(it, route, &self.unchecked, viewer))
        {
            Some(decision) => {
                let need = consent_for(decision.verdict)?;
                need.is_none() || need == self.need
            }
            None => route.is_open_to(viewer),
        };
        if holds { Ok(()) } else { Err(edited_meanwhile()) }
    }
}

fn consent_for(verdict: Verdict) -> Result<Option<ConsentKind>> {
    match verdict {
        Verdict::Allow => Ok(None),
        Verdict::Confirm => Ok(Some(ConsentKind::Confirmation)),
        Verdict::Approval(groups) => Ok(Some(ConsentKind::Approval(groups))),
        Verdict::Deny(reason) => Err(Error::new(Outcome::Denied, reason)),
    }
}

fn edited_meanwhile() -> Error {
    let message =
        "Denied: the policy changed while this request waited, so it didn't run. Send it again.";
    Error::new(Outcome::Denied, message)
}

/// `None` for a completion or an extension's method. Routing has let through only those that the
/// policy leaves open, and no rule can name one.
fn decide(
    policy: &Policy,
    route: &Route,
    unchecked: &Unchecked,
    viewer: &Viewer,
) -> Option<Decision> {
    let request = route.request();
    let (action, arguments, schema) = match route.target() {
        Target::Tool(tool) => (Action::Call, request.arguments(), tool.input_schema.as_ref()),
        Target::Prompt(prompt) => (Action::Get, request.arguments(), prompt.input_schema.as_ref()),
        Target::Resource(_) => (Action::Read, None, None),
        Target::Completion(_) | Target::Extension => return None,
    };
    let (principal, server, name) = (&viewer.principal, route.server().name(), request.name());
    let mut question = Question::new(principal, action, server, name);
    (question.arguments, question.schema) = (arguments, schema);
    question.unchecked = Some(unchecked);
    Some(policy.decide(&question))
}
