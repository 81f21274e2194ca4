//! Numbers and signs each record, and buffers the lines until they are written.

use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

use super::fields::RecordFields;
use super::key::{Key, Mac};
use crate::store::random_hex;

pub(super) const VERSION: u32 = 1;
/// A line is the signed text, followed by its MAC between these two.
pub(super) const BEFORE_MAC: &str = ",\"mac\":\"";
pub(super) const AFTER_MAC: &str = "\"}\n";
/// Ends the name of a chain whose times never fall within a file. Those of 0.1.0 may.
pub(super) const ORDERED_SUFFIX: &str = "-o";
/// About how much of a line isn't its [`RecordFields`].
pub(super) const LINK_BYTES: usize = 200;

/// A record's number, counted from 1, and its MAC.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) sequence: u64,
    pub(super) mac: Mac,
}

impl Link {
    pub(super) const START: Self = Self { sequence: 0, mac: Mac::ZERO };
}

pub(super) struct Chain {
    /// What every line starts with.
    line_prefix: String,
    /// The last record's second and its formatted text, which is cached for the next record.
    second: Option<(u64, String)>,
    pub(super) last: Link,
    pub(super) last_time: SystemTime,
    unwritten: Vec<u8>,
    /// Unwritten lines from before each time that the clock stepped back.
    before_steps: VecDeque<Batch>,
}

/// Lines to write, and the last record among them.
pub(super) struct Batch {
    pub(super) lines: Vec<u8>,
    pub(super) last: Link,
    /// The next record is dated earlier. It starts a file, so that each can be searched by time.
    pub(super) ends_file: bool,
}

impl Chain {
    pub(super) fn new(id: &str, key: &Key) -> Self {
        let line_prefix = format!(r#"{{"v":{VERSION},"chain":"{id}","key":"{}","seq":"#, key.id);
        let (second, unwritten, before_steps) = Default::default();
        Self {
            line_prefix,
            second,
            last: Link::START,
            last_time: UNIX_EPOCH,
            unwritten,
            before_steps,
        }
    }

    pub(super) fn unwritten_bytes(&self) -> usize {
        self.unwritten.len() + self.before_steps.iter().map(|it| it.lines.len()).sum::<usize>()
    }

    /// Moves the next lines into a batch that is empty, and takes its buffer in exchange.
    pub(super) fn fill(&mut self, batch: &mut Batch) {
        if let Some(earlier) = self.before_steps.pop_front() {
            *batch = earlier;
        } else {
            std::mem::swap(&mut batch.lines, &mut self.unwritten);
            (batch.last, batch.ends_file) = (self.last, false);
        }
    }

    pub(super) fn append(&mut self, fields: &RecordFields, key: &Key) -> u64 {
        let time = now();
        if time < std::mem::replace(&mut self.last_time, time) {
            let lines = std::mem::take(&mut self.unwritten);
            self.before_steps.push_back(Batch { lines, last: self.last, ends_file: true });
        }
        let (line, sequence) = (&mut self.unwritten, self.last.sequence + 1);
        let start = line.len();
        extend(line, [&self.line_prefix, itoa::Buffer::new().format(sequence), ",\"time\":\""]);
        let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        self.second.take_if(|(second, _)| *second != elapsed.as_secs());
        let format = || humantime::format_rfc3339_seconds(time).to_string().replace('Z', ".");
        let (_, whole) = self.second.get_or_insert_with(|| (elapsed.as_secs(), format()));
        // Adding a million and dropping the first digit pads the microseconds with zeros.
        let padded = 1_000_000 + elapsed.subsec_micros();
        extend(line, [whole, &itoa::Buffer::new().format(padded)[1..], "Z\""]);
        line.extend_from_slice(&fields.0);
        extend(line, [",\"prev\":\"", self.last.mac.as_str(), "\""]);

        let mac = key.sign(&line[start..]);
        extend(line, [BEFORE_MAC, mac.as_str(), AFTER_MAC]);
        self.last = Link { sequence, mac };
        sequence
    }
}

/// A name for a new chain, such as `20261225T093000Z-5f0c2a9e71d4-o`.
pub(super) fn new_id() -> trunkline::Result<String> {
    let time = humantime::format_rfc3339_seconds(now()).to_string().replace(['-', ':'], "");
    Ok(format!("{time}-{}{ORDERED_SUFFIX}", random_hex::<6>()?))
}

/// A time before 1970 can't be printed.
fn now() -> SystemTime {
    SystemTime::now().max(UNIX_EPOCH)
}

fn extend(line: &mut Vec<u8>, parts: [&str; 3]) {
    parts.iter().for_each(|part| line.extend_from_slice(part.as_bytes()));
}
