//! One call: how far it got through the guard, and what to do about it.

use std::borrow::Cow;
use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_gateway::audit::{GuardStep, LogEntry};

use crate::access::Session;
use crate::app::App;
use crate::view::{
    Badge, Layout, Page, Problem, Timestamp, duration, filters, pretty, render, truncate,
};

const STEPS: [(GuardStep, &str, &str); 7] = [
    (GuardStep::Authenticate, "Authenticate", "The credential names the caller."),
    (GuardStep::Limit, "Limit", "The caller is within any rate limit."),
    (GuardStep::Route, "Route", "It exists for this caller."),
    (GuardStep::Trust, "Trust", "Its definition isn't withheld."),
    (GuardStep::Validate, "Validate", "No argument breaks its schema."),
    (GuardStep::Decide, "Decide", "No policy stands in its way."),
    (GuardStep::Consent, "Confirm or approve", "Nobody's yes is needed."),
];

/// An entry of the audit log.
pub(super) struct Call {
    pub(super) entry: LogEntry,
    pub(super) outcome: Outcome,
    /// In another process's chain, a running call can't be told from one that was lost.
    pub(super) is_running: bool,
}

#[derive(Template)]
#[template(path = "call.html")]
struct CallPage {
    layout: Layout,
    steps: Vec<StepResult>,
    call: Call,
}

struct StepResult {
    title: &'static str,
    /// `passed`, `waiting`, `stopped` or `unreached`.
    state: &'static str,
    text: String,
}

pub(crate) async fn show(
    session: Session,
    Path((chain, sequence)): Path<(String, String)>,
) -> Page {
    let sequence = sequence.parse().map_err(|_| Problem::not_found())?;
    let mut entry = session.app.read_log(move |log| log.call(&chain, sequence)).await?;
    let is_own = |it: &LogEntry| it.fields.text("principal").is_some_and(|it| it == session.name());
    if !session.is_operator {
        entry = entry.filter(is_own).and_then(LogEntry::for_caller);
    }
    let call = Call::new(&session.app, entry.ok_or_else(Problem::not_found)?);
    let layout = Layout::of(&session, "Calls").await;
    render(&CallPage { layout, steps: call.steps(), call })
}

impl Call {
    pub(super) fn new(app: &App, entry: LogEntry) -> Self {
        let fields = &entry.fields;
        let outcome = fields.get("outcome").and_then(|outcome| outcome.decode().ok());
        let is_running = fields.get("duration_ms").or(fields.get("reason")).is_none()
            && fields.text("chain").is_some_and(|chain| chain == app.gateway.audit().chain_id());
        Self { entry, outcome: outcome.unwrap_or(Outcome::OutcomeUnknown), is_running }
    }

    /// Empty if the record has no such text.
    pub(super) fn text(&self, name: &str) -> Cow<'_, str> {
        self.entry.fields.text(name).unwrap_or_default()
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.entry.fields.get(name)?.decode().ok()
    }

    pub(super) fn sequence(&self) -> u64 {
        self.number("seq").unwrap_or_default()
    }

    pub(super) fn title(&self) -> String {
        let name = self.text("name");
        truncate(&if name.is_empty() { self.text("method") } else { name }, 120)
    }

    pub(super) fn badge(&self) -> Badge {
        if self.is_running { Badge { tone: "calm", word: "running" } } else { self.outcome.into() }
    }

    pub(super) fn took(&self) -> String {
        let millis = self.entry.fields.get("duration_ms").and_then(|it| it.decode::<f64>().ok());
        let took = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
        took.map(duration).unwrap_or_default()
    }

    fn arguments(&self) -> Option<String> {
        self.entry.fields.get("arguments").map(|arguments| pretty(arguments.json()))
    }

    fn steps(&self) -> Vec<StepResult> {
        let stop: Option<GuardStep> = self.entry.fields.get("step").and_then(|it| it.decode().ok());
        let is_refused = self.entry.fields.get("reason").is_some();
        let is_waiting = self.is_running || self.outcome == Outcome::InputRequired;
        let halted = if is_waiting { "waiting" } else { "stopped" };
        let result = |(step, title, usual): (GuardStep, _, &str)| {
            let (state, text) = match stop {
                Some(stop) if step == stop => (halted, self.text("reason").into()),
                _ if is_refused && stop.is_none_or(|stop| step > stop) => {
                    ("unreached", String::new())
                }
                _ => ("passed", self.describe_passed(step).unwrap_or_else(|| usual.into())),
            };
            StepResult { title, state, text }
        };
        let (state, text) = match self.outcome {
            _ if is_refused => ("unreached", String::new()),
            _ if self.is_running => (halted, "The server is at work.".into()),
            Outcome::Ok => ("passed", format!("The server answered in {}.", self.took())),
            Outcome::InputRequired => (halted, "The server asked the caller something.".into()),
            _ if self.took().is_empty() => (halted, "The log has no outcome for it.".into()),
            outcome => (halted, format!("It ended as {outcome} after {}.", self.took())),
        };
        STEPS.into_iter().map(result).chain([StepResult { title: "Run", state, text }]).collect()
    }

    /// Describes a step that the call passed, if the record has details of it.
    fn describe_passed(&self, step: GuardStep) -> Option<String> {
        let fields = &self.entry.fields;
        match step {
            GuardStep::Authenticate => {
                Some(format!("The caller is {}.", fields.text("principal")?))
            }
            GuardStep::Route => Some(format!("It is for the server {}.", fields.text("server")?)),
            GuardStep::Decide => Some(match fields.text("would_have") {
                Some(verdict) => format!("The policy only logs. It would have said: {verdict}."),
                None => format!("The rule {} permits it.", fields.text("rule")?),
            }),
            GuardStep::Consent if fields.is_true("confirmed") => {
                Some("The caller confirmed it.".into())
            }
            GuardStep::Consent => {
                let names = fields.get("approvers")?.items()?;
                let names: Vec<_> = names.iter().filter_map(Raw::text).collect();
                Some(format!("Approved by {}.", names.join(", ")))
            }
            _ => None,
        }
    }
}
