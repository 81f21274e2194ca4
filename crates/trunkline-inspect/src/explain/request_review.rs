//! Finds every fault of one HTTP request, where a server would stop at the first.

use http::{HeaderMap, HeaderName, HeaderValue};
use trunkline::http::RequestCheck;
use trunkline::wire::{Message, Object, Raw, Request, VERSION, excerpt, method};
use trunkline::{Era, Error, Result};

use super::Check;
use crate::Status;
use crate::protocol::INITIALIZE;

const INITIALIZED: &str = "notifications/initialized";
const QUESTIONS: [(Topic, &str, &str); 5] = [
    (Topic::Version, "version", "Is the version the expected one?"),
    (Topic::Headers, "headers", "Do Mcp-Method and Mcp-Name match the body?"),
    (Topic::Form, "form", "Are id, method and params well formed?"),
    (Topic::Meta, "meta", "Is the required _meta there?"),
    (Topic::Legacy, "habits", "Is it free of an older revision's habits?"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    /// The revision, in the header and in the body.
    Version,
    /// `Mcp-Method` and `Mcp-Name`.
    Headers,
    /// The JSON-RPC envelope, and the media types.
    Form,
    Meta,
    /// Features that only an older revision has.
    Legacy,
}

pub(super) struct Finding {
    topic: Topic,
    /// Whether a server must refuse the request for it. If not, some servers do.
    pub(super) is_fault: bool,
    pub(super) text: String,
}

#[derive(Default)]
pub(super) struct RequestReview {
    is_legacy: bool,
    /// Whether the body holds a request, against which the headers and `_meta` could be checked.
    has_request: bool,
    pub(super) findings: Vec<Finding>,
}

impl RequestReview {
    pub(super) fn of(verb: &str, headers: &[(String, String)], body: &str) -> Self {
        let all: HeaderMap = headers
            .iter()
            .filter_map(|(name, value)| {
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
            })
            .collect();
        let message = Message::parse(body);
        let check = RequestCheck::new(&all, &message);
        let is_legacy = check.is_legacy;
        let mut review = Self { is_legacy, ..Self::default() };
        let request = match (verb, message) {
            ("POST", message) => {
                review.check_media_types(&check, &all);
                review.check_envelope(message.map_err(|malformed| malformed.error), body)
            }
            _ => {
                let text =
                    format!("{} is no part of {VERSION}, which has only POST", excerpt(verb));
                review.add(Topic::Legacy, !is_legacy, text);
                None
            }
        };
        review.check_version(&check, request.as_ref());
        review.check_legacy_headers(&all);
        if let Some(request) = request {
            review.check_request(&check, &request);
        }
        review
    }

    pub(super) fn checks(&self) -> [Check; 5] {
        QUESTIONS.map(|(topic, id, question)| {
            let found: Vec<_> = self.findings.iter().filter(|it| it.topic == topic).collect();
            let texts: Vec<_> = found.iter().map(|it| it.text.trim_end_matches('.')).collect();
            let (status, detail) = match topic {
                _ if found.iter().any(|it| it.is_fault) => (Status::Fail, texts.join(". ")),
                _ if !found.is_empty() => (Status::Warn, texts.join(". ")),
                Topic::Headers | Topic::Meta if self.is_legacy => {
                    (Status::Skip, "An older revision doesn't require it".into())
                }
                Topic::Headers | Topic::Meta if !self.has_request => {
                    (Status::Skip, "The body holds no request to check".into())
                }
                Topic::Legacy if self.is_legacy => {
                    (Status::Skip, "It is of an older revision throughout".into())
                }
                Topic::Version => (Status::Pass, format!("It is {VERSION}")),
                _ => (Status::Pass, String::new()),
            };
            Check { id, question, status, detail }
        })
    }

    fn check_media_types(&mut self, check: &RequestCheck<'_>, headers: &HeaderMap) {
        if !check.is_json {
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

    fn check_envelope(&mut self, message: Result<Message>, body: &str) -> Option<Request> {
        let legacy_fault = match message {
            Ok(Message::Request(_, request)) => return Some(request),
            Ok(Message::Notification(it)) if it.method() == INITIALIZED => {
                self.add(Topic::Legacy, false, format!("{INITIALIZED} ends an older handshake"));
                return None;
            }
            Ok(Message::Notification(it)) if it.method().starts_with("notifications/") => {
                return None;
            }
            Ok(Message::Notification(_)) => {
                self.add(Topic::Form, true, "There is no id, so no answer will come");
                return with_repaired_envelope(body);
            }
            Err(error) => {
                self.add(Topic::Form, true, error.message());
                return with_repaired_envelope(body);
            }
            Ok(Message::Batch(batch)) => {
                for malformed in batch.into_iter().filter_map(Result::err) {
                    self.add(Topic::Form, true, malformed.error.message());
                }
                "Only revision 2025-03-26 has batches"
            }
            Ok(Message::Response(..)) => "Only a client of an older revision posts a response",
        };
        self.add(Topic::Legacy, !self.is_legacy, legacy_fault);
        None
    }

    fn check_version(&mut self, check: &RequestCheck<'_>, request: Option<&Request>) {
        if self.is_legacy {
            let offered = request.filter(|it| it.method() == INITIALIZE);
            let offered = offered.and_then(|it| it.params().text("protocolVersion"));
            let text = match offered.as_deref().or(check.version) {
                Some(version) if Era::of_version(version) == Some(Era::Legacy) => {
                    format!("It is of revision {version}")
                }
                Some(version) => format!("It names {:?}, but has an older form", excerpt(version)),
                None => "It names no revision, and has an older form".into(),
            };
            let text = format!("{text}: a server that speaks only {VERSION} refuses it");
            return self.add(Topic::Version, false, text);
        }
        let faults = check.version_faults(request);
        if faults.is_empty() && check.version.is_none() {
            let text = "The header MCP-Protocol-Version is missing";
            self.add(Topic::Version, request.is_some(), text);
        }
        self.add_faults(Topic::Version, faults);
    }

    fn check_legacy_headers(&mut self, headers: &HeaderMap) {
        for (header, feature) in [("Mcp-Session-Id", "sessions"), ("Last-Event-ID", "resumption")] {
            if !self.is_legacy && headers.contains_key(header) {
                let text = format!("It sends {header}, but {VERSION} has no {feature}");
                self.add(Topic::Legacy, false, text);
            }
        }
    }

    fn check_request(&mut self, check: &RequestCheck<'_>, request: &Request) {
        self.has_request = true;
        self.add_faults(Topic::Headers, check.header_faults(request));
        self.add_faults(Topic::Meta, check.meta_fault(request));
        if self.is_legacy {
            return;
        }
        if method::is_legacy_only(request.method()) {
            self.add(Topic::Legacy, true, format!("{VERSION} removed {}", request.method()));
        }
        for key in ["protocolVersion", "capabilities", "clientInfo"] {
            if request.params().get(key).is_some() {
                let text = format!("params.{key} is from initialize, and now belongs in _meta");
                self.add(Topic::Legacy, false, text);
            }
        }
    }

    fn add_faults(&mut self, topic: Topic, faults: impl IntoIterator<Item = Error>) {
        for error in faults {
            self.add(topic, true, error.message());
        }
    }

    fn add(&mut self, topic: Topic, is_fault: bool, text: impl Into<String>) {
        self.findings.push(Finding { topic, is_fault, text: text.into() });
    }
}

/// The request with a valid id and `jsonrpc`, so that the rest can still be checked.
fn with_repaired_envelope(body: &str) -> Option<Request> {
    let envelope: Object = Raw::parse(body).ok()?.object()?.with("jsonrpc", "2.0").with("id", 0);
    match Message::parse(Raw::from(envelope).json()) {
        Ok(Message::Request(_, request)) => Some(request),
        _ => None,
    }
}
