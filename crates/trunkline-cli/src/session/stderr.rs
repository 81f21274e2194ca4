//! Keeps the last lines of a server's stderr, which often explain an error better than its reply.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::trace::{Event, Link, Record, Side, Tracer};
use trunkline::{Error, Outcome};
use trunkline_redact::Redactor;

const MAX_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 300;

pub(super) struct StderrTail(Arc<Mutex<State>>);

struct State {
    method: String,
    /// By server name.
    redactors: HashMap<String, Arc<Redactor>>,
    /// The link of the server that got the request. A gateway may have started others too.
    called: Option<Arc<Link>>,
    lines: HashMap<Arc<Link>, VecDeque<String>>,
}

impl StderrTail {
    /// Follows the server that is sent a request with this method.
    pub(super) fn new(method: &str, redactors: HashMap<String, Arc<Redactor>>) -> Self {
        let state = State { method: method.into(), redactors, called: None, lines: HashMap::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(super) fn tracer(&self) -> Tracer {
        let state = self.0.clone();
        Tracer::new(move |record| state.lock().take(record))
    }

    /// Call this after the server has exited, so that all of its output has been read.
    pub(super) fn add_to(&self, error: Error) -> Error {
        let is_the_servers = matches!(error.outcome(), Outcome::ToolFailed | Outcome::Protocol);
        let is_lacking = error.details().all(|(label, _)| label != "stderr");
        let state = self.0.lock();
        match state.called.as_ref().and_then(|link| state.lines.get(link)) {
            Some(lines) if is_the_servers && is_lacking => {
                error.with_detail("stderr", Vec::from(lines.clone()).join("\n"))
            }
            _ => error,
        }
    }
}

impl State {
    fn take(&mut self, Record { link, from, event, .. }: Record) {
        match event {
            Event::Stderr(line) => {
                let Some(redactor) = self.redactors.get(&link.server) else { return };
                let line = redactor.line(&line);
                let lines = self.lines.entry(link).or_default();
                if lines.len() == MAX_LINES {
                    lines.pop_front();
                }
                let end = line.floor_char_boundary(MAX_LINE_BYTES);
                lines.push_back([&line[..end], if end < line.len() { "…" } else { "" }].concat());
            }
            Event::Message(message) if from == Side::Client => {
                let message = message.object().unwrap_or_default();
                if message.text("method").is_some_and(|method| method == self.method) {
                    self.called = Some(link);
                }
            }
            _ => {}
        }
    }
}
