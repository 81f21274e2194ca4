//! Everything that is wrong with one HTTP request, where a server would stop at the first fault.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::http::server::body::is_json;
use crate::http::server::headers::McpHeaders;
use crate::legacy::inbound::http::OlderClients;
use crate::legacy::{INITIALIZE, INITIALIZED, is_legacy_only, is_older};
use crate::transport::frontend::{require_meta, require_version};
use crate::wire::{self, Message, Object, Raw, Request, VERSION, excerpt};
use crate::{Era, Result};

/// What a [`Finding`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// The revision, in the header and in the body.
    Version,
    /// `Mcp-Method` and `Mcp-Name`.
    Headers,
    /// The JSON-RPC envelope, and the media types.
    Form,
    /// The required fields of `_meta`.
    Meta,
    /// What only an older revision has.
    Habits,
}

/// One thing that is amiss.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub topic: Topic,
    /// Whether a server must refuse the request for it. If not, some servers do.
    pub is_fault: bool,
    /// What it is.
    pub text: String,
}

/// One HTTP request to an MCP endpoint, judged by the revision that it claims.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Review {
    /// Whether the request is wholly of an older revision, which needs no `Mcp-Method` or `_meta`.
    pub is_legacy: bool,
    /// Whether the body holds a request, against which the headers and `_meta` could be checked.
    pub has_request: bool,
    /// What is amiss.
    pub findings: Vec<Finding>,
}

impl Review {
    /// Reviews a request with this HTTP method.
    pub fn of(verb: &str, headers: &[(String, String)], body: &str) -> Self {
        let all: HeaderMap = headers
            .iter()
            .filter_map(|(name, value)| {
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
            })
            .collect();
        let headers = McpHeaders::of(&all);
        let message = wire::parse(Bytes::copy_from_slice(body.as_bytes()));
        let is_legacy = OlderClients::would_claim(Era::Auto, &headers, &message);
        let mut review = Self { is_legacy, ..Self::default() };
        let request = match (verb, message) {
            ("POST", message) => {
                review.media_types(&all);
                review.form(message.map_err(|malformed| malformed.error), body)
            }
            _ => {
                let text =
                    format!("{} is no part of {VERSION}, which has only POST", excerpt(verb));
                review.add(Topic::Habits, !is_legacy, text);
                None
            }
        };
        review.version(&headers, request.as_ref());
        review.habits(&all);
        if let Some(request) = request {
            review.request(&headers, &request);
        }
        review
    }

    fn media_types(&mut self, headers: &HeaderMap) {
        if !is_json(headers) {
            self.add(Topic::Form, true, "The header Content-Type must be application/json");
        }
        let accepts = |kind| {
            headers.get_all("accept").iter().any(|it| it.to_str().is_ok_and(|it| it.contains(kind)))
        };
        if !accepts("application/json") || !accepts("text/event-stream") {
            let text = "The header Accept should list application/json and text/event-stream";
            self.add(Topic::Form, false, text);
        }
    }

    fn form(&mut self, message: Result<Message>, body: &str) -> Option<Request> {
        let habit = match message {
            Ok(Message::Request(_, request)) => return Some(request),
            Ok(Message::Notification(it)) if it.method() == INITIALIZED => {
                self.add(Topic::Habits, false, format!("{INITIALIZED} ends an older handshake"));
                return None;
            }
            Ok(Message::Notification(it)) if it.method().starts_with("notifications/") => {
                return None;
            }
            Ok(Message::Notification(_)) => {
                self.add(Topic::Form, true, "There is no id, so no answer will come");
                return in_sound_envelope(body);
            }
            Err(error) => {
                self.add(Topic::Form, true, error.message());
                return in_sound_envelope(body);
            }
            Ok(Message::Batch(batch)) => {
                for malformed in batch.into_iter().filter_map(Result::err) {
                    self.add(Topic::Form, true, malformed.error.message());
                }
                "Only revision 2025-03-26 has batches"
            }
            Ok(Message::Response(..)) => "Only a client of an older revision posts a response",
        };
        self.add(Topic::Habits, !self.is_legacy, habit);
        None
    }

    fn version(&mut self, headers: &McpHeaders<'_>, request: Option<&Request>) {
        if self.is_legacy {
            let offered = request.filter(|it| it.method() == INITIALIZE);
            let offered = offered.and_then(|it| it.params().text("protocolVersion"));
            let text = match offered.as_deref().or(headers.version()) {
                Some(version) if is_older(version) => format!("It is of revision {version}"),
                Some(version) => format!("It names {:?}, but has an older form", excerpt(version)),
                None => "It names no revision, and has an older form".into(),
            };
            let text = format!("{text}: a server that speaks only {VERSION} refuses it");
            return self.add(Topic::Version, false, text);
        }
        match (request.and_then(|it| it.meta.version.as_deref()), headers.version()) {
            (Some(in_body), _) => {
                self.require(Topic::Version, headers.require_version(in_body));
                self.require(Topic::Version, require_version(in_body));
            }
            (None, Some(in_header)) => self.require(Topic::Version, require_version(in_header)),
            (None, None) => {
                self.add(
                    Topic::Version,
                    request.is_some(),
                    "The header MCP-Protocol-Version is missing",
                );
            }
        }
    }

    fn habits(&mut self, headers: &HeaderMap) {
        for (header, feature) in [("Mcp-Session-Id", "sessions"), ("Last-Event-ID", "resumption")] {
            if !self.is_legacy && headers.contains_key(header) {
                let text = format!("It sends {header}, but {VERSION} has no {feature}");
                self.add(Topic::Habits, false, text);
            }
        }
    }

    fn request(&mut self, headers: &McpHeaders<'_>, request: &Request) {
        self.has_request = true;
        if self.is_legacy {
            return self.require(Topic::Headers, headers.refuse_mismatch(request));
        }
        self.require(Topic::Headers, headers.require_method(request));
        self.require(Topic::Headers, headers.require_name(request));
        self.require(Topic::Meta, require_meta(request));
        if is_legacy_only(request.method()) {
            self.add(Topic::Habits, true, format!("{VERSION} removed {}", request.method()));
        }
        for key in ["protocolVersion", "capabilities", "clientInfo"] {
            if request.params().get(key).is_some() {
                let text = format!("params.{key} is from initialize, and now belongs in _meta");
                self.add(Topic::Habits, false, text);
            }
        }
    }

    fn require(&mut self, topic: Topic, checked: Result<()>) {
        if let Err(error) = checked {
            self.add(topic, true, error.message());
        }
    }

    fn add(&mut self, topic: Topic, is_fault: bool, text: impl Into<String>) {
        self.findings.push(Finding { topic, is_fault, text: text.into() });
    }
}

/// The request with its id and `jsonrpc` put right, so that the rest can still be checked.
fn in_sound_envelope(body: &str) -> Option<Request> {
    let envelope: Object = Raw::parse(body).ok()?.object()?.with("jsonrpc", "2.0").with("id", 0);
    match wire::parse(Bytes::copy_from_slice(Raw::from(envelope).json().as_bytes())) {
        Ok(Message::Request(_, request)) => Some(request),
        _ => None,
    }
}
