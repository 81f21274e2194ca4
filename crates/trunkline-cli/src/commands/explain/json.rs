//! `explain --json`: one JSON object, streamed with one call on each line.

use trunkline::wire::{Object, Raw};
use trunkline_inspect::explain::{Summary, TimelineEntry};

use crate::failure::Failure;
use crate::terminal::{self, escape};

/// Steps and notes are printed after the calls, so they are buffered.
const MAX_EVENTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Json {
    has_calls: bool,
    checks: Vec<Object>,
    events: Vec<Object>,
    events_omitted: u64,
}

impl Json {
    pub(super) fn start() -> Result<Self, Failure> {
        terminal::print("{\"calls\":[").map(|()| Self::default())
    }

    pub(super) fn print(&mut self, entry: &TimelineEntry) -> Result<(), Failure> {
        match entry {
            TimelineEntry::Call(_) => {
                let comma = if std::mem::replace(&mut self.has_calls, true) { "," } else { "" };
                let call = escape::json(Raw::from(entry.to_json()).json());
                return terminal::print(&format!("{comma}{call}"));
            }
            TimelineEntry::Check(_) => self.checks.push(entry.to_json()),
            TimelineEntry::Message(_) => {}
            _ if self.events.len() < MAX_EVENTS => self.events.push(entry.to_json()),
            _ => self.events_omitted += 1,
        }
        Ok(())
    }

    pub(super) fn finish(self, summary: &Summary) -> Result<(), Failure> {
        let [checks, events] =
            [self.checks, self.events].map(|it| escape::json(Raw::from_iter(it).json()));
        terminal::print(&format!(
            r#"],"checks":{checks},"events":{events},"events_omitted":{},"skipped":{}}}"#,
            self.events_omitted, summary.skipped
        ))
    }
}
