//! Streams a model's or a server's text to standard output, escaping it correctly across chunks.

use super::{escape, line_prefix};
use crate::failure::Failure;

#[derive(Default)]
pub(crate) struct Stream {
    /// The last character of a line that hasn't ended.
    previous: Option<char>,
    /// A trailing carriage return or joiner. How it is escaped depends on the next character.
    held: Option<char>,
}

impl Stream {
    pub(crate) fn write(&mut self, piece: &str) -> Result<(), Failure> {
        let mut text = String::from_iter(self.held);
        text += &line_prefix::escape(piece);
        let waits = text.ends_with('\r') || text.ends_with(escape::JOINERS);
        self.held = if waits { text.pop() } else { None };
        let shown = escape::lines_after(self.previous.unwrap_or(' '), &text);
        self.previous = text.chars().next_back().or(self.previous).filter(|last| *last != '\n');
        super::write_stdout(&shown)
    }

    pub(crate) fn is_in_a_line(&self) -> bool {
        self.previous.is_some() || self.held.is_some()
    }

    pub(crate) fn end_line(&mut self) -> Result<(), Failure> {
        if self.is_in_a_line() { self.write("\n") } else { Ok(()) }
    }
}
