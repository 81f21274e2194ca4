//! How calls end: with a verdict, by cancellation, with their link, or for want of room.

use trunkline::Outcome;
use trunkline::model::List;
use trunkline::trace::Side;
use trunkline::wire::{Object, Request, code, method};

use super::{At, Explainer, id_on_link};
use crate::explain::pending::{INITIALIZE, Pending};
use crate::explain::table::{Key, MOST_ROWS};
use crate::explain::verdict::Verdict;
use crate::explain::{Entry, Layer, Mark, Place, brief, header};

impl Explainer {
    pub(super) fn keep(&mut self, keys: Vec<Key>, call: Pending) {
        for oldest in self.calls.insert(keys, call.bytes(), call) {
            let why = format!(
                "No answer came before the limit of {MOST_ROWS} open calls, or of their size, was reached"
            );
            self.abandon(oldest, &why);
        }
    }

    /// Reports a call, unless it is a refused opening: what follows decides whether that is a fault.
    pub(super) fn conclude(&mut self, mut call: Pending, verdict: Verdict, at: Option<Place>) {
        let refused = Key::of(("refused", call.peer));
        if call.may_fall_back(&verdict) {
            // The probe's answer came late, after the client had gone on to `initialize`.
            let is_late = call.request.method() == INITIALIZE
                && verdict.code == Some(code::UNSUPPORTED_VERSION)
                && call.headers.is_none()
                && self.discovered.has(call.link);
            call.fallback = Some(verdict);
            return if is_late { self.excuse(call) } else { self.keep(vec![refused], call) };
        }
        if self.is_undeclared_list(&call)
            && (verdict.code.is_some() || verdict.outcome == Outcome::Cancelled)
        {
            let mut excused =
                Verdict::new(Outcome::Ok, "No fault: the server doesn't declare this list");
            excused.layer = (Layer::Protocol, Mark::Refused);
            excused.evidence.push(verdict.detail);
            return self.report(call, excused, at);
        }
        // Another client's call may end between a refused probe and its handshake.
        if !call.is_opening() {
            return self.report(call, verdict, at);
        }
        let is_open = verdict.outcome == Outcome::Ok;
        let mut earlier = self.calls.take_all(refused);
        if is_open && call.request.method() == INITIALIZE {
            earlier.extend(self.calls.take_all(Key::of(("probe", call.peer))));
        } else if is_open {
            self.discovered.set(call.link, 0, ());
        }
        for opening in earlier {
            let has_fallen_back =
                opening.request.method() == method::DISCOVER && call.request.method() == INITIALIZE;
            let was_refused = opening.fallback.as_ref().is_none_or(|it| opening.may_fall_back(it));
            let was_answered = opening.status.is_some()
                || opening.fallback.as_ref().is_some_and(|it| it.code.is_some());
            if is_open && was_refused && (has_fallen_back || was_answered) {
                self.excuse(opening);
            } else {
                self.abandon(opening, "No answer came");
            }
        }
        self.report(call, verdict, at);
    }

    /// A gateway asks for those too, in case the server has them.
    fn is_undeclared_list(&self, call: &Pending) -> bool {
        let list = List::of_method(call.request.method());
        list.zip(self.offers.get(call.peer)).is_some_and(|(list, offers)| !offers[list as usize])
    }

    fn excuse(&mut self, mut opening: Pending) {
        let detail =
            "No fault: the server doesn't take this opening, and the client found one that it does";
        let mut verdict = Verdict::new(Outcome::Ok, detail);
        verdict.layer = (Layer::Protocol, Mark::Refused);
        if opening.fallback.is_none() {
            self.expect_late_answer(&opening);
        }
        let refusal = opening.fallback.take().map_or("No answer came".into(), |it| it.detail);
        verdict.evidence.push(refusal);
        self.report(opening, verdict, None);
    }

    /// Reports a call of which nothing more will be heard.
    pub(super) fn abandon(&mut self, mut call: Pending, why: &str) {
        let verdict = self.last_word(&mut call, why);
        self.report(call, verdict, None);
    }

    /// The same, while the file goes on.
    pub(super) fn lose(&mut self, mut call: Pending, why: &str, at: Option<Place>) {
        let verdict = self.last_word(&mut call, why);
        self.conclude(call, verdict, at);
    }

    fn last_word(&self, call: &mut Pending, why: &str) -> Verdict {
        call.fallback.take().unwrap_or_else(|| {
            self.cite_link(call);
            Verdict::new(Outcome::OutcomeUnknown, why)
        })
    }

