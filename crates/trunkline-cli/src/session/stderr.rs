//! The end of a server's standard error, which often has the cause that its failed reply leaves out.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::trace::{Event, Link, Record, Side, Tracer};
use trunkline::{Error, Outcome};
use trunkline_redact::Redactor;

const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 300;

pub(super) struct Stderr {
    heard: Arc<Mutex<Heard>>,
}

struct Heard {
    method: String,
    /// By the name of the server whose secrets each knows.
    redactors: HashMap<String, Arc<Redactor>>,
    /// A gateway may have started other servers too.
    called: Option<Arc<Link>>,
    lines: HashMap<Arc<Link>, VecDeque<String>>,
}

impl Stderr {
    /// That of the server which is sent a request with this method.
    pub(super) fn new(method: &str, redactors: HashMap<String, Arc<Redactor>>) -> Self {
        let heard = Heard { method: method.into(), redactors, called: None, lines: HashMap::new() };
        Self { heard: Arc::new(Mutex::new(heard)) }
    }

    pub(super) fn tracer(&self) -> Tracer {
        let heard = self.heard.clone();
        Tracer::new(move |record| heard.lock().take(record))
    }

    /// Only once the server has ended is all that it wrote sure to have been read.
    pub(super) fn add_to(&self, error: Error) -> Error {
        let is_the_servers = matches!(error.outcome(), Outcome::ToolFailed | Outcome::Protocol);
        let is_lacking = error.details().all(|(label, _)| label != "stderr");
        match self.last_lines() {
            Some(lines) if is_the_servers && is_lacking => error.with_detail("stderr", lines),
            _ => error,
        }
    }

    fn last_lines(&self) -> Option<String> {
        let heard = self.heard.lock();
        let link = heard.called.as_ref()?;
        Some(Vec::from(heard.lines.get(link)?.clone()).join("\n"))
    }
}

impl Heard {
    fn take(&mut self, Record { link, from, event, .. }: Record) {
        match event {
            Event::Stderr(line) => {
                let Some(redactor) = self.redactors.get(&link.server) else { return };
                let line = redactor.line(&line);
                let lines = self.lines.entry(link).or_default();
                if lines.len() == MOST_LINES {
                    lines.pop_front();
                }
                let end = line.floor_char_boundary(LONGEST_LINE);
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
