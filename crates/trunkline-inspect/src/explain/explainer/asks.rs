//! Joins the rounds of an ask (elicitation, sampling or roots) into one call: a modern client's
//! retries, and a legacy server's requests in mid-call.

use std::borrow::Cow;

use trunkline::trace::{Link, Side};
use trunkline::wire::{Message, Object, Raw, Reply, Request, method};
use trunkline::{Outcome, Result};

use super::{Context, Explainer, ask_key, link_key, scope};
use crate::explain::bounded_table::Key;
use crate::explain::brief;
use crate::explain::pending_call::PendingCall;
use crate::explain::verdict::Verdict;
use crate::protocol::is_ask;

impl Explainer {
    pub(super) fn await_retry(&mut self, cx: &Context, mut call: PendingCall, reply: &Reply) {
        let asks = reply.object("inputRequests").unwrap_or_default();
        let asks = asks.iter().filter_map(|(_, ask)| ask.object()).map(|ask| {
            let params = ask.object("params").unwrap_or_default();
            question(&ask.text("method").unwrap_or_default(), &params)
        });
        let asked = brief(&asks.collect::<Vec<_>>().join("; "));
        let asked = if asked.is_empty() { "to be called again".into() } else { asked };
        call.note(format!("The server asked: {asked}"));
        call.set_fallback(Outcome::InputRequired, format!("No retry follows the ask: {asked}"));
        self.track(vec![retry(cx, &call.request, reply.text("requestState"))], call);
    }

    /// A legacy server asks for URL elicitation with an error, and the client simply calls again.
    pub(super) fn await_url(&mut self, cx: &Context, mut call: PendingCall, verdict: Verdict) {
        call.note(format!("The server asked for a visit to a page: {}", verdict.detail));
        call.fallback = Some(verdict);
        self.track(vec![retry(cx, &call.request, None), url_asks(cx)], call);
    }

    pub(super) fn join_rounds(&mut self, cx: &Context, call: &mut PendingCall) {
        if !call.request.is_retry() && !self.calls.has(url_asks(cx)) {
            return;
        }
        let state = call.request.params().text("requestState");
        match self.calls.take(retry(cx, &call.request, state)) {
            Some(earlier) => {
                (call.position, call.evidence) = (earlier.position, earlier.evidence);
                call.rounds = earlier.rounds.saturating_add(1);
            }
            None if call.request.is_retry() => call.note(
                "It is a retry, but no open ask in the file has its state and arguments".into(),
            ),
            None => {}
        }
        for (_, answer) in call.request.answers().unwrap_or_default().iter() {
            call.note(answered(&answer.object().unwrap_or_default()));
        }
    }

    /// An ask that names no call belongs to the oldest call, read or get that is running.
    pub(super) fn on_ask(&mut self, cx: &Context, id: &Raw, request: &Request) {
        let asked = question(request.method(), request.params());
        self.arrow(cx, false, asked.clone());
        let owner = cx.exchange.filter(|it| self.calls.has(*it)).unwrap_or(cx.scope);
        let call = self.calls.get_mut(owner).filter(|_| is_ask(request.method()));
        let owner = call.and_then(|call| {
            call.rounds = call.rounds.saturating_add(1);
            call.note(format!("The server asked: {asked}"));
            let detail = format!("No answer follows the ask: {asked}");
            call.set_fallback(Outcome::InputRequired, detail);
            if owner == cx.scope { call.id.as_ref().map(|id| cx.id(id)) } else { Some(owner) }
        });
        self.asks.set(ask_key(cx.scope, id), 0, owner);
    }

    pub(super) fn on_ask_answer(&mut self, cx: &Context, id: Option<Raw>, answer: &Result<Reply>) {
        let text = match answer {
            Ok(reply) => answered(reply),
            Err(error) => format!("The client refused: {}", brief(error.message())),
        };
        let owner = id.and_then(|id| self.asks.take(ask_key(cx.scope, &id))).flatten();
        if let Some(call) = owner.and_then(|key| self.calls.get_mut(key)) {
            call.fallback = None;
            call.note(text.clone());
        }
        self.arrow(cx, true, text);
    }

    /// Who sent a message, where the file doesn't say.
    pub(in crate::explain) fn sender(&self, link: &Link, message: Option<&Message>) -> Side {
        let is_servers = match message {
            Some(Message::Request(_, request)) => is_ask(request.method()),
            Some(Message::Batch(_)) | None => false,
            Some(Message::Notification(it)) => {
                [method::PROGRESS, method::LOG, method::ACKNOWLEDGED].contains(&it.method())
                    || ["tools", "prompts", "resources", "elicitation"]
                        .iter()
                        .any(|topic| it.method().starts_with(&format!("notifications/{topic}/")))
            }
            // Each side numbers its own requests, so a call and its ask may share an id.
            Some(Message::Response(id, answer)) => {
                let ask = id.as_ref().map(|id| ask_key(scope(link_key(link), None), id));
                let is_answer = |reply: &Reply| {
                    ["action", "role", "roots"].iter().any(|it| reply.get(it).is_some())
                };
                !(ask.is_some_and(|key| self.asks.has(key))
                    && answer.as_ref().ok().is_none_or(is_answer))
            }
        };
        if is_servers { Side::Server } else { Side::Client }
    }
}

/// A retry may come on another link, as it does from a command that is run again.
fn retry(cx: &Context, request: &Request, state: Option<Cow<'_, str>>) -> Key {
    Key::of(("retry", &cx.client, &cx.server, request.digest(), state))
}

fn url_asks(cx: &Context) -> Key {
    Key::of(("visits", cx.peer))
}

fn question(name: &str, params: &Object) -> String {
    brief(&params.text("message").map_or(name.into(), |message| format!("{name} \"{message}\"")))
}

/// What the user typed is left out: it may be private, and no outcome depends on it.
fn answered(answer: &Object) -> String {
    let action = answer.text("action").map(|action| format!(": {}", brief(&action)));
    format!("The client answered{}", action.unwrap_or_default())
}
