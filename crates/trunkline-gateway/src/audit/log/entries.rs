//! The log as people read it: one entry a call, all chains in the order of time.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome, Result};

use super::lines::Lines;
use super::lookahead::{Distance, Lookahead};
use super::record::{ParseError, Record};
use super::seek::skip_older;
use super::{Log, LogFile};
use crate::audit::CallDetails;
use crate::store::refusal;

const CHAIN_FIELDS: [&str; 5] = ["v", "key", "type", "prev", "mac"];
/// Every call's entry has these, if only as `null`.
const NULLABLE_FIELDS: [&str; 2] = ["principal", "server"];

/// A call with its outcome, a refusal or an event.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it began.
    pub time: SystemTime,
    /// What `trunkline audit show --json` prints. Only an event has `event`.
    pub fields: Object,
}

impl LogEntry {
    /// The entry as its own caller may see it, or `None` if they may not.
    ///
    /// The log records what a name hidden by the policy stood for. To the caller, such a name
    /// must look like one that doesn't exist.
    pub fn for_caller(mut self) -> Option<Self> {
        let fields = &mut self.fields;
        if fields.text("method").is_some_and(|method| method == CallDetails::UNREAD) {
            return None;
        }
        if fields.text("step").is_some_and(|step| step == "route") {
            for name in ["server", "name", "arguments", "digest", "rule"] {
                fields.remove(name);
            }
            let reason = match fields.text("outcome").as_deref() {
                Some("unknown_tool") => "the gateway found nothing by that name that you can use",
                _ => "the request failed before its name was looked up; your client was told why",
            };
            fields.insert("reason", reason);
        }
        fields.remove("would_have");
        Some(self)
    }

    /// `ending` is an intent's outcome, with its duration in microseconds.
    pub(super) fn of(record: Record, ending: Option<(Outcome, Option<u64>)>) -> Self {
        let Record { time, mut fields, .. } = record;
        for name in CHAIN_FIELDS {
            fields.remove(name);
        }
        if fields.get("event").is_none() {
            for name in NULLABLE_FIELDS {
                fields.insert_default(name, serde_json::Value::Null);
            }
        }
        if let Some((outcome, duration)) = ending {
            fields.insert("outcome", outcome.as_str());
            if let Some(micros) = duration {
                fields.insert("duration_ms", Raw::from(micros as f64 / 1000.0));
            }
        }
        Self { time, fields }
    }
}

impl Log {
    /// Every entry, the oldest first, read as it is asked for. A line that isn't a record is an
    /// error, after which the rest follows. Nothing is verified.
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<LogEntry>> + use<>> {
        self.entries_since(UNIX_EPOCH)
    }

    /// The [entries](Log::entries) from this time on. It seeks past older ones, except in files
    /// of 0.1.0, and so doesn't report damage among those.
    pub fn entries_since(
        &self,
        since: SystemTime,
    ) -> Result<impl Iterator<Item = Result<LogEntry>> + use<>> {
        // A chain's file is opened only when it is reached, since there may be thousands.
        let waiting = |(index, (chain, mut files)): (usize, (String, Vec<LogFile>))| {
            let offset = skip_older(&chain, &mut files, since);
            let lines = || Lines::from(files.clone(), offset);
            (
                (start(lines()).unwrap_or(UNIX_EPOCH), index),
                (None::<Result<LogEntry>>, Reader::new(lines)),
            )
        };
        let mut queue: BTreeMap<_, _> =
            self.chains()?.into_iter().enumerate().map(waiting).collect();
        Ok(std::iter::from_fn(move || {
            loop {
                let ((time, index), (entry, mut reader)) = queue.pop_first()?;
                if let Some(next) = reader.next().transpose() {
                    let time = next.as_ref().map_or(time, |entry| entry.time);
                    queue.insert((time, index), (Some(next), reader));
                }
                if entry.is_some() && !matches!(&entry, Some(Ok(it)) if it.time < since) {
                    return entry;
                }
            }
        }))
    }
}

fn start(mut lines: Lines) -> Option<SystemTime> {
    lines.advance().ok()?;
    Record::parse(&lines.text).ok().map(|record| record.time)
}

struct Reader {
    lines: Lines,
    near: Lookahead,
    far: Lookahead,
}

impl Reader {
    fn new(lines: impl Fn() -> Lines) -> Self {
        let [near, far] =
            [Distance::Near, Distance::Far].map(|distance| Lookahead::new(lines(), distance));
        Self { lines: lines(), near, far }
    }

    fn next(&mut self) -> Result<Option<LogEntry>> {
        while self.lines.advance()? {
            let record = Record::parse(&self.lines.text).map_err(|why| self.explain(&why))?;
            if record.has("type", "outcome") {
                continue;
            }
            let ending = record.has("type", "intent").then(|| {
                let intent = record.sequence;
                let found = self.near.find(intent).or_else(|| self.far.find(intent));
                found.unwrap_or((Outcome::OutcomeUnknown, None))
            });
            return Ok(Some(LogEntry::of(record, ending)));
        }
        Ok(None)
    }

    fn explain(&self, why: &ParseError) -> Error {
        let (what, help) = match why {
            ParseError::Damaged => ("is not a record".into(), "run `trunkline audit verify`"),
            ParseError::Newer(version) => {
                (format!("has format version {version}"), "run the Trunkline that wrote it")
            }
        };
        refusal(format!("{} {what}", self.lines.place()), help)
    }
}
