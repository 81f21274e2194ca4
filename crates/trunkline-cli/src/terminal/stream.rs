//! A model's or a server's text on standard output, in whatever pieces it comes.

use super::{escape, margin};
use crate::failure::Failure;

#[derive(Default)]
pub(crate) struct Stream {
    /// The last character of a line that hasn't ended.
    previous: Option<char>,
    /// Whether a carriage return ends a line, or a joiner is spelling, depends on what follows it.
    held: Option<char>,
}

impl Stream {
    pub(crate) fn write(&mut self, piece: &str) -> Result<(), Failure> {
        let mut text = String::from_iter(self.held);
        text += &margin::escape(piece);
        let waits = text.ends_with('\r') || text.ends_with(escape::JOINERS);
        self.held = if waits { text.pop() } else { None };
        let shown = escape::lines_after(self.previous.unwrap_or(' '), &text);
        self.previous = text.chars().next_back().or(self.previous).filter(|last| *last != '\n');
        super::write_stdout(&shown)
    }

    pub(crate) fn is_in_a_line(&self) -> bool {
        self.previous.is_some() || self.held.is_some()
    }

    /// Ends the last line, if it is open.
    pub(crate) fn end_line(&mut self) -> Result<(), Failure> {
        if self.is_in_a_line() { self.write("\n") } else { Ok(()) }
    }
}
