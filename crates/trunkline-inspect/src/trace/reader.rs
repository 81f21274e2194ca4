//! Reads a trace line by line, tolerating other text in the file.

use std::io::{self, BufRead, Read};

use trunkline::trace::Record;
use trunkline::wire::Raw;

use super::format::{self, FORMAT};

/// Room for the largest message that a default limit lets through, even as escaped text.
const MAX_LINE_BYTES: u64 = 128 << 20;

/// One line of a file that isn't blank.
#[derive(Debug)]
#[non_exhaustive]
pub enum Line {
    /// A line of a trace.
    Record(Record),
    /// Other JSON, such as a bare JSON-RPC message.
    Json(Raw),
    /// Anything else, such as a log line, or a record that was cut short.
    Text(String),
    /// A line of more than 128 MiB, which was passed over.
    TooLong,
}

/// The lines of a file. A record of a newer format is an error.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Reader<R> {
    /// Holds one line in memory at a time.
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), number: 0 }
    }

    /// The number of the line that was read last, from 1.
    pub(crate) fn line_number(&self) -> u64 {
        self.number
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        loop {
            self.buffer.clear();
            let length =
                (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.buffer)?;
            if length == 0 {
                return Ok(None);
            }
            self.number += 1;
            if length as u64 == MAX_LINE_BYTES && !self.buffer.ends_with(b"\n") {
                self.input.skip_until(b'\n')?;
                return Ok(Some(Line::TooLong));
            }
            let text = String::from_utf8_lossy(&self.buffer);
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                return self.classify(text).map(Some);
            }
        }
    }

    fn classify(&self, text: &str) -> io::Result<Line> {
        let Ok(json) = Raw::parse(text) else { return Ok(Line::Text(text.into())) };
        let Some(object) = json.object() else { return Ok(Line::Json(json)) };
        let version = object.get("link").and(object.get("trace")).and_then(|it| it.decode().ok());
        match version {
            Some(FORMAT) => Ok(format::record(&object).map_or(Line::Json(json), Line::Record)),
            Some(newer) if newer > FORMAT => Err(io::Error::other(format!(
                "line {} is of trace format {newer}, and this build reads {FORMAT}: upgrade trunkline",
                self.number
            ))),
            _ => Ok(Line::Json(json)),
        }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
