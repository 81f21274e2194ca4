//! Pairs JSON-RPC requests with their responses.

use trunkline::model::{Discovery, List};
use trunkline::trace::Side;
use trunkline::wire::{Malformed, Message, Notification, Object, Raw, Reply, Request, method};
use trunkline::{Error, Outcome, Result};

use super::{Context, Explainer, id_on_link};
use crate::explain::bounded_table::Key;
use crate::explain::brief;
use crate::explain::pending_call::PendingCall;
use crate::explain::tool_lists::ToolLookup;
use crate::explain::verdict::Verdict;
use crate::protocol::parse_messages;

impl Explainer {
    pub(super) fn on_messages(&mut self, cx: &Context, json: &Raw) {
        if self.is_not_offered(cx) {
            return;
        }
        let messages = parse_messages(json);
        if messages.is_empty() || self.is_http_refusal(cx, json) {
            return self.on_text(cx, json.json());
        }
        for message in messages {
            match (cx.from, message) {
                (Side::Client, Ok(Message::Request(id, it))) => self.on_request(cx, id, it, json),
                (Side::Client, Ok(Message::Response(id, it))) => self.on_ask_answer(cx, id, &it),
                (Side::Client, Err(it)) => self.on_invalid(cx, it.id, &it.error, json),
                (Side::Server, Ok(Message::Request(id, request))) => self.on_ask(cx, &id, &request),
                (Side::Server, Ok(Message::Response(id, answer))) => self.on_answer(cx, id, answer),
                (Side::Server, Err(Malformed { id: Some(id), error, .. })) if !has_method(json) => {
                    let message = format!("The answer is malformed: {error}");
                    self.on_answer(cx, Some(id), Err(Error::new(Outcome::Protocol, message)));
                }
                (_, Ok(Message::Notification(it))) => self.on_notification(cx, &it),
                _ => self.on_text(cx, json.json()),
            }
        }
    }

    fn on_request(&mut self, cx: &Context, id: Raw, request: Request, source: &Raw) {
        let again = if request.is_retry() { " (with answers)" } else { "" };
        self.arrow(cx, false, brief(&format!("{} {}", request.method(), request.name())) + again);
        let mut call =
            PendingCall { id: Some(id), source: Some(source.clone()), ..cx.pending(request) };
        self.join_rounds(cx, &mut call);
        self.start(cx, call);
    }

    fn on_invalid(&mut self, cx: &Context, id: Option<Raw>, error: &Error, source: &Raw) {
        let envelope = source.object().unwrap_or_default();
        let method = envelope.text("method").unwrap_or("?".into());
        self.arrow(cx, false, format!("{} (malformed)", brief(&method)));
        let fault = format!("The request is malformed: {}", brief(error.message()));
        let request = Request::new(&method, envelope.object("params").unwrap_or_default());
        let mut call = PendingCall { id, source: Some(source.clone()), ..cx.pending(request) };
        call.set_fallback(Outcome::Protocol, &fault);
        call.note(fault);
        self.start(cx, call);
    }

    fn start(&mut self, cx: &Context, mut call: PendingCall) {
        if let Some(ending) = self.update_link(cx, |link| link.ending.clone()) {
            self.add_link_evidence(&mut call);
            let detail = format!("The server had already ended: {ending}");
            return self.conclude(call, Verdict::new(Outcome::Transport, detail), None);
        }
        let mut keys = vec![cx.link];
        keys.extend(cx.exchange);
        if let Some(id) = &call.id {
            // On HTTP several clients may use one id. Elsewhere, reuse abandons the first request.
            if cx.exchange.is_none()
                && let Some(earlier) = self.calls.take(cx.id(id))
            {
                self.give_up(earlier, "No answer came before its id was used again", None);
            }
            keys.extend(
                [cx.id(id), id_on_link(cx.link, id)].into_iter().chain(cx.id_in_exchange(id)),
            );
        }
        match call.request.method() {
            method::DISCOVER => keys.push(Key::of(("probe", cx.peer))),
            // Only these can own an ask. Many servers ask for roots while the first list runs.
            method::CALL_TOOL | method::READ_RESOURCE | method::GET_PROMPT => keys.push(cx.scope),
            _ => {}
        }
        self.track(keys, call);
    }

