//! The audit entry of one request, to which each step adds what it has learned.

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Raw, Request, method};
use trunkline::{Error, Outcome, work};
use trunkline_policy::{Action, Question, Verdict};

use super::consent::Grant;
use crate::audit::{Audit, CallDetails, GuardStep, secrets_of};
use crate::catalog::{Catalog, Route, Target, Viewer};
use crate::telemetry::Observation;
use crate::upstream::{ListEntry, Upstream};

/// A hidden call with larger arguments is refused without finding the rule that would deny it.
const MAX_EXPLAINED_BYTES: usize = 64 << 10;

pub(super) struct AuditEntry {
    principal: Principal,
    /// As the client sent it, but for arguments that were converted.
    request: Request,
    server: Option<Arc<Upstream>>,
    entry: Option<Arc<ListEntry>>,
    /// A resource's URI, or what is being completed. In the server's own spelling once that is known.
    name: Option<String>,
    is_hidden: bool,
    pub(super) step: GuardStep,
    pub(super) rule: Option<Arc<str>>,
    pub(super) would_have: Option<&'static str>,
    pub(super) grant: Grant,
}

impl AuditEntry {
    pub(super) fn of(request: &Request, viewer: &Viewer) -> Self {
        Self {
            principal: viewer.principal.clone(),
            request: request.clone(),
            server: None,
            entry: None,
            name: completed(request),
            is_hidden: false,
            step: GuardStep::Limit,
            rule: None,
            would_have: None,
            grant: Grant::default(),
        }
    }

    pub(super) fn set_route(&mut self, route: &Route) {
        self.server = Some(route.server().clone());
        match route.target() {
            Target::Tool(entry) | Target::Prompt(entry) => self.entry = Some(entry.clone()),
            Target::Resource(_) => self.name = Some(route.request().name().to_owned()),
            Target::Completion(_) => self.name = completed(route.request()),
            Target::Extension => {}
        }
    }

    pub(super) fn set_arguments(&mut self, converted: Raw) {
        self.request.params_mut().insert("arguments", converted);
    }

    /// Records what an unroutable name really is, though the caller is told that it doesn't exist.
    /// Returns a reason for the caller if it is hidden only because their groups aren't known.
    pub(super) async fn explain_hidden(
        &mut self,
        catalog: &Catalog,
        viewer: &Viewer,
    ) -> Option<String> {
        let name = self.request.name();
        let (list, action) = match self.request.method() {
            method::CALL_TOOL => (List::Tools, Action::Call),
            method::GET_PROMPT => (List::Prompts, Action::Get),
            method::READ_RESOURCE => {
                (self.server, self.name) = catalog.named_server(name).unzip();
                return self.explain_denial(Action::Read, viewer).await;
            }
            _ => return None,
        };
        let table = catalog.routing_table(list, name, &self.principal).await;
        let row = table.get(name)?;
        (self.server, self.entry) = (Some(row.server.clone()), Some(row.entry.clone()));
        self.explain_denial(action, viewer).await
    }

    /// Gives metrics and spans the server and the item.
    pub(super) fn report_to(&self, watch: &mut Observation<'_>) {
        if let Some(server) = &self.server {
            watch.set_target(server, self.entry.as_ref(), self.request.name());
        }
    }

    /// Records whether it is the policy that hides it, and by which rule.
    async fn explain_denial(&mut self, action: Action, viewer: &Viewer) -> Option<String> {
        viewer.policy()?;
        let (server, name) = (self.server.clone()?, self.own_name().to_owned());
        let (arguments, entry) = (self.request.arguments().cloned(), self.entry.clone());
        let explain = move |viewer: &Viewer| {
            let (policy, principal, server) = (viewer.policy()?, &viewer.principal, server.name());
            if policy.could_allow(principal, action, server, &name) {
                return None;
            }
            let mut question = Question::new(principal, action, server, &name);
            question.arguments = arguments.as_ref();
            question.schema = entry.as_ref().and_then(|entry| entry.input_schema.as_ref());
            let is_small =
                question.arguments.is_none_or(|it| it.json().len() <= MAX_EXPLAINED_BYTES);
            let may_be_told = principal.all_groups().is_none()
                && policy.could_allow(&Principal::new(principal.name(), []), action, server, &name);
            Some((is_small.then(|| policy.decide(&question)), is_small && may_be_told))
        };
        let explained = work::compute(viewer.principal.name(), 0, viewer.clone(), explain).await;
        let (decision, may_be_told) = explained.0?;
        self.is_hidden = !may_be_told;
        let decision = decision?;
        self.rule = decision.rule;
        match decision.verdict {
            Verdict::Deny(reason) if may_be_told => Some(reason),
            _ => None,
        }
    }

    pub(super) async fn refused(&self, audit: &Audit, outcome: Outcome, reason: &str) {
        let reason = if self.is_hidden { "the policy hides it from this caller" } else { reason };
        audit.refusal(&self.details(), outcome, reason).await;
    }

    pub(super) fn rate_limited(&self, audit: &Audit, error: &Error) {
        audit.repeated_refusal(&self.details(), error.outcome(), "past the rate limit");
    }

    fn own_name(&self) -> &str {
        let known = self.entry.as_ref().map(|entry| &*entry.name).or(self.name.as_deref());
        known.unwrap_or(self.request.name())
    }

    pub(super) fn details(&self) -> CallDetails<'_> {
        CallDetails {
            principal: Some(&self.principal),
            server: self.server.as_ref().map(|server| server.name()),
            method: self.request.method(),
            name: self.own_name(),
            arguments: match self.request.method() {
                method::COMPLETE => self.request.params().get("argument"),
                _ => self.request.arguments(),
            },
            secrets: secrets_of(self.request.method(), self.entry.as_ref().map(|it| &it.secrets)),
            rule: self.rule.as_deref(),
            approval: self.grant.approval.as_deref(),
            approvers: &self.grant.approvers,
            confirmed: self.grant.confirmed,
            would_have: self.would_have,
            step: Some(self.step),
        }
    }
}

/// The prompt or the template that a completion is for.
fn completed(request: &Request) -> Option<String> {
    let reference =
        (request.method() == method::COMPLETE).then(|| request.params().object("ref"))??;
    let is_prompt = reference.text("type").is_some_and(|it| it == "ref/prompt");
    reference.text(if is_prompt { "name" } else { "uri" }).map(String::from)
}
