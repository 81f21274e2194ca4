//! Turns a call into the fields of its record, on another thread if that is costly.

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::work;
use trunkline_config::AuditArguments;

use super::fields::{CallDetails, RecordFields, Refusal};
use super::key::Key;

#[derive(Clone)]
pub(super) struct Describer {
    pub(super) key: Arc<Key>,
    pub(super) mode: AuditArguments,
}

impl Describer {
    /// On this thread, whatever it takes.
    pub(super) fn call(&self, call: &CallDetails<'_>, refusal: Option<Refusal>) -> RecordFields {
        RecordFields::call(call, refusal, &self.key, self.mode)
    }

    pub(super) async fn call_of_any_size(
        &self,
        call: &CallDetails<'_>,
        refusal: Option<Refusal<'_>>,
    ) -> RecordFields {
        let size = call.method.len()
            + call.name.len()
            + call.arguments.map_or(0, |it| it.json().len())
            + refusal.map_or(0, |(_, reason)| reason.len());
        if size < work::LARGE
            && let Some(fields) = work::try_inline(|| self.call(call, refusal))
        {
            return fields;
        }
        let owner = call.principal.map_or("", Principal::name);
        Box::pin(work::offload(owner, self.job(call, refusal))).await
    }

    /// [`Describer::call`], with its own copy of what it reads.
    fn job(
        &self,
        call: &CallDetails<'_>,
        refusal: Option<Refusal>,
    ) -> impl FnOnce() -> RecordFields + Send + use<> {
        let CallDetails { confirmed, step, .. } = *call;
        let (describer, approvers) = (self.clone(), call.approvers.to_vec());
        let (principal, arguments) = (call.principal.cloned(), call.arguments.cloned());
        let (secrets, refusal) = (call.secrets.cloned(), refusal.map(|it| (it.0, it.1.to_owned())));
        let [method, name] = [call.method, call.name].map(String::from);
        let [server, rule, approval, would_have] =
            [call.server, call.rule, call.approval, call.would_have].map(|it| it.map(String::from));
        move || {
            let call = CallDetails {
                principal: principal.as_ref(),
                server: server.as_deref(),
                method: &method,
                name: &name,
                arguments: arguments.as_ref(),
                secrets: secrets.as_ref(),
                rule: rule.as_deref(),
                approval: approval.as_deref(),
                approvers: &approvers,
                confirmed,
                would_have: would_have.as_deref(),
                step,
            };
            describer.call(&call, refusal.as_ref().map(|(outcome, reason)| (*outcome, &**reason)))
        }
    }
}
