//! What the policy says of one request, arguments included.

use serde::{Deserialize, Serialize};
use trunkline::schema::Unchecked;
use trunkline::{Error, Outcome, Result};

use super::Rules;
use super::trail::Trail;
use super::validate::Valid;
use crate::catalog::{Route, Subject, Viewer};
use crate::config::PolicyMode;
use crate::policy::{Action, Decision, Policy, Question, Verdict};

/// A request that the policy permits, perhaps only with a person's consent.
pub(super) struct Permitted {
    route: Box<Route>,
    need: Option<Need>,
}

impl Permitted {
    pub(super) fn into_parts(self) -> (Box<Route>, Option<Need>) {
        (self.route, self.need)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Need {
    Confirmation,
    /// By someone in each of these groups.
    Approval(Vec<String>),
}

pub(super) fn check(
    valid: Valid,
    rules: &Rules,
    viewer: &Viewer,
    trail: &mut Trail,
) -> Result<Permitted> {
    let (route, unchecked) = valid.into_parts();
    let decide = |policy: &Policy| decide(policy, &route, &unchecked, viewer);
    if let Some(trial) = rules.policy_in(PolicyMode::Log) {
        let decision = decide(&trial);
        trail.would_have = decision.as_ref().map(|it| name(&it.verdict));
        trail.rule = decision.and_then(|it| it.rule);
    }
    let Some(decision) = viewer.policy().and_then(decide) else {
        return Ok(Permitted { route, need: None });
    };
    trail.rule = decision.rule;
    let need = match decision.verdict {
        Verdict::Allow => None,
        Verdict::Confirm => Some(Need::Confirmation),
        Verdict::Approval(groups) => Some(Need::Approval(groups)),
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
    let (action, arguments, schema) = match route.subject() {
        Subject::Tool(tool) => (Action::Call, request.arguments(), tool.input_schema.as_ref()),
        Subject::Prompt(prompt) => (Action::Get, request.arguments(), prompt.input_schema.as_ref()),
        Subject::Resource(_) => (Action::Read, None, None),
        Subject::Completion(_) | Subject::Extension => return None,
    };
    let (principal, server, name) = (&viewer.principal, route.server().name(), request.name());
    let unchecked = Some(unchecked);
    let question = Question { principal, action, server, name, arguments, schema, unchecked };
    Some(policy.decide(&question))
}

fn name(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Allow => "allow",
        Verdict::Confirm => "confirm",
        Verdict::Approval(_) => "approval",
        Verdict::Deny(_) => "deny",
    }
}
