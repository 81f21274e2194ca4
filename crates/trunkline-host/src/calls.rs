//! Runs the tool calls of one reply: validates them, asks for consent, and sends them concurrently.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use trunkline::model::{Content, ToolOutput};
use trunkline::{Client, Error, Outcome, Result, Tool};
use trunkline_config::wildcard;

use crate::catalog::Catalog;
use crate::context::HostContext;
use crate::message::{CallResult, Part, ProposedCall};
use crate::{Call, CallRecord, Consent, Event, render};

const MAX_CONCURRENT_CALLS: usize = 16;

/// What the user has agreed to beforehand.
#[derive(Default)]
pub(crate) struct Consents {
    pub(crate) patterns: Vec<String>,
    always: Vec<(String, Tool)>,
}

impl Consents {
    async fn allows(&mut self, call: &Call, tool: &Tool, context: &HostContext) -> bool {
        if self.patterns.iter().any(|it| wildcard::matches(it, &call.tool))
            || self.always.iter().any(|(server, known)| *server == call.server && known == tool)
        {
            return true;
        }
        let consent = context.user.consent(call).await;
        context.trace(|steps| steps.consent(call, consent));
        if consent == Consent::Always {
            self.always.push((call.server.clone(), tool.clone()));
        }
        consent != Consent::No
    }
}

/// The calls of one reply. Each always has a result, which is "interrupted" until the call ends, so the
/// conversation stays valid if the future is dropped.
pub(crate) struct CallBatch {
    pub(crate) records: Vec<CallRecord>,
    pub(crate) results: Vec<CallResult>,
    /// The definitions of the calls that passed their checks, until those calls end.
    pending: Vec<Option<Tool>>,
}

impl CallBatch {
    pub(crate) fn check(
        proposals: &[ProposedCall],
        catalog: &Catalog,
        context: &HostContext,
    ) -> Self {
        let mut batch = Self { records: Vec::new(), results: Vec::new(), pending: Vec::new() };
        for (index, proposal) in proposals.iter().enumerate() {
            let ProposedCall { id, name, .. } = proposal;
            let tool = catalog.offer.tool(name);
            let arguments = catalog.offer.arguments(name, &proposal.arguments);
            let call = Call {
                server: tool.map_or("", |tool| catalog.server_of(&tool.name())).into(),
                tool: tool.map_or_else(|| name.clone(), |tool| tool.name().into()),
                arguments: arguments.as_ref().map_or_else(|_| proposal.written(), Clone::clone),
            };
            let (outcome, detail) = (Outcome::Cancelled, String::new());
            batch.records.push(CallRecord { call, outcome, detail, is_corrected: false });
            let (id, name) = (id.clone(), name.clone());
            batch.results.push(CallResult { id, name, is_error: true, parts: Vec::new() });
            batch.pending.push(tool.cloned());
            match arguments {
                Ok(_) => batch.set_result(index, &Err(unsent()), context),
                Err(error) => batch.end(index, &Err(error), context),
            }
        }
        batch
    }

    pub(crate) async fn run(
        &mut self,
        client: &Client,
        consents: &mut Consents,
        context: &Arc<HostContext>,
    ) {
        let mut approved = Vec::new();
        for index in 0..self.pending.len() {
            let (Some(tool), call) = (&self.pending[index], &self.records[index].call) else {
                continue;
            };
            if consents.allows(call, tool, context).await {
                approved.push((index, Arc::new(call.clone())));
            } else {
                let declined = Error::new(Outcome::Denied, "the user didn't agree to this call");
                self.end(index, &Err(declined), context);
            }
        }
        let (mut waiting, mut running) = (approved.into_iter(), stream::FuturesUnordered::new());
        loop {
            for (index, call) in waiting.by_ref().take(MAX_CONCURRENT_CALLS - running.len()) {
                self.set_result(index, &Err(interrupted()), context);
                running.push(async move { (index, send(call, client, context).await) });
            }
            let Some((index, result)) = running.next().await else { return };
            self.end(index, &result, context);
        }
    }

    /// Tells the user of the calls that an interruption ended.
    pub(crate) fn abandon(&self, context: &HostContext) {
        let pending = self.records.iter().zip(&self.pending).filter(|(_, tool)| tool.is_some());
        pending.for_each(|(record, _)| context.user.hear(Event::Ended(record)));
        self.trace(context);
    }

    pub(crate) fn trace(&self, context: &HostContext) {
        for (record, result) in self.records.iter().zip(&self.results) {
            context.trace(|steps| steps.result(record, result));
        }
    }

    fn end(&mut self, index: usize, result: &Result<ToolOutput>, context: &HostContext) {
        self.set_result(index, result, context);
        self.pending[index] = None;
        context.user.hear(Event::Ended(&self.records[index]));
    }

    fn set_result(&mut self, index: usize, result: &Result<ToolOutput>, context: &HostContext) {
        let (record, sent) = (&mut self.records[index], &mut self.results[index]);
        (record.outcome, record.detail) = match result {
            Ok(_) => (Outcome::Ok, String::new()),
            Err(error) => (error.outcome(), error.message().into()),
        };
        (sent.is_error, sent.parts) = (result.is_err(), result_parts(result, context));
    }
}

async fn send(call: Arc<Call>, client: &Client, context: &Arc<HostContext>) -> Result<ToolOutput> {
    context.user.hear(Event::Started(&call));
    let (user, running) = (context.user.clone(), call.clone());
    let client = context.client_for_server(&call.server, client);
    let client = client.with_progress(move |it| user.hear(Event::Progress(&running, &it)));
    client.call(&call.tool, &call.arguments).await
}

/// Not `cancelled`, which says that the call may have partly run.
fn unsent() -> Error {
    Error::new(Outcome::Denied, "the user cancelled the call before it was sent")
}

fn interrupted() -> Error {
    Error::new(Outcome::Cancelled, "the user cancelled the call while it ran")
}

/// Only one provider has a flag for a failure, so the text says it. An error's details are left out,
/// since they may hold a command line or a server's log.
fn result_parts(result: &Result<ToolOutput>, context: &HostContext) -> Vec<Part> {
    let show = |output| render::result(output, context.model.provider(), context.max_result_bytes);
    let error = match result {
        Ok(output) => return show(output),
        Err(error) => error,
    };
    let outcome = error.outcome();
    let mut parts = vec![Part::Text(format!("[The call failed: {outcome}. {}]", outcome.advice()))];
    if error.output().is_none_or(|output| output.text() != error.message()) {
        parts.extend(context.render(&[Content::text(error.message())]));
    }
    parts.extend(error.output().into_iter().flat_map(show));
    parts
}
