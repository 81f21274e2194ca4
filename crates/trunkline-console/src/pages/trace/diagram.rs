//! Lays out a sequence diagram as a table, with two columns for each party and its lifeline
//! between.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use trunkline::Outcome;
use trunkline_inspect::Status;
use trunkline_inspect::explain::{Arrow, Call, Explanation, Position, Summary, TimelineEntry};

const MAX_ROWS: usize = 2000;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The style sheet draws no more lines than this. The last stands for all the rest.
const MAX_PARTIES: usize = 8;

pub(super) struct Diagram {
    pub(super) parties: Vec<String>,
    pub(super) rows: VecDeque<DiagramRow>,
    pub(super) left_out: u64,
    pub(super) keep: Keep,
    pub(super) summary: Summary,
}

/// Which rows to draw of a file that has too many.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    First,
    Last,
}

pub(super) struct DiagramRow {
    /// The time of day in UTC, or else the line.
    pub(super) when: String,
    /// The columns that it covers.
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) content: RowContent,
}

pub(super) enum RowContent {
    /// With CSS classes for its direction, and for request or response.
    Arrow(Arrow, [&'static str; 2]),
    Note(String),
    Failure(Box<Call>),
}

impl Diagram {
    pub(super) fn read(input: impl BufRead, keep: Keep) -> io::Result<Self> {
        let (mut explanation, mut entries, mut left_out) =
            (Explanation::new(input)?, VecDeque::new(), 0);
        let deadline = Instant::now() + READ_TIMEOUT;
        for entry in &mut explanation {
            if Instant::now() > deadline {
                let why = format!(
                    "it takes longer than {READ_TIMEOUT:?}; give it to `trunkline explain`"
                );
                return Err(io::Error::other(why));
            }
            entries.extend(Some(entry?).filter(is_drawn));
            if entries.len() > MAX_ROWS {
                let _left_out =
                    if keep == Keep::First { entries.pop_back() } else { entries.pop_front() };
                left_out += 1;
            }
        }
        let summary = explanation.summary();
        let mut diagram =
            Self { parties: Vec::new(), rows: VecDeque::new(), left_out, keep, summary };
        diagram.rows = entries.into_iter().filter_map(|entry| diagram.row(entry)).collect();
        Ok(diagram)
    }

    fn row(&mut self, entry: TimelineEntry) -> Option<DiagramRow> {
        let (place, [from, to], content) = match entry {
            TimelineEntry::Message(arrow) | TimelineEntry::Step(arrow) => {
                let [from, to] = [&arrow.from, &arrow.to].map(|name| self.party(name));
                let direction = if from < to { "right" } else { "left" };
                let line = if arrow.is_answer { "answer" } else { "request" };
                if from == to {
                    (arrow.position, [from, to], RowContent::Note(arrow.text))
                } else {
                    (arrow.position, [from, to], RowContent::Arrow(arrow, [direction, line]))
                }
            }
            TimelineEntry::Note(note) => {
                (note.position, [self.party(&note.party); 2], RowContent::Note(note.text))
            }
            TimelineEntry::Call(call) => {
                let parties = [&call.client, &call.server].map(|name| self.party(name));
                (Position::default(), parties, RowContent::Failure(call))
            }
            TimelineEntry::Check(check) => {
                let text = format!("{}: {}", check.status, check.detail);
                (Position::default(), [self.party("client"); 2], RowContent::Note(text))
            }
            _ => return None,
        };
        // An arrow runs between two lifelines, and anything else covers them.
        let inset = usize::from(matches!(content, RowContent::Arrow(..)));
        let (start, end) = (2 * from.min(to) + inset, 2 * from.max(to) + 2 - inset);
        let when = if place.line > 0 { place.to_string() } else { String::new() };
        Some(DiagramRow { when, start, end, content })
    }

    fn party(&mut self, name: &str) -> usize {
        if let Some(known) = self.parties.iter().position(|party| party == name) {
            return known;
        }
        if self.parties.len() == MAX_PARTIES {
            self.parties[MAX_PARTIES - 1] = "others".into();
        } else {
            self.parties.push(name.into());
        }
        self.parties.len() - 1
    }
}

fn is_drawn(entry: &TimelineEntry) -> bool {
    match entry {
        TimelineEntry::Call(call) => call.outcome != Outcome::Ok,
        TimelineEntry::Check(check) => matches!(check.status, Status::Warn | Status::Fail),
        _ => true,
    }
}
