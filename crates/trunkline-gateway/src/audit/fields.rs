//! The fields of each kind of record, apart from those that link it into the chain.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_config::AuditArguments;
use trunkline_redact::SecretSchema;

use super::key::Key;
use super::redact::{self, HiddenValues};

/// A request, and what the guard has learned about it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CallDetails<'a> {
    /// `None` before authentication.
    pub(crate) principal: Option<&'a Principal>,
    pub(crate) server: Option<&'a str>,
    pub(crate) method: &'a str,
    /// The server's own name for the tool or prompt, or the resource's URI.
    pub(crate) name: &'a str,
    pub(crate) arguments: Option<&'a Raw>,
    /// The arguments that the tool's schema marks as secret.
    pub(crate) secrets: Option<&'a SecretSchema>,
    /// The policy's deciding rule.
    pub(crate) rule: Option<&'a str>,
    /// The approval that the call waits for or uses.
    pub(crate) approval: Option<&'a str>,
    pub(crate) approvers: &'a [String],
    /// Whether the caller's user confirmed the call.
    pub(crate) confirmed: bool,
    /// What a policy that only logs would have done.
    pub(crate) would_have: Option<&'a str>,
    /// The step of the guard that it has reached. Only a refusal records it.
    pub(crate) step: Option<GuardStep>,
}

/// The guard's steps, in order. The record of a refusal names the one that refused, as `step`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GuardStep {
    /// Checks the caller's credential.
    Authenticate,
    /// Applies the rate limit.
    Limit,
    /// Looks the name up among what the caller may see.
    Route,
    /// Checks the definition against its pin.
    Trust,
    /// Checks the arguments against the schema.
    Validate,
    /// Evaluates the policy.
    Decide,
    /// Gets the confirmation or approval that the policy requires.
    Consent,
}

impl CallDetails<'_> {
    /// The `method` of a request that was refused before its message was read.
    pub(super) const UNREAD: &'static str = "authenticate";

    pub(crate) fn unread(step: GuardStep) -> Self {
        Self { method: Self::UNREAD, step: Some(step), ..Self::default() }
    }
}

/// The outcome and the reason of a call that didn't run.
pub(super) type Refusal<'a> = (Outcome, &'a str);

/// A record's JSON members, serialised on one line, each preceded by a comma.
pub(super) struct RecordFields(pub(super) Vec<u8>);

impl RecordFields {
    pub(super) fn call(
        call: &CallDetails<'_>,
        refusal: Option<Refusal>,
        key: &Key,
        mode: AuditArguments,
    ) -> Self {
        let mut fields = Self::of_type(if refusal.is_some() { "refusal" } else { "intent" });
        fields.put_some("principal", call.principal.map(|it| redact::truncate(it.name(), key)));
        fields.put_some("server", call.server.map(|it| redact::text(it, key)));
        fields.put("method", &redact::text(call.method, key));
        fields.put("name", &redact::text(call.name, key));

        let mut hidden = HiddenValues::default();
        match (call.arguments, mode) {
            (None, _) => {}
            (Some(arguments), AuditArguments::Redacted) => {
                hidden =
                    redact::write_value(arguments, call.secrets, key, fields.name("arguments"));
            }
            (Some(arguments), _) => {
                hidden.add(arguments);
                fields.put("digest", &key.digest(arguments.json()));
            }
        }

        fields.put_some("rule", call.rule.map(|it| redact::truncate(it, key)));
        fields.put_some("approval", call.approval);
        fields.put_some("approvers", Some(call.approvers).filter(|it| !it.is_empty()));
        fields.put_some("confirmed", call.confirmed.then_some(true));
        fields.put_some("would_have", call.would_have);
        if let Some((outcome, reason)) = refusal {
            fields.put_some("step", call.step);
            fields.put("outcome", &outcome);
            fields.put("reason", &hidden.redact_reason(reason, key));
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
        redact::write_value(details, None, key, fields.name("details"));
        fields
    }

    pub(super) fn with_count(mut self, count: u64) -> Self {
        self.put("count", &count);
        self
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
