//! What HTTP adds: statuses, and bodies that are no messages.

use std::sync::Arc;

use trunkline::Outcome;
use trunkline::trace::{Headers, Side};
use trunkline::wire::{Object, Raw, Request};

use super::{At, Explainer};
use crate::explain::pending::header_bytes;
use crate::explain::verdict::Verdict;
use crate::explain::{brief, header};

#[derive(Debug)]
pub(super) struct Exchange {
    verb: String,
    pub(super) headers: Arc<Headers>,
    status: Option<u16>,
    media_type: String,
}

impl Explainer {
    pub(super) fn request_head(&mut self, at: &At, verb: &str, headers: &Headers) {
        let Some(key) = at.exchange else { return };
        let bytes = header_bytes(headers);
        let (verb, headers) = (brief(verb), Arc::new(headers.clone()));
        self.exchanges.set(
            key,
            bytes,
            Exchange { verb, headers, status: None, media_type: String::new() },
        );
    }

    pub(super) fn response_head(&mut self, at: &At, status: u16, headers: &Headers) {
        let Some(key) = at.exchange else { return };
        let mut verb = String::new();
        if let Some(exchange) = self.exchanges.get_mut(key) {
            exchange.status = Some(status);
            exchange.media_type =
                brief(header(headers, "content-type").unwrap_or_default()).to_lowercase();
            verb.clone_from(&exchange.verb);
        }
        if status >= 300 {
            self.arrow(at, true, format!("HTTP {status}"));
        }
        if verb == "GET"
            && status >= 400
            && !is_failure(&verb, status)
            && self.is_opening_stream(at)
        {
            let text = format!(
                "Refused an opening GET with HTTP {status}: the path is wrong, or it doesn't speak the old SSE transport"
            );
            self.note(at, text);
        }
        if is_failure(&verb, status) && !self.calls.has(key) {
            let named = at.headers.as_deref().and_then(|it| header(it, "mcp-method"));
            let verb = if verb.is_empty() { "?" } else { &verb };
            self.keep(vec![key], at.pending(Request::new(named.unwrap_or(verb), Object::new())));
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
                call.fallback = Some(Verdict::new(Outcome::OutcomeUnknown, detail));
            }
            if status == 401 {
                let was_sent = call.headers.as_deref().and_then(|it| header(it, "authorization"));
                let which = if was_sent.is_some() { "an" } else { "no" };
                call.note(format!("The request had {which} Authorization header"));
            }
        });
        if status >= 300 && header(headers, "content-length") == Some("0") {
            self.text(at, "");
        }
    }

    /// A client of the old SSE transport starts with a GET, and after a refusal may send nothing else.
    fn is_opening_stream(&mut self, at: &At) -> bool {
        let accepted = at.headers.as_deref().and_then(|it| header(it, "accept"));
        accepted.is_some_and(|it| it.contains("text/event-stream"))
            && !self.state(at, |link| link.has_answered)
    }

    /// A line, a body or an event that is no message.
    pub(super) fn text(&mut self, at: &At, text: &str) {
        let is_old_sse = self.state(at, |link| link.is_old_sse);
        let Some((key, exchange)) = at.exchange.zip(self.exchange(at)) else {
            if !text.trim().is_empty() {
                self.note(at, format!("Sent what is no MCP message: {}", brief(text)));
            }
            return;
        };
        let is_stream = exchange.media_type.starts_with("text/event-stream");
        let is_json = exchange.media_type.starts_with("application/json");
        let status = match (at.from, exchange.status) {
            (Side::Server, Some(status)) => status,
            _ => return self.note(at, "Sent a body that is no MCP message".into()),
        };
        if status < 300 && is_stream && exchange.verb == "GET" && !text.is_empty() {
            return self.state(at, |link| link.is_old_sse = true);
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
            self.conclude(call, verdict, Some(at.place));
        }
    }

    /// Whether the status counts and not this body. A proxy's JSON may have an `id` and an `error` too.
    pub(super) fn is_turned_away(&self, at: &At, body: &Raw) -> bool {
        match self.exchange(at).filter(|_| at.from == Side::Server).and_then(|it| it.status) {
            Some(401 | 403) => true,
            Some(300..) => body.object().is_some_and(|it| it.get("jsonrpc").is_none()),
            _ => false,
        }
    }

    /// Whether this is the body of a harmless refusal, which most SDKs word as a JSON-RPC error.
    pub(super) fn is_not_offered(&self, at: &At) -> bool {
        self.exchange(at).is_some_and(|it| {
            it.status.is_some_and(|status| status >= 300 && !is_failure(&it.verb, status))
                && at.exchange.is_some_and(|key| !self.calls.has(key))
        })
    }

    pub(super) fn is_post(&self, at: &At) -> bool {
        self.exchange(at).is_some_and(|it| it.verb == "POST")
    }

    fn exchange(&self, at: &At) -> Option<&Exchange> {
        self.exchanges.get(at.exchange?)
    }
}

/// A server needn't offer GET or DELETE, nor every well-known document.
fn is_failure(verb: &str, status: u16) -> bool {
    match verb {
        "POST" => status >= 300,
        _ => matches!(status, 401 | 403 | 500 | 502..),
    }
}
