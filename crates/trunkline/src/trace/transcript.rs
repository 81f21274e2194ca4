//! Splitting a byte stream into a record for each line, event or body.

use super::{Event, Recorder, Side};

/// The default limit on a message, plus room for an event's field name.
const MAX_LENGTH: usize = (16 << 20) + 64;
/// How much of a longer message is recorded: enough for its id and method.
const TRUNCATED_LENGTH: usize = 200;

/// How a [`Transcript`] splits its stream into records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// Each line that isn't blank, as on stdio.
    Lines,
    /// Each line that isn't blank, recorded as [`Event::Stderr`].
    Stderr,
    /// The data of each event of an event stream.
    Events,
    /// The whole stream, as for an HTTP body.
    Whole,
}

/// Records the bytes that one side writes to a stream. Dropping it records any unfinished line.
#[derive(Debug)]
pub struct Transcript {
    recorder: Recorder,
    from: Side,
    framing: Framing,
    line: BoundedBytes,
    data: BoundedBytes,
    follows_cr: bool,
}

/// Keeps bytes up to the limit, and counts all of them.
#[derive(Debug, Default)]
struct BoundedBytes {
    bytes: Vec<u8>,
    length: usize,
}

impl Recorder {
    /// Starts recording a stream that `from` writes.
    pub fn transcript(&self, from: Side, framing: Framing) -> Transcript {
        let (line, data) = Default::default();
        Transcript { recorder: self.clone(), from, framing, line, data, follows_cr: false }
    }
}

impl Transcript {
    /// Takes the next bytes of the stream, and records each line or event that they complete.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let Some(at) = self.line_break(bytes) {
            let completes_crlf = self.follows_cr && at == 0 && bytes[0] == b'\n';
            if !(completes_crlf && self.line.length == 0) {
                self.line.push(&bytes[..at]);
                self.end_line();
            }
            self.follows_cr = bytes[at] == b'\r';
            bytes = &bytes[at + 1..];
        }
        self.line.push(bytes);
    }

    fn line_break(&self, bytes: &[u8]) -> Option<usize> {
        match self.framing {
            Framing::Lines | Framing::Stderr => memchr::memchr(b'\n', bytes),
            Framing::Events => memchr::memchr2(b'\n', b'\r', bytes),
            Framing::Whole => None,
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if self.framing != Framing::Events {
            return self.record(&line);
        }
        if line.length == 0 {
            let data = std::mem::take(&mut self.data);
            return self.record(&data);
        }
        let field = line.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line.bytes);
        if let Some(value) = field.strip_prefix(b"data:") {
            if self.data.length > 0 {
                self.data.push(b"\n");
            }
            self.data.push(value.strip_prefix(b" ").unwrap_or(value));
            self.data.length += line.length - line.bytes.len();
        }
    }

    fn record(&self, piece: &BoundedBytes) {
        let bytes = piece.bytes.trim_ascii_end();
        let (is_stderr, is_cut) = (self.framing == Framing::Stderr, piece.length > MAX_LENGTH);
        match is_stderr {
            _ if bytes.is_empty() && !is_cut => {}
            true => self.recorder.record(self.from, Event::Stderr(piece.text())),
            false if is_cut => self.recorder.record(self.from, Event::Text(piece.text())),
            false => self.recorder.record_bytes(self.from, bytes),
        }
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        if self.line.length > 0 {
            self.end_line();
        }
        // No client acts on an unterminated event, so it is recorded as text.
        if self.data.length > 0 {
            self.recorder.record(self.from, Event::Text(self.data.text()));
        }
    }
}

impl BoundedBytes {
    fn push(&mut self, bytes: &[u8]) {
        self.length = self.length.saturating_add(bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(MAX_LENGTH - self.bytes.len())]);
    }

    fn text(&self) -> String {
        if self.length <= MAX_LENGTH {
            return String::from_utf8_lossy(self.bytes.trim_ascii_end()).into_owned();
        }
        let start = String::from_utf8_lossy(&self.bytes[..TRUNCATED_LENGTH.min(self.bytes.len())]);
        format!("[cut from {} bytes] {start}…", self.length)
    }
}
