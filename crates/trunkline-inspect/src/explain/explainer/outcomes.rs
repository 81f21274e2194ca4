//! How calls end: with a response, by cancellation, when their link closes, or by eviction.

use trunkline::Outcome;
use trunkline::model::List;
use trunkline::trace::Side;
use trunkline::wire::{Object, Request, code, method};

use super::{Context, Explainer, id_on_link};
use crate::explain::bounded_table::{Key, MAX_ROWS};
use crate::explain::pending_call::PendingCall;
use crate::explain::verdict::Verdict;
use crate::explain::{Position, TimelineEntry, brief};
use crate::protocol::{INITIALIZE, header};

impl Explainer {
    pub(super) fn track(&mut self, keys: Vec<Key>, call: PendingCall) {
        for oldest in self.calls.insert(keys, call.bytes(), call) {
            let why = format!(
                "No answer came before the limit of {MAX_ROWS} open calls, or of their size, was reached"
            );
            self.abandon(oldest, &why);
        }
    }

    /// Reports a call. A refused handshake is held back, since a fallback may make it harmless.
    pub(super) fn conclude(
        &mut self,
        mut call: PendingCall,
        verdict: Verdict,
        ended: Option<Position>,
    ) {
        let refused = Key::of(("refused", call.peer));
        if call.may_fall_back(&verdict) {
            // The probe's answer came late, after the client had gone on to `initialize`.
            let is_late = call.request.method() == INITIALIZE
                && verdict.code == Some(code::UNSUPPORTED_VERSION)
                && call.headers.is_none()
                && self.discovered.has(call.link);
            call.fallback = Some(verdict);
            return if is_late { self.report_ok(call) } else { self.track(vec![refused], call) };
        }
        if self.is_undeclared_list(&call)
            && (verdict.code.is_some() || verdict.outcome == Outcome::Cancelled)
        {
            let excused = Verdict::harmless("the server doesn't declare this list", verdict.detail);
            return self.report(call, excused, ended);
        }
        // Another client's call may end between a refused probe and its handshake.
        if !call.is_handshake() {
            return self.report(call, verdict, ended);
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
                self.report_ok(opening);
            } else {
                self.abandon(opening, "No answer came");
            }
        }
        self.report(call, verdict, ended);
    }

    /// A gateway also requests undeclared lists, in case the server has them.
    fn is_undeclared_list(&self, call: &PendingCall) -> bool {
        let list = List::of_method(call.request.method());
        list.zip(self.offers.get(call.peer)).is_some_and(|(list, offers)| !offers[list as usize])
    }

    fn report_ok(&mut self, mut opening: PendingCall) {
        if opening.fallback.is_none() {
            self.expect_late_answer(&opening);
        }
        let refusal = opening.fallback.take().map_or("No answer came".into(), |it| it.detail);
        let why = "the server doesn't take this opening, and the client found one that it does";
        self.report(opening, Verdict::harmless(why, refusal), None);
    }

    /// Reports a call that will get no response.
    pub(super) fn abandon(&mut self, mut call: PendingCall, why: &str) {
        let verdict = self.fallback_verdict(&mut call, why);
        self.report(call, verdict, None);
    }

    /// Like `abandon`, but a refused handshake is held back, since the file goes on.
    pub(super) fn give_up(&mut self, mut call: PendingCall, why: &str, ended: Option<Position>) {
        let verdict = self.fallback_verdict(&mut call, why);
        self.conclude(call, verdict, ended);
    }

    fn fallback_verdict(&self, call: &mut PendingCall, why: &str) -> Verdict {
        call.fallback.take().unwrap_or_else(|| {
            self.add_link_evidence(call);
            Verdict::new(Outcome::OutcomeUnknown, why)
        })
    }

    pub(super) fn add_link_evidence(&self, call: &mut PendingCall) {
        let Some(link) = self.links.get(call.link) else { return };
        if let Some((_, id)) =
            link.unmatched.as_ref().filter(|(line, _)| *line >= call.position.line)
        {
            call.note(format!("The server sent an answer with the id {id}, which fits no request"));
        }
        for line in &link.stderr {
            call.note(format!("stderr: {line}"));
        }
    }

    fn report(&mut self, call: PendingCall, verdict: Verdict, ended: Option<Position>) {
        self.ready.push_back(TimelineEntry::Call(Box::new(call.end(verdict, ended))));
    }

    fn expect_late_answer(&mut self, call: &PendingCall) {
        if let Some(id) = &call.id {
            self.given_up.set(id_on_link(call.link, id), 0, ());
        }
    }

    pub(super) fn on_cancel(&mut self, cx: &Context, params: &Object) {
        let Some(id) = params.get("requestId").filter(|_| cx.from == Side::Client) else { return };
        let Some(mut call) = self.calls.take(cx.id(id)) else { return };
        let reason = params.text("reason").map(|reason| format!(": {}", brief(&reason)));
        let detail = format!("The client cancelled it{}", reason.unwrap_or_default());
        let verdict = unless_subscribed(&mut call, Verdict::new(Outcome::Cancelled, detail));
        self.expect_late_answer(&call);
        self.conclude(call, verdict, Some(cx.position));
    }

    pub(super) fn on_unsent(&mut self, cx: &Context, why: &str) {
        let mut calls = self.calls.take_all(cx.exchange.unwrap_or(cx.link));
        if calls.is_empty() {
            calls.push(cx.pending(Request::new("connect", Object::new())));
        }
        self.update_link(cx, |link| link.has_failed = true);
        for call in calls {
            self.report(call, Verdict::new(Outcome::Transport, brief(why)), Some(cx.position));
        }
    }

    pub(super) fn on_end(&mut self, cx: &Context, how: &str) {
        match (cx.exchange, cx.from) {
            (Some(exchange), _) => self.end_exchange(cx, exchange, &brief(how)),
            // A server goes on answering after its input has closed.
            (None, Side::Client) => self.update_link(cx, |link| link.has_client_left = true),
            (None, Side::Server) => self.end_server(cx, &brief(how)),
        }
    }

    fn end_exchange(&mut self, cx: &Context, exchange: Key, how: &str) {
        let (outcome, who) = match cx.from {
            Side::Client => (Outcome::Cancelled, "The client left"),
            Side::Server => (Outcome::OutcomeUnknown, "The exchange broke"),
        };
        let verdict = |call: &mut PendingCall| match call.status {
            Some(status @ 300..) => Verdict::of_status(status, None),
            _ => unless_subscribed(
                call,
                Verdict::new(outcome, format!("{who} before the answer: {how}")),
            ),
        };
        // In a session the answer may still come, on a stream that is resumed.
        if cx.headers.as_deref().is_some_and(|it| header(it, "mcp-session-id").is_some()) {
            return self.calls.change_all(exchange, |call| call.fallback = Some(verdict(call)));
        }
        for mut call in self.calls.take_all(exchange) {
            let verdict = verdict(&mut call);
            self.conclude(call, verdict, Some(cx.position));
        }
    }

    fn end_server(&mut self, cx: &Context, how: &str) {
        let (has_answered, is_expected) = self.update_link(cx, |link| {
            link.ending = Some(how.into());
            (link.has_answered, link.has_client_left || link.has_failed)
        });
        let mut calls = self.calls.take_all(cx.link);
        match (calls.is_empty() && !is_expected, has_answered) {
            (true, true) => self.note(cx, format!("Ended before the client did: {how}")),
            (true, false) => calls.push(cx.pending(Request::new("connect", Object::new()))),
            _ => {}
        }
        let why = format!("The server ended without answering: {how}");
        for mut call in calls {
            if !has_answered && (call.is_handshake() || call.source.is_none()) {
                call.set_fallback(Outcome::Transport, &why);
                self.add_link_evidence(&mut call);
            }
            self.give_up(call, &why, Some(cx.position));
        }
    }
}

/// Cancellation is how a subscription normally ends, so it isn't a failure.
fn unless_subscribed(call: &mut PendingCall, verdict: Verdict) -> Verdict {
    call.fallback.take().filter(|it| it.outcome == Outcome::Ok).unwrap_or(verdict)
}
