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

impl Permitted {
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

pub(super) async fn check(
    valid: Valid,
    policy: &ActivePolicy,
    viewer: &Viewer,
    audit_entry: &mut AuditEntry,
) -> Result<Permitted> {
    let (route, unchecked) = valid.into_parts();
    let (owner, size) = (viewer.principal.name(), route.request().size());
    let call = (route, unchecked, viewer.clone(), policy.in_mode(PolicyMode::Log));
    let deciding = work::compute(owner, size, call, |(route, unchecked, viewer, trial)| {
        [trial.as_deref(), viewer.policy()].map(|it| decide(it?, route, unchecked, viewer))
    });
    let ([trial, enforced], (route, ..)) = deciding.await;
    if let Some(trial) = trial {
        (audit_entry.would_have, audit_entry.rule) = (Some(trial.verdict.as_str()), trial.rule);
    }
    let Some(decision) = enforced else { return Ok(Permitted { route, need: None }) };
    audit_entry.rule = decision.rule;
    let need = match decision.verdict {
        Verdict::Allow => None,
        Verdict::Confirm => Some(ConsentKind::Confirmation),
        Verdict::Approval(groups) => Some(ConsentKind::Approval(groups)),
        Verdict::Deny(reason) => return Err(Error::new(Outcome::Denied, reason)),
    };
    Ok(Permitted { route, need })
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
