//! Classifies a failed request to a model, and words the error for the user.

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, LOCATION};
use serde_json::Value;
use trunkline::{Error, Outcome};
use trunkline_redact::{Redactor, TextKind, escape};

use super::Model;
use super::context_overflow::{self, is_overflow};
use super::stream::MAX_STREAM_BYTES;

const MAX_QUOTE_CHARS: usize = 400;

pub(super) enum Failure {
    Unreachable(String),
    /// The connection closed before any answer, as one does that sat idle during a long call.
    Dropped(String),
    /// A body that isn't JSON is a string.
    Status {
        status: StatusCode,
        headers: Box<HeaderMap>,
        body: Value,
    },
    /// An error within a stream that began well.
    Reported(Value),
    Broken(String),
    NoStream,
    TimedOut,
    TooLong,
    Filtered(String),
    /// The conversation has filled the context window. It holds the provider's error or reason.
    ContextOverflow(Value),
    /// Gemini doesn't return a malformed call, so the model can't be asked to fix it.
    MalformedCall,
}

impl Failure {
    pub(super) fn of(error: genai::Error, has_begun: bool) -> Self {
        match error {
            genai::Error::HttpError { status, headers, body, .. } => {
                Self::status(status, headers, body)
            }
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => Self::of(*inner, has_begun),
                Err(error) => match error.downcast_ref::<reqwest::Error>() {
                    Some(http) => Self::of_http(http),
                    None => Self::Broken(root_cause(&*error)),
                },
            },
            genai::Error::ChatResponse { body, .. } => Self::Reported(body),
            genai::Error::StreamParse { serde_error, .. } => {
                Self::not_json(&serde_error, has_begun)
            }
            other => Self::Broken(other.to_string()),
        }
    }

    pub(super) fn of_http(error: &reqwest::Error) -> Self {
        match root_cause(error) {
            cause if error.is_connect() => Self::Unreachable(cause),
            cause if error.is_request() => Self::Dropped(cause),
            cause => Self::Broken(cause),
        }
    }

    pub(super) fn status(status: StatusCode, headers: Box<HeaderMap>, body: String) -> Self {
        let body = serde_json::from_str(&body).unwrap_or(Value::String(body));
        Self::Status { status, headers, body }
    }

    pub(super) fn not_json(error: &serde_json::Error, has_begun: bool) -> Self {
        if has_begun {
            Self::Broken(format!("an event is not JSON: {error}"))
        } else {
            Self::NoStream
        }
    }

    pub(super) fn unfinished(has_begun: bool) -> Self {
        if has_begun { Self::Broken("the stream ended early".into()) } else { Self::NoStream }
    }

    /// [`Failure::ContextOverflow`], if that is what the provider's error means.
    pub(super) fn detect_overflow(self) -> Self {
        match self {
            Self::Status { status, body, .. } if is_overflow(Some(status.as_u16()), &body) => {
                Self::ContextOverflow(body)
            }
            Self::Reported(body) if is_overflow(None, &body) => Self::ContextOverflow(body),
            other => other,
        }
    }

    pub(super) fn to_error(&self, model: &Model) -> Error {
        let again = || Some("ask again".to_owned());
        let base_advice = model.provider.api().base_advice();
        let (outcome, what, help) = match self {
            Self::Unreachable(cause) => (
                Outcome::Transport,
                format!("can't be reached: {}", quote(model, cause)),
                Some("check the base URL, and that the server is running".into()),
            ),
            Self::Dropped(cause) => (
                Outcome::Transport,
                format!("gave no HTTP answer: {}", quote(model, cause)),
                Some("check the base URL's scheme and port".into()),
            ),
            Self::Status { status, headers, body } => {
                let (outcome, help) = advice(model, *status, headers, body);
                let code = status.as_u16();
                let reason = status.canonical_reason().map(|it| format!(" {it}"));
                let what = format!("answered HTTP {code}{}", reason.unwrap_or_default());
                (outcome, what + &provider_message(model, body), help)
            }
            Self::Reported(body) => (
                Outcome::Http,
                format!("failed while replying{}", provider_message(model, body)),
                again(),
            ),
            Self::Broken(cause) => (
                Outcome::OutcomeUnknown,
                format!("broke off before its reply was complete: {}", quote(model, cause)),
                again(),
            ),
            Self::NoStream => (
                Outcome::Http,
                format!("answered, but not with a stream in the {} format", model.provider),
                Some(format!("the server must support streaming, and {base_advice}")),
            ),
            Self::TimedOut => {
                (Outcome::OutcomeUnknown, format!("was silent for {:?}", model.timeout), again())
            }
            Self::TooLong => (
                Outcome::Protocol,
                format!("sent more than {} MiB in one reply", MAX_STREAM_BYTES >> 20),
                Some("limit the tokens of a reply".into()),
            ),
            Self::Filtered(reason) => {
                (Outcome::Denied, format!("refused to reply: {}", quote(model, reason)), None)
            }
            Self::ContextOverflow(body) => (
                Outcome::InputRequired,
                format!("has no room left for this conversation{}", provider_message(model, body)),
                Some(context_overflow::advice(model.provider, body)),
            ),
            Self::MalformedCall => (
                Outcome::InvalidArguments,
                "wrote a tool call that is not valid JSON (MALFORMED_FUNCTION_CALL)".into(),
                Some("ask again, or offer fewer tools".into()),
            ),
        };
        let error = Error::new(outcome, format!("the model {model} {what}"))
            .with_detail("request", format!("POST {}", quote(model, &model.shown_url())));
        help.into_iter().fold(error, |error, help| error.with_detail("help", help))
    }
}