    fn on_answer(&mut self, cx: &Context, id: Option<Raw>, answer: Result<Reply>) {
        self.update_link(cx, |link| link.has_answered = true);
        self.arrow(cx, true, label(&answer));
        let own = id.as_ref().and_then(|id| match cx.id_in_exchange(id) {
            Some(key) if self.calls.has(key) || self.is_post(cx) => self.calls.take(key),
            _ => self.calls.take(cx.id(id)).or_else(|| self.calls.take(id_on_link(cx.link, id))),
        });
        if let Some(call) = own {
            return self.apply_answer(cx, call, answer);
        }
        if id.as_ref().is_some_and(|id| self.given_up.take(id_on_link(cx.link, id)).is_some()) {
            return;
        }
        let shown = id.as_ref().map_or("null".into(), |id| brief(id.json()));
        // A response to a POST belongs to it, and so does an error with no id to the only request.
        let only = (id.is_none() && self.calls.has_one(cx.link)).then_some(cx.link);
        let owners = cx.exchange.or(only).map(|key| self.calls.take_all(key)).unwrap_or_default();
        if owners.is_empty() {
            return self.unmatched(cx, shown, answer);
        }
        for call in owners {
            let asked = call.id.as_ref().map_or("none".into(), |id| brief(id.json()));
            let wrong = format!("The answer has the id {shown}, but the request has {asked}");
            let error =
                answer.clone().err().unwrap_or_else(|| Error::new(Outcome::Protocol, wrong));
            self.apply_answer(cx, call, Err(error));
        }
    }

    fn unmatched(&mut self, cx: &Context, id: String, answer: Result<Reply>) {
        let text = format!("An answer with the id {id} fits no request in the file");
        self.update_link(cx, |link| link.unmatched = Some((cx.position.line, id)));
        // Only a tool's result has `isError`, and an error's wording may still tell its kind.
        if answer.as_ref().is_ok_and(|reply| !reply.is_true("isError")) {
            return self.note(cx, text);
        }
        let request = Request::call_tool("", Object::new());
        let mut verdict = Verdict::of_answer(&request, answer, || ToolLookup::Unseen);
        verdict.evidence.push(text);
        self.conclude(cx.pending(Request::new("?", Object::new())), verdict, None);
    }

    fn apply_answer(&mut self, cx: &Context, call: PendingCall, answer: Result<Reply>) {
        if let Some(exchange) = cx.exchange.filter(|it| self.is_post(cx) && !self.calls.has(*it)) {
            self.exchanges.take(exchange);
        }
        match &answer {
            Ok(reply) if reply.needs_input() => return self.await_retry(cx, call, reply),
            Ok(page) if call.request.method() == method::LIST_TOOLS => {
                self.tool_lists.add_page(call.peer, &call.request, page);
            }
            Ok(opened) if call.is_handshake() => {
                let discovery = Discovery::from(Object::from(opened.clone()));
                self.offers.set(call.peer, 0, List::ALL.map(|list| discovery.offers(list)));
            }
            _ => {}
        }
        let listed = || self.tool_lists.look_up(call.peer, &call.request);
        let verdict = Verdict::of_answer(&call.request, answer, listed);
        if verdict.outcome == Outcome::InputRequired && verdict.code.is_some() {
            return self.await_url(cx, call, verdict);
        }
        self.conclude(call, verdict, Some(cx.position));
    }

    fn on_notification(&mut self, cx: &Context, notification: &Notification) {
        let (name, params) = (notification.method(), notification.params());
        self.arrow(cx, false, brief(name));
        match (cx.from, name) {
            (Side::Server, method::TOOLS_CHANGED) => self.tool_lists.forget(cx.peer),
            (Side::Server, method::ACKNOWLEDGED) => {
                let meta = params.object("_meta").unwrap_or_default();
                let id = meta.get("io.modelcontextprotocol/subscriptionId").map(|id| cx.id(id));
                if let Some(call) = cx.exchange.or(id).and_then(|key| self.calls.get_mut(key)) {
                    call.set_fallback(Outcome::Ok, "The subscription was acknowledged");
                }
            }
            (_, method::CANCELLED) => self.on_cancel(cx, params),
            (Side::Client, _) if !name.starts_with("notifications/") => {
                let detail = "The request has no id, so no answer will come";
                let call = cx.pending(Request::new(name, params.clone()));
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
