//! Pairing requests with their answers.

use trunkline::model::{Discovery, List};
use trunkline::observe::{self, Seen};
use trunkline::trace::Side;
use trunkline::wire::{Notification, Object, Raw, Reply, Request, method};
use trunkline::{Error, Outcome, Result};

use super::{At, Explainer};
use crate::explain::brief;
use crate::explain::catalog::Listed;
use crate::explain::pending::Pending;
use crate::explain::table::Key;
use crate::explain::verdict::Verdict;

impl Explainer {
    pub(super) fn messages(&mut self, at: &At, json: &Raw) {
        if self.is_not_offered(at) {
            return;
        }
        let messages = observe::messages(json);
        if messages.is_empty() || self.is_turned_away(at, json) {
            return self.text(at, json.json());
        }
        for message in messages {
            match (at.from, message) {
                (Side::Client, Seen::Request(id, request)) => self.request(at, id, *request, json),
                (Side::Client, Seen::Response(id, answer)) => self.answer_to_ask(at, id, &answer),
                (Side::Client, Seen::Malformed(id, error)) => self.malformed(at, id, &error, json),
                (Side::Server, Seen::Request(id, request)) => self.ask(at, &id, &request),
                (Side::Server, Seen::Response(id, answer)) => self.answer(at, id, answer),
                (Side::Server, Seen::Malformed(Some(id), error)) if !has_method(json) => {
                    let error =
                        Error::new(Outcome::Protocol, format!("The answer is malformed: {error}"));
                    self.answer(at, Some(id), Err(error));
                }
                (Side::Server, Seen::Malformed(..)) => self.text(at, json.json()),
                (_, Seen::Notification(notification)) => self.notification(at, &notification),
            }
        }
    }

    fn request(&mut self, at: &At, id: Raw, request: Request, source: &Raw) {
        let again = if request.is_retry() { " (with answers)" } else { "" };
        self.arrow(at, false, brief(&format!("{} {}", request.method(), request.name())) + again);
        let mut call =
            Pending { id: Some(id), source: Some(source.clone()), ..at.pending(request) };
        self.join_rounds(at, &mut call);
        self.start(at, call);
    }

    fn malformed(&mut self, at: &At, id: Option<Raw>, error: &Error, source: &Raw) {
        let envelope = source.object().unwrap_or_default();
        let method = envelope.text("method").unwrap_or("?".into());
        self.arrow(at, false, format!("{} (malformed)", brief(&method)));
        let fault = format!("The request is malformed: {}", brief(error.message()));
        let request = Request::new(&method, envelope.object("params").unwrap_or_default());
        let mut call = Pending { id, source: Some(source.clone()), ..at.pending(request) };
        call.fallback = Some(Verdict::new(Outcome::Protocol, &fault));
        call.note(fault);
        self.start(at, call);
    }

    fn start(&mut self, at: &At, mut call: Pending) {
        if let Some(ending) = self.state(at, |link| link.ending.clone()) {
            self.cite_link(&mut call);
            let detail = format!("The server had already ended: {ending}");
            return self.conclude(call, Verdict::new(Outcome::Transport, detail), None);
        }
        let mut keys = vec![at.link];
        keys.extend(at.exchange);
        if let Some(id) = &call.id {
            // On HTTP several clients may use one id. Anywhere else the first has been given up.
            if at.exchange.is_none()
                && let Some(earlier) = self.calls.take(at.id(id))
            {
                self.lose(earlier, "No answer came before its id was used again", None);
            }
            keys.extend([at.id(id), at.id_on_link(id)].into_iter().chain(at.id_in_exchange(id)));
        }
        match call.request.method() {
            method::DISCOVER => keys.push(Key::of(("probe", at.peer))),
            // Only these can own an ask. Many servers ask for roots while the first list runs.
            method::CALL_TOOL | method::READ_RESOURCE | method::GET_PROMPT => keys.push(at.scope),
            _ => {}
        }
        self.keep(keys, call);
    }