    pub(super) fn cite_link(&self, call: &mut Pending) {
        let Some(link) = self.links.get(call.link) else { return };
        if let Some((_, id)) = link.stray.as_ref().filter(|(line, _)| *line >= call.place.line) {
            call.note(format!("The server sent an answer with the id {id}, which fits no request"));
        }
        for line in &link.stderr {
            call.note(format!("stderr: {line}"));
        }
    }

    fn report(&mut self, call: Pending, verdict: Verdict, at: Option<Place>) {
        self.ready.push_back(Entry::Call(Box::new(call.end(verdict, at))));
    }

    fn expect_late_answer(&mut self, call: &Pending) {
        if let Some(id) = &call.id {
            self.given_up.set(id_on_link(call.link, id), 0, ());
        }
    }

    pub(super) fn cancel(&mut self, at: &At, params: &Object) {
        let Some(id) = params.get("requestId").filter(|_| at.from == Side::Client) else { return };
        let Some(mut call) = self.calls.take(at.id(id)) else { return };
        let reason = params.text("reason").map(|reason| format!(": {}", brief(&reason)));
        let detail = format!("The client cancelled it{}", reason.unwrap_or_default());
        let verdict = unless_subscribed(&mut call, Verdict::new(Outcome::Cancelled, detail));
        self.expect_late_answer(&call);
        self.conclude(call, verdict, Some(at.place));
    }

    pub(super) fn unsent(&mut self, at: &At, why: &str) {
        let mut calls = self.calls.take_all(at.exchange.unwrap_or(at.link));
        if calls.is_empty() {
            calls.push(at.pending(Request::new("connect", Object::new())));
        }
        self.state(at, |link| link.has_failed = true);
        for call in calls {
            self.report(call, Verdict::new(Outcome::Transport, brief(why)), Some(at.place));
        }
    }

    pub(super) fn end(&mut self, at: &At, how: &str) {
        match (at.exchange, at.from) {
            (Some(exchange), _) => self.end_exchange(at, exchange, &brief(how)),
            // A server goes on answering after its input has closed.
            (None, Side::Client) => self.state(at, |link| link.has_client_left = true),
            (None, Side::Server) => self.end_server(at, &brief(how)),
        }
    }

    fn end_exchange(&mut self, at: &At, exchange: Key, how: &str) {
        let (outcome, who) = match at.from {
            Side::Client => (Outcome::Cancelled, "The client left"),
            Side::Server => (Outcome::OutcomeUnknown, "The exchange broke"),
        };
        let verdict = |call: &mut Pending| match call.status {
            Some(status @ 300..) => Verdict::of_status(status, None),
            _ => unless_subscribed(
                call,
                Verdict::new(outcome, format!("{who} before the answer: {how}")),
            ),
        };
        // In a session the answer may still come, on a stream that is resumed.
        if at.headers.as_deref().is_some_and(|it| header(it, "mcp-session-id").is_some()) {
            return self.calls.change_all(exchange, |call| call.fallback = Some(verdict(call)));
        }
        for mut call in self.calls.take_all(exchange) {
            let verdict = verdict(&mut call);
            self.conclude(call, verdict, Some(at.place));
        }
    }

    fn end_server(&mut self, at: &At, how: &str) {
        let (has_answered, is_expected) = self.state(at, |link| {
            link.ending = Some(how.into());
            (link.has_answered, link.has_client_left || link.has_failed)
        });
        let mut calls = self.calls.take_all(at.link);
        match (calls.is_empty() && !is_expected, has_answered) {
            (true, true) => self.note(at, format!("Ended before the client did: {how}")),
            (true, false) => calls.push(at.pending(Request::new("connect", Object::new()))),
            _ => {}
        }
        let why = format!("The server ended without answering: {how}");
        for mut call in calls {
            if !has_answered && (call.is_opening() || call.source.is_none()) {
                call.fallback = Some(Verdict::new(Outcome::Transport, &why));
                self.cite_link(&mut call);
            }
            self.lose(call, &why, Some(at.place));
        }
    }
}

/// A subscription has no other end than to be given up.
fn unless_subscribed(call: &mut Pending, verdict: Verdict) -> Verdict {
    call.fallback.take().filter(|it| it.outcome == Outcome::Ok).unwrap_or(verdict)
}