fn advice(
    model: &Model,
    status: StatusCode,
    headers: &HeaderMap,
    body: &Value,
) -> (Outcome, Option<String>) {
    // Gemini's status for a wrong key is 400.
    let is_bad_key = details(body).any(|detail| detail["reason"] == "API_KEY_INVALID");
    if is_bad_key || matches!(status.as_u16(), 401 | 403) {
        return (Outcome::Auth, Some(model.key_advice.clone()));
    }
    let help = match status.as_u16() {
        300..400 => {
            let location = headers.get(LOCATION).and_then(|it| it.to_str().ok());
            let place = location.and_then(|it| it.split(['?', '#']).next()).unwrap_or("elsewhere");
            let place = quote(model, place);
            Some(format!("a redirect is not followed; if you trust {place}, change the base URL"))
        }
        404 | 405 => {
            Some(format!("check the model's name; {}", model.provider.api().base_advice()))
        }
        _ if is_out_of_quota(body) => Some("check the account's quota and billing".into()),
        _ => None,
    };
    (Outcome::Http, help)
}

/// The error itself, out of the envelopes that providers put it in.
pub(super) fn inner(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

/// All of the error, its codes too, as lower-case words to search.
pub(super) fn search_text(body: &Value) -> String {
    inner(body).to_string().to_lowercase().replace('_', " ")
}

/// Google's typed details.
pub(super) fn details(body: &Value) -> impl Iterator<Item = &Value> {
    inner(body)["details"].as_array().into_iter().flatten()
}

/// An exhausted quota has the status of a rate limit, but a short wait won't help.
pub(super) fn is_out_of_quota(body: &Value) -> bool {
    let error = inner(body);
    let mut violations = details(body).filter_map(|it| it["violations"].as_array()).flatten();
    error["code"] == "insufficient_quota"
        || error["type"] == "insufficient_quota"
        || error["details"]["error_code"] == "enforced_spend_limit_reached"
        || violations.any(|it| it["quotaId"].as_str().is_some_and(|id| id.contains("PerDay")))
}

/// A colon and the provider's own words, if it had any. A web page has none worth quoting.
fn provider_message(model: &Model, body: &Value) -> String {
    let error = inner(body);
    let words = error.get("message").or_else(|| error.get("detail")).unwrap_or(error);
    let words = quote(model, &words.as_str().map_or_else(|| words.to_string(), str::to_owned));
    if words.is_empty() || words.starts_with('<') { String::new() } else { format!(": {words}") }
}

/// One short line, without the key.
fn quote(model: &Model, text: &str) -> String {
    let mut redactor = Redactor::default();
    model.key.iter().for_each(|key| redactor.known().add(key, "[key]"));
    let text = redactor.text(text, TextKind::Documentation);
    let text = escape::line(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut plain = text.chars();
    let mut line: String = plain.by_ref().take(MAX_QUOTE_CHARS).collect();
    line.extend(plain.next().map(|_| '…'));
    line
}

/// The outer errors of an HTTP client repeat the URL, query and all.
pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
