//! What the audit log is told of one request. Each step adds what it has learned.

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Request, method};
use trunkline::{Error, Outcome, Result};

use super::consent::Grant;
use crate::audit::{Act, Audit, Step, Ticket, secrets_of};
use crate::catalog::{Catalog, Route, Subject, Viewer};
use crate::policy::{Action, Question};
use crate::telemetry::Watch;
use crate::upstream::{Entry, Upstream};

pub(super) struct Trail {
    principal: Principal,
    /// As the client sent it.
    request: Request,
    server: Option<Arc<Upstream>>,
    entry: Option<Arc<Entry>>,
    /// The server's own spelling of a resource's URI.
    uri: Option<String>,
    is_hidden: bool,
    pub(super) step: Step,
    pub(super) rule: Option<Arc<str>>,
    pub(super) would_have: Option<&'static str>,
    pub(super) grant: Grant,
}

impl Trail {
    pub(super) fn of(request: &Request, viewer: &Viewer) -> Self {
        Self {
            principal: viewer.principal.clone(),
            request: request.clone(),
            server: None,
            entry: None,
            uri: None,
            is_hidden: false,
            step: Step::Limit,
            rule: None,
            would_have: None,
            grant: Grant::default(),
        }
    }

    pub(super) fn note_route(&mut self, route: &Route) {
        self.server = Some(route.server().clone());
        match route.subject() {
            Subject::Tool(entry) | Subject::Prompt(entry) => self.entry = Some(entry.clone()),
            Subject::Resource(_) => self.uri = Some(route.request().name().to_owned()),
            Subject::Completion(_) | Subject::Discovery | Subject::Extension => {}
        }
    }

    /// The caller is told that it doesn't exist. The log says what it was.
    pub(super) fn note_hidden(&mut self, catalog: &Catalog, viewer: &Viewer) {
        let name = self.request.name();
        let (list, action) = match self.request.method() {
            method::CALL_TOOL => (List::Tools, Action::Call),
            method::GET_PROMPT => (List::Prompts, Action::Get),
            method::READ_RESOURCE => {
                (self.server, self.uri) = catalog.named_server(name).unzip();
                return self.note_denial(Action::Read, viewer);
            }
            _ => return,
        };
        if let Some(row) = catalog.table(list, &self.principal).get(name) {
            (self.server, self.entry) = (Some(row.server.clone()), Some(row.entry.clone()));
            self.note_denial(action, viewer);
        }
    }

    /// Tells monitoring what the request has turned out to be for.
    pub(super) fn tell(&self, watch: &mut Watch<'_>) {
        if let Some(server) = &self.server {
            watch.found(server, self.entry.as_ref(), self.request.name());
        }
    }

    /// Whether it is the policy that hides it, and by which rule.
    fn note_denial(&mut self, action: Action, viewer: &Viewer) {
        let (Some(policy), Some(server)) = (viewer.policy(), &self.server) else { return };
        let (principal, server, name) = (&self.principal, server.name(), self.own_name());
        if !policy.could_allow(principal, action, server, name) {
            let arguments = self.request.arguments();
            let schema = self.entry.as_ref().and_then(|entry| entry.input_schema.as_ref());
            let question = Question { principal, action, server, name, arguments, schema };
            (self.is_hidden, self.rule) = (true, policy.decide(&question).rule);
        }
    }

    /// `None` for a request that isn't audited. If the intent can't be written, the call must not run.
    pub(super) async fn intend(&self, audit: &Audit) -> Result<Option<Ticket>> {
        if !self.is_audited() {
            return Ok(None);
        }
        audit.intent(&self.act()).await.map(Some).map_err(|_| {
            Error::new(
                Outcome::Denied,
                "Denied: the gateway can't write its audit log, so nothing runs.",
            )
        })
    }

    pub(super) async fn refused(&self, audit: &Audit, outcome: Outcome, reason: &str) {
        if self.is_audited() {
            let reason =
                if self.is_hidden { "the policy hides it from this caller" } else { reason };
            audit.refusal(&self.act(), outcome, reason).await;
        }
    }

    pub(super) fn flooded(&self, audit: &Audit, error: &Error) {
        audit.flood(&self.act(), error.outcome(), "past the rate limit");
    }

    /// A completion is sent for every keystroke, and runs nothing.
    fn is_audited(&self) -> bool {
        self.request.method() != method::COMPLETE
    }

    fn own_name(&self) -> &str {
        let known = self.entry.as_ref().map(|entry| &*entry.name).or(self.uri.as_deref());
        known.unwrap_or(self.request.name())
    }

    fn act(&self) -> Act<'_> {
        Act {
            principal: Some(&self.principal),
            server: self.server.as_ref().map(|server| server.name()),
            method: self.request.method(),
            name: self.own_name(),
            arguments: self.request.arguments(),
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
