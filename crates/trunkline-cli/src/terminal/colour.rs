//! Coloured text, for a terminal and unless `NO_COLOR` is set. It must be clear without colour too.

use std::env;
use std::io::{self, IsTerminal};

use trunkline_inspect::Status;

use super::escape;
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Colour {
    Plain,
    Bold,
    Red,
    Green,
    Yellow,
}

impl From<Status> for Colour {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Green,
            Status::Warn => Self::Yellow,
            Status::Fail => Self::Red,
            Status::Skip => Self::Plain,
        }
    }
}

/// Text that is escaped piece by piece, so that only our own colours reach the terminal.
#[derive(Default)]
pub(crate) struct Page {
    plain: String,
    coloured: String,
}

impl Page {
    pub(crate) fn add(&mut self, colour: Colour, text: &str) -> &mut Self {
        let text = escape::line(text);
        let start = match colour {
            Colour::Plain => "",
            Colour::Bold => "\x1b[1m",
            Colour::Red => "\x1b[31m",
            Colour::Green => "\x1b[32m",
            Colour::Yellow => "\x1b[33m",
        };
        self.coloured.extend([start, &text, if start.is_empty() { "" } else { "\x1b[0m" }]);
        self.plain += &text;
        self
    }

    /// Adds plain text, and ends the line.
    pub(crate) fn line(&mut self, text: &str) {
        self.add(Colour::Plain, text);
        self.plain.push('\n');
        self.coloured.push('\n');
    }

    /// Prints it on standard output.
    pub(crate) fn print(&self) -> Result<(), Failure> {
        super::write_stdout(self.for_stream(&io::stdout()))
    }

    /// Prints it on standard error.
    pub(crate) fn note(&self) {
        super::write_stderr(self.for_stream(&io::stderr()));
    }

    pub(super) fn for_stream(&self, stream: &impl IsTerminal) -> &str {
        let is_refused =
            env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) || super::is_dumb();
        if stream.is_terminal() && !is_refused { &self.coloured } else { &self.plain }
    }
}
