//! Sends a recording's requests to a server again, and compares the responses.

use std::collections::HashMap;

use trunkline::Result;
use trunkline::client::Connection;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::List;
use trunkline::wire::{Object, Raw, Reply, Request, method};

use super::compare::{Difference, differences};
use super::json_path::{JsonPath, Segment};
use super::matching::{describe, identity, is_redacted};
use super::normalise::{normalise, normalise_ask};
use super::recording::{Call, Recording, Round};
use crate::protocol::filter_members;

/// The result of sending one recorded call again.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Resent {
    /// Its method.
    pub method: String,
    /// The tool, prompt or resource that it names, or nothing.
    pub name: String,
    /// The request in a few words.
    pub description: String,
    /// Whether it was sent, and what differs.
    pub verdict: Verdict,
}

/// Whether a call was sent again, and the result.
#[derive(Debug, Clone)]
pub enum Verdict {
    /// It was sent. With no differences the answer is the recorded one.
    Sent(Vec<Difference>),
    /// It wasn't sent, for this reason.
    Skipped(&'static str),
}

impl Resent {
    /// Whether calls were recorded and none was sent. Discovery and lists don't count, since a client
    /// sends those in any case.
    pub fn are_all_skipped(report: &[Self]) -> bool {
        let is_call =
            |it: &&Self| it.method != method::DISCOVER && List::of_method(&it.method).is_none();
        let mut calls = report.iter().filter(is_call).peekable();
        calls.peek().is_some() && calls.all(|call| matches!(call.verdict, Verdict::Skipped(_)))
    }
}

impl Recording {
    /// Whether a request names this, or has it as its method.
    pub fn has(&self, name: &str) -> bool {
        self.calls.iter().any(|call| call.is_named(name))
    }

    /// Sends the calls one at a time, in their order. Nothing under an `ignored` path is compared.
    /// A call that may have an effect is sent only if `allowed` has its name or method, or is
    /// `None`.
    pub async fn resend(
        &self,
        server: &Connection,
        allowed: Option<&[String]>,
        ignored: &[JsonPath],
    ) -> Vec<Resent> {
        let mut run = Resender { server, allowed, ignored, cursors: HashMap::new() };
        let mut report = Vec::new();
        for call in &self.calls {
            report.push(Resent {
                method: call.request.method().into(),
                name: call.request.name().into(),
                description: describe(&call.request),
                verdict: run.resend(call).await,
            });
        }
        report
    }
}

impl Call {
    fn is_named(&self, name: &str) -> bool {
        !name.is_empty() && [self.request.name(), self.request.method()].contains(&name)
    }

    /// A read that elicited input may act on the answer, so it doesn't count.
    fn only_reads(&self) -> bool {
        let method = self.request.method();
        let reads = [method::DISCOVER, method::READ_RESOURCE, method::GET_PROMPT, method::COMPLETE];
        (List::of_method(method).is_some() || reads.contains(&method))
            && !self.request.is_retry()
            && self.rounds.iter().all(|round| round.answers.is_none())
    }

    fn is_redacted(&self) -> bool {
        let answers = self.rounds.iter().filter_map(|round| round.answers.as_ref());
        let mut objects = answers.chain([self.request.params()]);
        is_redacted(&identity(&self.request)) || objects.any(|it| is_redacted(&it.into()))
    }

    /// The rounds up to the first ask that the client didn't answer.
    fn repeatable_rounds(&self) -> &[Round] {
        let answered = self.rounds.iter().take_while(|round| round.answers.is_some()).count();
        &self.rounds[..self.rounds.len().min(answered + 1)]
    }
}

struct Resender<'a> {
    server: &'a Connection,
    allowed: Option<&'a [String]>,
    ignored: &'a [JsonPath],
    /// Maps a method and a recorded cursor to the cursor that the server gave this time, if any.
    cursors: HashMap<(String, Raw), Option<Raw>>,
}

impl Resender<'_> {
    async fn resend(&mut self, call: &Call) -> Verdict {
        let is_allowed = self.allowed.is_none_or(|names| names.iter().any(|it| call.is_named(it)));
        if !is_allowed && !call.only_reads() {
            return Verdict::Skipped("it may have an effect, so it needs --call or --call-all");
        }
        if call.is_redacted() {
            return Verdict::Skipped("a value in it was redacted");
        }
        let Some(request) = self.prepare(call) else {
            return Verdict::Skipped("the list ended before this page");
        };
        let rounds = call.repeatable_rounds();
        let responses = match request.method() {
            method::DISCOVER => vec![Ok(Reply::complete(self.server.discovery().clone()))],
            _ => self.send(request, rounds).await,
        };
        let cursor = |response: &Result<Reply>| response.as_ref().ok()?.get("nextCursor").cloned();
        if let Some(recorded) = rounds.last().and_then(|round| cursor(&round.response)) {
            let page = (call.request.method().to_owned(), recorded);
            self.cursors.insert(page, responses.last().and_then(cursor));
        }
        let (method, across_eras) = (call.request.method(), call.era != self.server.era());
        let recorded = normalise(method, across_eras, rounds.iter().map(|round| &round.response));
        let now = normalise(method, across_eras, responses.iter());
        Verdict::Sent(differences(JsonPath::default(), &recorded, &now, self.ignored))
    }

    fn prepare(&self, call: &Call) -> Option<Request> {
        let mut request = call.request.clone();
        *request.meta_mut() = filter_members(call.request.meta(), |_, value| !is_redacted(value));
        if let Some(cursor) = request.params().get("cursor")
            && let Some(current) = self.cursors.get(&(request.method().into(), cursor.clone()))
        {
            request.params_mut().insert("cursor", current.clone()?);
        }
        Some(request)
    }

    /// Retries with the recorded answers, as long as the server asks only what it asked before.
    async fn send(&self, mut request: Request, rounds: &[Round]) -> Vec<Result<Reply>> {
        let mut unused = Vec::new();
        for (index, round) in rounds.iter().enumerate() {
            // The round that this led to may be missing from a file that was cut short.
            let answers = round.answers.as_ref().filter(|_| index + 1 < rounds.len());
            for (key, ask) in round.asks().iter() {
                let answer = answers.and_then(|it| it.get(key));
                unused.push((unused.len(), normalise_ask(ask), answer));
            }
        }
        let (mut responses, mut idle_rounds) = (Vec::new(), 0);
        loop {
            let response = self.server.call(request.clone(), Caller::new(Principal::local())).await;
            responses.push(response.clone());
            let Some(reply) = response.ok().filter(Reply::needs_input) else { return responses };
            let asks = reply.object("inputRequests").unwrap_or_default();
            let mut answers = Object::new();
            for (key, ask) in asks.iter() {
                let at = unused.iter().position(|(index, recorded, _)| {
                    let path = JsonPath(vec![Segment::Key("asks".into()), Segment::Index(*index)]);
                    differences(path, recorded, &normalise_ask(ask), self.ignored).is_empty()
                });
                match at.and_then(|at| unused.remove(at).2) {
                    Some(answer) => answers.insert(key.to_owned(), answer.clone()),
                    None => return responses,
                }
            }
            let params = request.params_mut();
            params.remove("requestState");
            params.remove("inputResponses");
            if let Some(state) = reply.get("requestState") {
                params.insert("requestState", state.clone());
            }
            if answers.is_empty() {
                idle_rounds += 1;
                if idle_rounds >= rounds.len() {
                    return responses;
                }
            } else {
                params.insert("inputResponses", answers);
            }
        }
    }
}