    fn answer(&mut self, at: &At, id: Option<Raw>, answer: Result<Reply>) {
        self.state(at, |link| link.has_answered = true);
        self.arrow(at, true, label(&answer));
        let own = id.as_ref().and_then(|id| match at.id_in_exchange(id) {
            Some(key) if self.calls.has(key) || self.is_post(at) => self.calls.take(key),
            _ => self.calls.take(at.id(id)).or_else(|| self.calls.take(at.id_on_link(id))),
        });
        if let Some(call) = own {
            return self.settle(at, call, answer);
        }
        if id.as_ref().is_some_and(|id| self.given_up.take(at.id_on_link(id)).is_some()) {
            return;
        }
        let shown = id.as_ref().map_or("null".into(), |id| brief(id.json()));
        // A response to a POST belongs to it, and so does an error with no id to the only request.
        let only = (id.is_none() && self.calls.has_one(at.link)).then_some(at.link);
        let owners = at.exchange.or(only).map(|key| self.calls.take_all(key)).unwrap_or_default();
        if owners.is_empty() {
            return self.stray(at, shown, answer);
        }
        for call in owners {
            let asked = call.id.as_ref().map_or("none".into(), |id| brief(id.json()));
            let wrong = format!("The answer has the id {shown}, but the request has {asked}");
            let error =
                answer.clone().err().unwrap_or_else(|| Error::new(Outcome::Protocol, wrong));
            self.settle(at, call, Err(error));
        }
    }

    fn stray(&mut self, at: &At, id: String, answer: Result<Reply>) {
        let text = format!("An answer with the id {id} fits no request in the file");
        self.state(at, |link| link.stray = Some((at.place.line, id)));
        // Only a tool's result has `isError`, and an error's wording may still tell its kind.
        if answer.as_ref().is_ok_and(|reply| !reply.is_true("isError")) {
            return self.note(at, text);
        }
        let request = Request::call_tool("", Object::new());
        let mut verdict = Verdict::of_answer(&request, answer, || Listed::Unseen);
        verdict.evidence.push(text);
        self.conclude(at.pending(Request::new("?", Object::new())), verdict, None);
    }

    fn settle(&mut self, at: &At, call: Pending, answer: Result<Reply>) {
        if let Some(exchange) = at.exchange.filter(|it| self.is_post(at) && !self.calls.has(*it)) {
            self.exchanges.take(exchange);
        }
        match &answer {
            Ok(reply) if reply.needs_input() => return self.await_retry(at, call, reply),
            Ok(page) if call.request.method() == method::LIST_TOOLS => {
                self.catalogs.add_page(call.peer, &call.request, page);
            }
            Ok(opened) if call.is_opening() => {
                let discovery = Discovery::from(Object::from(opened.clone()));
                self.offers.set(call.peer, 0, List::ALL.map(|list| discovery.offers(list)));
            }
            _ => {}
        }
        let listed = || self.catalogs.look_up(call.peer, &call.request);
        let verdict = Verdict::of_answer(&call.request, answer, listed);
        if verdict.outcome == Outcome::InputRequired && verdict.code.is_some() {
            return self.await_visit(at, call, verdict);
        }
        self.conclude(call, verdict, Some(at.place));
    }

    fn notification(&mut self, at: &At, notification: &Notification) {
        let (name, params) = (notification.method(), notification.params());
        self.arrow(at, false, brief(name));
        match (at.from, name) {
            (Side::Server, method::TOOLS_CHANGED) => self.catalogs.forget(at.peer),
            (Side::Server, method::ACKNOWLEDGED) => {
                let meta = params.object("_meta").unwrap_or_default();
                let id = meta.get("io.modelcontextprotocol/subscriptionId").map(|id| at.id(id));
                if let Some(call) = at.exchange.or(id).and_then(|key| self.calls.get_mut(key)) {
                    call.fallback =
                        Some(Verdict::new(Outcome::Ok, "The subscription was acknowledged"));
                }
            }
            (_, method::CANCELLED) => self.cancel(at, params),
            (Side::Client, _) if !name.starts_with("notifications/") => {
                let detail = "The request has no id, so no answer will come";
                let call = at.pending(Request::new(name, params.clone()));
                self.conclude(call, Verdict::new(Outcome::Protocol, detail), None);
            }
            _ => {}
        }
    }
}

fn has_method(json: &Raw) -> bool {
    json.object().is_none_or(|it| it.get("method").is_some())
}

fn label(answer: &Result<Reply>) -> String {
    match answer {
        Ok(reply) if reply.needs_input() => "input_required".into(),
        Ok(reply) if reply.is_true("isError") => "result with isError".into(),
        Ok(_) => "result".into(),
        Err(error) => {
            error.code().map_or("malformed answer".into(), |code| format!("error {code}"))
        }
    }
}
