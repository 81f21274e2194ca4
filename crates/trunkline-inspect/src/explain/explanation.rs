//! Reads a trace, a log or a pasted HTTP request as a stream of timeline entries.

use std::io::{self, BufRead, Chain, Cursor, Read};
use std::sync::Arc;
use std::time::SystemTime;

use trunkline::Outcome;
use trunkline::trace::{Event, Link, Record};
use trunkline::wire::Raw;

use super::log_line::{Prefix, RECORD_START, embedded};
use super::{Explainer, Position, TimelineEntry, pasted_http};
use crate::Status;
use crate::protocol::{parse_messages, unbatch};
use crate::trace::{EventRedactor, Line, Reader};

/// How much is read to learn whether the file is an HTTP request.
const MAX_LEAD_BYTES: u64 = 64 << 10;
const MAX_PASTE_BYTES: u64 = 64 << 20;

/// The entries of a trace, of a log with JSON-RPC lines, or of one HTTP request and its response.
///
/// After an error in reading come the calls that were still open.
#[derive(Debug)]
pub struct Explanation<R> {
    lines: Option<Reader<Chain<Cursor<Vec<u8>>, R>>>,
    explainer: Explainer,
    /// For a log. A trace was redacted when it was written.
    redactor: EventRedactor,
    is_trace: bool,
    summary: Summary,
}

/// The counts of what has been read so far.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Calls that have ended.
    pub calls: u64,
    /// Those of them whose outcome isn't `ok`.
    pub failed: u64,
    /// Questions about a pasted request whose answer is `fail`.
    pub failed_checks: u64,
    /// Lines that were understood. A pasted request counts as one.
    pub understood: u64,
    /// Lines that weren't.
    pub skipped: u64,
    /// The number of the first of those.
    pub first_skipped: Option<u64>,
}

impl<R: BufRead> Explanation<R> {
    /// Reads as far as it takes to know the kind of file.
    pub fn new(mut input: R) -> io::Result<Self> {
        let mut lead = Vec::new();
        // Up to the first message, so that a live stream isn't held back.
        loop {
            let start = lead.len();
            let length =
                (&mut input).take(MAX_LEAD_BYTES - start as u64).read_until(b'\n', &mut lead)?;
            let line = String::from_utf8_lossy(&lead[start..]);
            if length == 0 || line.contains("\"jsonrpc\"") || line.contains(RECORD_START) {
                break;
            }
        }
        let (mut summary, mut explainer, mut lines) =
            (Summary::default(), Explainer::default(), None);
        if let Some(start) = pasted_http::start(&String::from_utf8_lossy(&lead)) {
            if input.take(MAX_PASTE_BYTES).read_to_end(&mut lead)? as u64 == MAX_PASTE_BYTES {
                return Err(io::Error::other(
                    "it starts as one HTTP request, and is past the limit of 64 MiB for one",
                ));
            }
            summary.skipped =
                pasted_http::explain(&String::from_utf8_lossy(&lead), start, &mut explainer)?;
            summary.understood = 1;
        } else {
            lines = Some(Reader::new(Cursor::new(lead).chain(input)));
        }
        Ok(Self { lines, explainer, redactor: EventRedactor::default(), is_trace: false, summary })
    }

    /// The counts so far, which are final once the entries have run out.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// Whether the line was understood.
    fn take(&mut self, line: Line, number: u64) -> io::Result<bool> {
        Ok(match line {
            Line::Record(record) => {
                self.is_trace = true;
                self.explainer.push(&record, number);
                true
            }
            Line::Json(json) => self.take_log_message(Prefix::default(), &json, number),
            Line::Text(text) => match embedded(&text) {
                Some((prefix, json)) => {
                    match Reader::new(json.json().as_bytes()).next().transpose()? {
                        Some(record @ Line::Record(_)) => self.take(record, number)?,
                        _ => self.take_log_message(prefix, &json, number),
                    }
                }
                None => false,
            },
            Line::TooLong => false,
        })
    }

    fn take_log_message(&mut self, prefix: Prefix, json: &Raw, line: u64) -> bool {
        // In a trace, a logged message would duplicate its record.
        if self.is_trace || !json.json().contains("\"jsonrpc\"") {
            return false;
        }
        let server = prefix.server.unwrap_or("server".into());
        let link = Arc::new(Link::new(&server, "client", &server));
        let mut is_understood = false;
        for message in unbatch(json) {
            let Some(parsed) = parse_messages(&message).pop() else { continue };
            let from =
                prefix.from.unwrap_or_else(|| self.explainer.sender(&link, parsed.as_ref().ok()));
            // A copy, so that one open call of a batch doesn't keep the whole line alive.
            let event = Event::Message(Raw::parse(message.json()).unwrap_or(message));
            let event = self.redactor.redact(event);
            let record = Record::new(SystemTime::UNIX_EPOCH, link.clone(), from, event);
            self.explainer.push_at(&record, Position { line, time: prefix.time });
            is_understood = true;
        }
        is_understood
    }

    /// Reads one line, and says whether there was one.
    fn advance(&mut self) -> io::Result<bool> {
        let Some(lines) = &mut self.lines else { return Ok(false) };
        let Some(line) = lines.next().transpose()? else { return Ok(false) };
        let number = lines.line_number();
        if self.take(line, number)? {
            self.summary.understood += 1;
        } else {
            self.summary.skipped += 1;
            self.summary.first_skipped.get_or_insert(number);
        }
        Ok(true)
    }
}

impl<R: BufRead> Iterator for Explanation<R> {
    type Item = io::Result<TimelineEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = loop {
            if let Some(entry) = self.explainer.pop() {
                break entry;
            }
            self.lines.as_ref()?;
            let advanced = self.advance();
            if !matches!(advanced, Ok(true)) {
                self.lines = None;
                self.explainer.finish();
            }
            if let Err(error) = advanced {
                return Some(Err(error));
            }
        };
        match &entry {
            TimelineEntry::Call(call) => {
                self.summary.calls += 1;
                self.summary.failed += u64::from(call.outcome != Outcome::Ok);
            }
            TimelineEntry::Check(check) => {
                self.summary.failed_checks += u64::from(check.status == Status::Fail)
            }
            _ => {}
        }
        Some(Ok(entry))
    }
}
