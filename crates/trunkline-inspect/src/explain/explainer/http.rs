//! Follows HTTP exchanges: their statuses, and bodies that aren't MCP messages.

use std::sync::Arc;

use trunkline::Outcome;
use trunkline::trace::{Headers, Side};
use trunkline::wire::{Object, Raw, Request};

use super::{Context, Explainer};
use crate::explain::brief;
use crate::explain::pending_call::header_bytes;
use crate::explain::verdict::Verdict;
use crate::protocol::header;

#[derive(Debug)]
pub(super) struct Exchange {
    verb: String,
    pub(super) headers: Arc<Headers>,
    status: Option<u16>,
    media_type: String,
}

impl Explainer {
    pub(super) fn on_request_head(&mut self, cx: &Context, verb: &str, headers: &Headers) {
        let Some(key) = cx.exchange else { return };
        let bytes = header_bytes(headers);
        let (verb, headers) = (brief(verb), Arc::new(headers.clone()));
        let exchange = Exchange { verb, headers, status: None, media_type: String::new() };
        self.exchanges.set(key, bytes, exchange);
    }

    pub(super) fn on_response_head(&mut self, cx: &Context, status: u16, headers: &Headers) {
        let Some(key) = cx.exchange else { return };
        let mut verb = String::new();
        if let Some(exchange) = self.exchanges.get_mut(key) {
            exchange.status = Some(status);
            exchange.media_type =
                brief(header(headers, "content-type").unwrap_or_default()).to_lowercase();
            verb.clone_from(&exchange.verb);
        }
        if status >= 300 {
            self.arrow(cx, true, format!("HTTP {status}"));
        }
        if verb == "GET"
            && status >= 400
            && !is_failure(&verb, status)
            && self.is_opening_stream(cx)
        {
            let text = format!(
                "Refused an opening GET with HTTP {status}: the path is wrong, or it doesn't speak the old SSE transport"
            );
            self.note(cx, text);
        }
        if is_failure(&verb, status) && !self.calls.has(key) {
            let named = cx.headers.as_deref().and_then(|it| header(it, "mcp-method"));
            let verb = if verb.is_empty() { "?" } else { &verb };
            self.track(vec![key], cx.pending(Request::new(named.unwrap_or(verb), Object::new())));
        }
        self.calls.change_all(key, |call| {
            call.status = Some(status);
            call.headers.get_or_insert_default();
            if status >= 300 {
                call.fallback = Some(Verdict::of_status(status, None));
                for name in ["www-authenticate", "location", "retry-after"] {
                    if let Some(value) = header(headers, name) {
                        call.note(format!("{name}: {}", brief(value)));
                    }
                }
            } else if status == 202 && call.fallback.is_none() {
                let detail = "The server accepted it (HTTP 202), and no answer followed";
                call.set_fallback(Outcome::OutcomeUnknown, detail);
            }
            if status == 401 {
                let was_sent = call.headers.as_deref().and_then(|it| header(it, "authorization"));
                let which = if was_sent.is_some() { "an" } else { "no" };
                call.note(format!("The request had {which} Authorization header"));
            }
        });
        if status >= 300 && header(headers, "content-length") == Some("0") {
            self.on_text(cx, "");
        }
    }

    /// A client of the old SSE transport starts with a GET, and after a refusal may send nothing else.
    fn is_opening_stream(&mut self, cx: &Context) -> bool {
        let accepted = cx.headers.as_deref().and_then(|it| header(it, "accept"));
        accepted.is_some_and(|it| it.contains("text/event-stream"))
            && !self.update_link(cx, |link| link.has_answered)
    }

    /// Handles a line, a body or an event that isn't an MCP message.
    pub(super) fn on_text(&mut self, cx: &Context, text: &str) {
        let is_old_sse = self.update_link(cx, |link| link.is_old_sse);
        let Some((key, exchange)) = cx.exchange.zip(self.exchange(cx)) else {
            if !text.trim().is_empty() {
                self.note(cx, format!("Sent what is no MCP message: {}", brief(text)));
            }
            return;
        };
        let is_stream = exchange.media_type.starts_with("text/event-stream");
        let is_json = exchange.media_type.starts_with("application/json");
        let status = match (cx.from, exchange.status) {
            (Side::Server, Some(status)) => status,
            _ => return self.note(cx, "Sent a body that is no MCP message".into()),
        };
        if status < 300 && is_stream && exchange.verb == "GET" && !text.is_empty() {
            return self.update_link(cx, |link| link.is_old_sse = true);
        }
        if status < 300 && (is_stream || is_old_sse || status == 202) {
            return;
        }
        for call in self.calls.take_all(key) {
            let verdict = match status {
                ..300 if is_json => Verdict::new(
                    Outcome::Protocol,
                    format!("The answer is no JSON-RPC message: {}", brief(text)),
                ),
                _ => Verdict::of_status(status, Some(text)),
            };
            self.conclude(call, verdict, Some(cx.position));
        }
    }

    /// Whether only the status counts. A proxy's JSON body may have an `id` and an `error` too.
    pub(super) fn is_http_refusal(&self, cx: &Context, body: &Raw) -> bool {
        match self.exchange(cx).filter(|_| cx.from == Side::Server).and_then(|it| it.status) {
            Some(401 | 403) => true,
            Some(300..) => body.object().is_some_and(|it| it.get("jsonrpc").is_none()),
            _ => false,
        }
    }

    /// Whether this is the body of a harmless refusal, which most SDKs send as a JSON-RPC error.
    pub(super) fn is_not_offered(&self, cx: &Context) -> bool {
        self.exchange(cx).is_some_and(|it| {
            it.status.is_some_and(|status| status >= 300 && !is_failure(&it.verb, status))
                && cx.exchange.is_some_and(|key| !self.calls.has(key))
        })
    }

    pub(super) fn is_post(&self, cx: &Context) -> bool {
        self.exchange(cx).is_some_and(|it| it.verb == "POST")
    }

    fn exchange(&self, cx: &Context) -> Option<&Exchange> {
        self.exchanges.get(cx.exchange?)
    }
}

/// A server needn't offer GET or DELETE, nor every well-known document.
fn is_failure(verb: &str, status: u16) -> bool {
    match verb {
        "POST" => status >= 300,
        _ => matches!(status, 401 | 403 | 500 | 502..),
    }
}
