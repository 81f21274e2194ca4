//! The entries of a timeline. Any text here may be a server's, so escape it where it is shown.

use std::fmt;
use std::time::{Duration, SystemTime};

use trunkline::Outcome;
use trunkline::wire::{Object, Raw};

use crate::Status;
use crate::text::lowercase_name;

/// One item of a timeline.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum TimelineEntry {
    /// An MCP message, as soon as it is seen.
    Message(Arrow),
    /// What a user, a host or a model said to another of them.
    Step(Arrow),
    /// A remark that isn't a message.
    Note(Note),
    /// A call, once it is known how it ended.
    Call(Box<Call>),
    /// One of the questions about a pasted request.
    Check(Check),
}

/// A position in the file, and in time.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Position {
    /// The number of its line, from 1.
    pub line: u64,
    /// When it happened, if the file says.
    pub time: Option<SystemTime>,
}

/// Something that one party sent to another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Arrow {
    /// Its position.
    pub position: Position,
    /// The sender's name.
    pub from: String,
    /// The receiver's name.
    pub to: String,
    /// Whether it answers an earlier one.
    pub is_answer: bool,
    /// What it says, in short.
    pub text: String,
}

/// A remark about one party.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Note {
    /// Its position.
    pub position: Position,
    /// The party's name.
    pub party: String,
    /// The remark.
    pub text: String,
}

/// A question about a request, with its answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Check {
    /// `version`, `headers`, `form`, `meta` or `habits`.
    pub id: &'static str,
    /// The question in words.
    pub question: &'static str,
    /// The answer.
    pub status: Status,
    /// The reasons for it.
    pub detail: String,
}

/// A request with its answer, and with all its rounds of asks.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Call {
    /// The position of its first request.
    pub position: Position,
    /// From that request to its end.
    pub duration: Option<Duration>,
    /// The caller's name.
    pub client: String,
    /// The name of the party that it called.
    pub server: String,
    /// The MCP method. Without one it is the HTTP method, `connect`, or `?` if the file lacks it.
    pub method: String,
    /// The tool, prompt or resource.
    pub name: Option<String>,
    /// The start of its arguments.
    pub arguments: Option<String>,
    /// 1, and one more each time that the server asked something.
    pub rounds: u32,
    /// How it ended.
    pub outcome: Outcome,
    /// What happened, in a sentence or in the server's words.
    pub detail: String,
    /// What to do next.
    pub advice: &'static str,
    /// The layers that it reached, in order.
    pub layers: Vec<(Layer, LayerStatus)>,
    /// What else the outcome rests on.
    pub evidence: Vec<String>,
    /// Another cause that the evidence can't rule out.
    pub doubt: Option<&'static str>,
}

/// A layer that a call passes through on its way to a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the layer that it names")]
#[non_exhaustive]
pub enum Layer {
    Transport,
    Http,
    Authorization,
    Protocol,
    Tool,
}

/// What happened to a call at a [`Layer`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LayerStatus {
    /// It passed.
    Ok,
    /// The layer worked, and rejected the call.
    Refused,
    /// The layer failed.
    Failed,
    /// The call got this far, and no further that the file shows.
    Unfinished,
}

impl fmt::Display for Position {
    /// The time of day in UTC, or else the line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time.map(|time| humantime::format_rfc3339_millis(time).to_string());
        match time.as_deref().and_then(|time| time.split_once('T')) {
            Some((_, of_day)) => f.write_str(of_day.trim_end_matches('Z')),
            None => write!(f, "line {}", self.line),
        }
    }
}

impl Call {
    /// Its layers in a line, such as `transport ok, protocol ok, tool failed`.
    pub fn path(&self) -> String {
        let layers = self.layer_names().map(|(layer, status)| format!("{layer} {status}"));
        layers.collect::<Vec<_>>().join(", ")
    }

    fn layer_names(&self) -> impl Iterator<Item = (String, String)> {
        self.layers.iter().map(|(layer, status)| (lowercase_name(layer), lowercase_name(status)))
    }
}

impl TimelineEntry {
    /// Its members, as `explain --json` prints them.
    pub fn to_json(&self) -> Object {
        match self {
            Self::Message(arrow) | Self::Step(arrow) => located(Object::new(), arrow.position)
                .with("from", &*arrow.from)
                .with("to", &*arrow.to)
                .with("text", &*arrow.text),
            Self::Note(note) => located(Object::new(), note.position)
                .with("party", &*note.party)
                .with("text", &*note.text),
            Self::Check(check) => Object::new()
                .with("id", check.id)
                .with("question", check.question)
                .with("status", check.status.to_string())
                .with("detail", &*check.detail),
            Self::Call(call) => call_json(call),
        }
    }
}

fn call_json(call: &Call) -> Object {
    let members = Object::new()
        .with("method", &*call.method)
        .with("name", or_null(call.name.as_deref()))
        .with("outcome", call.outcome.as_str())
        .with("detail", &*call.detail)
        .with("advice", call.advice)
        .with("doubt", or_null(call.doubt))
        .with("layers", call.layer_names().collect::<Object>())
        .with("evidence", call.evidence.iter().map(String::as_str).collect::<Raw>())
        .with("rounds", u64::from(call.rounds))
        .with("client", &*call.client)
        .with("server", &*call.server)
        .with("duration_ms", or_null(call.duration.map(|it| it.as_micros() as f64 / 1000.0)));
    located(members, call.position)
}

fn located(members: Object, position: Position) -> Object {
    let time = position.time.map(|time| humantime::format_rfc3339_micros(time).to_string());
    members.with("line", position.line).with("time", or_null(time))
}

fn or_null(value: Option<impl Into<Raw>>) -> Raw {
    value.map_or_else(|| serde_json::Value::Null.into(), Into::into)
}
