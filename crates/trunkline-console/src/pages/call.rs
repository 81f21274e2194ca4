//! One call: how far it got through the guard, and what to do about it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, State};
use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_gateway::audit::{GuardStep, LogEntry};

use crate::access::Visitor;
use crate::site::Site;
use crate::view::{Badge, Frame, Page, Problem, When, brief, duration, filters, pretty, render};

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
    frame: Frame,
    stages: Vec<Stage>,
    call: Call,
}

struct Stage {
    title: &'static str,
    /// `passed`, `waiting`, `stopped` or `unreached`.
    state: &'static str,
    text: String,
}

pub(crate) async fn show(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    Path((chain, sequence)): Path<(String, String)>,
) -> Page {
    let sequence = sequence.parse().map_err(|_| Problem::not_found())?;
    let entry = site.read_log(move |log| log.call(&chain, sequence)).await?;
    let is_own = |it: &LogEntry| it.fields.text("principal").is_some_and(|it| it == visitor.name());
    let entry = if visitor.is_operator {
        entry
    } else {
        entry.filter(is_own).and_then(LogEntry::for_caller)
    };
    let call = Call::new(&site, entry.ok_or_else(Problem::not_found)?);
    let frame = Frame::of(&site, &visitor, "Calls").await;
    render(&CallPage { frame, stages: call.stages(), call })
}

impl Call {
    pub(super) fn new(site: &Site, entry: LogEntry) -> Self {
        let fields = &entry.fields;
        let outcome = fields.get("outcome").and_then(|outcome| outcome.decode().ok());
        let is_running = fields.get("duration_ms").or(fields.get("reason")).is_none()
            && fields.text("chain").is_some_and(|chain| chain == site.gateway.audit().chain_id());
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
        brief(&if name.is_empty() { self.text("method") } else { name }, 120)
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

    fn stages(&self) -> Vec<Stage> {
        let stop: Option<GuardStep> = self.entry.fields.get("step").and_then(|it| it.decode().ok());
        let is_refused = self.entry.fields.get("reason").is_some();
        let is_waiting = self.is_running || self.outcome == Outcome::InputRequired;
        let halted = if is_waiting { "waiting" } else { "stopped" };
        let stage = |(step, title, usual): (GuardStep, _, &str)| {
            let (state, text) = match stop {
                Some(stop) if step == stop => (halted, self.text("reason").into()),
                _ if is_refused && stop.is_none_or(|stop| step > stop) => {
                    ("unreached", String::new())
                }
                _ => ("passed", self.passage(step).unwrap_or_else(|| usual.into())),
            };
            Stage { title, state, text }
        };
        let (state, text) = match self.outcome {
            _ if is_refused => ("unreached", String::new()),
            _ if self.is_running => (halted, "The server is at work.".into()),
            Outcome::Ok => ("passed", format!("The server answered in {}.", self.took())),
            Outcome::InputRequired => (halted, "The server asked the caller something.".into()),
            _ if self.took().is_empty() => (halted, "The log has no outcome for it.".into()),
            outcome => (halted, format!("It ended as {outcome} after {}.", self.took())),
        };
        STEPS.into_iter().map(stage).chain([Stage { title: "Run", state, text }]).collect()
    }

    /// What the record says of a step that was passed.
    fn passage(&self, step: GuardStep) -> Option<String> {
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
