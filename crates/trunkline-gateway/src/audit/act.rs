//! What a record says, apart from its place in the chain.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_redact::SecretSchema;

use super::key::Key;
use super::redact::{self, ValueWriter};
use crate::config::AuditArguments;

/// A request, and what the guard has learned about it.
#[derive(Debug, Clone, Copy, Default)]
#[doc(hidden)]
pub struct Act<'a> {
    /// Who asked, if that is known.
    pub principal: Option<&'a Principal>,
    /// The server that it is for.
    pub server: Option<&'a str>,
    /// Such as `tools/call`.
    pub method: &'a str,
    /// The server's own name for the tool or prompt, or the resource's URI.
    pub name: &'a str,
    /// As the caller sent them.
    pub arguments: Option<&'a Raw>,
    /// The arguments that the tool's schema marks as secret.
    pub secrets: Option<&'a SecretSchema>,
    /// The policy's deciding rule.
    pub rule: Option<&'a str>,
    /// The approval that the call waits for or uses.
    pub approval: Option<&'a str>,
    /// Who gave that approval.
    pub approvers: &'a [String],
    /// Whether the caller's user confirmed the call.
    pub confirmed: bool,
    /// What a policy that only logs would have done.
    pub would_have: Option<&'a str>,
    /// The step of the guard that it has reached. Only a refusal records it.
    pub step: Option<Step>,
}

/// What a request passes on its way through the guard, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[doc(hidden)]
pub enum Step {
    /// Who is calling.
    Authenticate,
    /// Whether they call too often.
    Limit,
    /// Whether it exists for them.
    Route,
    /// Whether it matches its pin.
    Trust,
    /// Whether the arguments fit.
    Validate,
    /// What the policy says.
    Decide,
    /// Whether a person has said yes.
    Consent,
}

impl Act<'_> {
    /// The `method` of a request that was turned away before its message was read.
    pub const UNREAD: &'static str = "authenticate";

    pub(crate) fn at_the_door(step: Step) -> Self {
        Self { method: Self::UNREAD, step: Some(step), ..Self::default() }
    }
}

/// Members of a JSON object, each after a comma, with no line break in them.
pub(super) struct Fields(Vec<u8>);

impl Fields {
    pub(super) fn act(
        kind: &str,
        act: &Act<'_>,
        refusal: Option<(Outcome, &str)>,
        key: &Key,
        mode: AuditArguments,
    ) -> Self {
        let mut fields = Self::of_type(kind);
        fields.put_some("principal", act.principal.map(|it| redact::cut(it.name(), key)));
        fields.put_some("server", act.server.map(|it| redact::text(it, key)));
        fields.put("method", &redact::text(act.method, key));
        fields.put("name", &redact::text(act.name, key));

        let mut writer = ValueWriter::new(key);
        match (act.arguments, mode) {
            (None, _) => {}
            (Some(arguments), AuditArguments::Redacted) => {
                writer.write(arguments, act.secrets, fields.name("arguments"));
            }
            (Some(arguments), _) => {
                writer.withhold(arguments);
                fields.put("digest", &key.digest(arguments.json()));
            }
        }

        fields.put_some("rule", act.rule.map(|it| redact::cut(it, key)));
        fields.put_some("approval", act.approval);
        fields.put_some("approvers", Some(act.approvers).filter(|it| !it.is_empty()));
        fields.put_some("confirmed", act.confirmed.then_some(true));
        fields.put_some("would_have", act.would_have);
        if let Some((outcome, reason)) = refusal {
            fields.put_some("step", act.step);
            fields.put("outcome", &outcome);
            fields.put("reason", &writer.reason(reason));
        }
        fields
    }

    pub(super) fn outcome(intent: u64, outcome: Outcome, duration: Duration) -> Self {
        let mut fields = Self::of_type("outcome");
        fields.put("intent", &intent);
        fields.put("outcome", &outcome);
        fields.put("duration_us", &duration.as_micros());
        fields
    }

    pub(super) fn event(kind: &str, details: &Raw, key: &Key) -> Self {
        let mut fields = Self::of_type("event");
        fields.put("event", kind);
        ValueWriter::new(key).write(details, None, fields.name("details"));
        fields
    }

    pub(super) fn counted(mut self, count: u64) -> Self {
        self.put("count", &count);
        self
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn to_object(&self) -> Option<Object> {
        let members = str::from_utf8(&self.0).ok()?.strip_prefix(',')?;
        Raw::parse(&format!("{{{members}}}")).ok()?.object()
    }

    fn of_type(kind: &str) -> Self {
        let mut fields = Self(Vec::with_capacity(256));
        fields.put("type", kind);
        fields
    }

    fn put(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        // Text and numbers always serialise, and a `Vec` takes every write.
        let _ = serde_json::to_writer(self.name(name), value);
    }

    fn put_some(&mut self, name: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.put(name, &value);
        }
    }

    /// Starts a member. Its value is to be written to what this returns.
    fn name(&mut self, name: &str) -> &mut Vec<u8> {
        for part in [",\"", name, "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        &mut self.0
    }
}
