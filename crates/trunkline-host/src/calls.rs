//! From the proposals of one reply to their results: check, ask the user, and run them together.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use trunkline::model::{Content, ToolOutput};
use trunkline::{Client, Error, Outcome, Result, Tool};
use trunkline_config::wildcard;

use crate::catalog::Catalog;
use crate::message::{Part, Proposal, Told};
use crate::parties::Parties;
use crate::{Call, CallRecord, Consent, Event, present};

const MOST_AT_ONCE: usize = 16;

/// What the user has agreed to beforehand.
#[derive(Default)]
pub(crate) struct Agreed {
    pub(crate) patterns: Vec<String>,
    always: Vec<(String, Tool)>,
}

impl Agreed {
    async fn covers(&mut self, call: &Call, tool: &Tool, parties: &Parties) -> bool {
        if self.patterns.iter().any(|it| wildcard::matches(it, &call.tool))
            || self.always.iter().any(|(server, known)| *server == call.server && known == tool)
        {
            return true;
        }
        let consent = parties.user.consent(call).await;
        parties.trace(|steps| steps.consent(call, consent));
        if consent == Consent::Always {
            self.always.push((call.server.clone(), tool.clone()));
        }
        consent != Consent::No
    }
}

/// The calls of one reply. It is whole at every moment: a call that hasn't ended counts as
/// interrupted, so the conversation can go on wherever it is interrupted.
pub(crate) struct Round {
    pub(crate) records: Vec<CallRecord>,
    pub(crate) told: Vec<Told>,
    /// The definitions of the calls that passed their checks, until those calls end.
    open: Vec<Option<Tool>>,
}

impl Round {
    pub(crate) fn check(proposals: &[Proposal], catalog: &Catalog, parties: &Parties) -> Self {
        let mut round = Self { records: Vec::new(), told: Vec::new(), open: Vec::new() };
        for (index, proposal) in proposals.iter().enumerate() {
            let Proposal { id, name, .. } = proposal;
            let tool = catalog.offer.tool(name);
            let arguments = catalog.offer.arguments(name, &proposal.arguments);
            let call = Call {
                server: tool.map_or("", |tool| catalog.server_of(&tool.name())).into(),
                tool: tool.map_or_else(|| name.clone(), |tool| tool.name().into()),
                arguments: arguments.as_ref().map_or_else(|_| proposal.written(), Clone::clone),
            };
            let (outcome, detail) = (Outcome::Cancelled, String::new());
            round.records.push(CallRecord { call, outcome, detail, is_put_right: false });
            let (id, name) = (id.clone(), name.clone());
            round.told.push(Told { id, name, is_error: true, parts: Vec::new() });
            round.open.push(tool.cloned());
            match arguments {
                Ok(_) => round.note(index, &Err(unsent()), parties),
                Err(error) => round.end(index, &Err(error), parties),
            }
        }
        round
    }

    pub(crate) async fn run(
        &mut self,
        client: &Client,
        agreed: &mut Agreed,
        parties: &Arc<Parties>,
    ) {
        let mut cleared = Vec::new();
        for index in 0..self.open.len() {
            let (Some(tool), call) = (&self.open[index], &self.records[index].call) else {
                continue;
            };
            if agreed.covers(call, tool, parties).await {
                cleared.push((index, Arc::new(call.clone())));
            } else {
                let declined = Error::new(Outcome::Denied, "the user didn't agree to this call");
                self.end(index, &Err(declined), parties);
            }
        }
        let (mut waiting, mut running) = (cleared.into_iter(), stream::FuturesUnordered::new());
        loop {
            for (index, call) in waiting.by_ref().take(MOST_AT_ONCE - running.len()) {
                self.note(index, &Err(interrupted()), parties);
                running.push(async move { (index, send(call, client, parties).await) });
            }
            let Some((index, result)) = running.next().await else { return };
            self.end(index, &result, parties);
        }
    }

    /// Tells the user of the calls that an interruption ended.
    pub(crate) fn abandon(&self, parties: &Parties) {
        let open = self.records.iter().zip(&self.open).filter(|(_, tool)| tool.is_some());
        open.for_each(|(record, _)| parties.user.hear(Event::Ended(record)));
        self.trace(parties);
    }

    pub(crate) fn trace(&self, parties: &Parties) {
        for (record, told) in self.records.iter().zip(&self.told) {
            parties.trace(|steps| steps.result(record, told));
        }
    }

    fn end(&mut self, index: usize, result: &Result<ToolOutput>, parties: &Parties) {
        self.note(index, result, parties);
        self.open[index] = None;
        parties.user.hear(Event::Ended(&self.records[index]));
    }

    fn note(&mut self, index: usize, result: &Result<ToolOutput>, parties: &Parties) {
        let (record, told) = (&mut self.records[index], &mut self.told[index]);
        (record.outcome, record.detail) = match result {
            Ok(_) => (Outcome::Ok, String::new()),
            Err(error) => (error.outcome(), error.message().into()),
        };
        (told.is_error, told.parts) = (result.is_err(), tell(result, parties));
    }
}

async fn send(call: Arc<Call>, client: &Client, parties: &Arc<Parties>) -> Result<ToolOutput> {
    parties.user.hear(Event::Started(&call));
    let (user, running) = (parties.user.clone(), call.clone());
    let client = parties.asked_by(&call.server, client);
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

/// Only one provider has a flag for a failure, so the text says it. An error's details are the
/// operator's: they may hold a command line or a server's log.
fn tell(result: &Result<ToolOutput>, parties: &Parties) -> Vec<Part> {
    let show = |output| present::result(output, parties.model.provider(), parties.max_result_bytes);
    let error = match result {
        Ok(output) => return show(output),
        Err(error) => error,
    };
    let outcome = error.outcome();
    let mut parts = vec![Part::Text(format!("[The call failed: {outcome}. {}]", outcome.advice()))];
    if error.output().is_none_or(|output| output.text() != error.message()) {
        parts.extend(parties.present(&[Content::text(error.message())]));
    }
    parts.extend(error.output().into_iter().flat_map(show));
    parts
}
