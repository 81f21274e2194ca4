//! Errors that name the file, the line and the fix.
//!
//! These files hold credentials, and errors get pasted into bug reports. Nobody can tell which
//! value is a secret, least of all on a line that doesn't parse, so no message quotes a value and
//! the line is shown with only its punctuation and its keys.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use trunkline::{Error, Outcome};

use crate::{clients, trunkline_toml};

/// A configuration that can't be used. It displays as several lines, with no `error:` before them.
#[derive(Debug, Clone)]
pub struct ConfigError {
    path: PathBuf,
    line: Option<usize>,
    report: String,
}

impl ConfigError {
    /// The file at fault, which may be one that was imported.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line at fault, counted from 1, unless it is the file as a whole.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(crate) fn in_file(path: &Path, message: &str, help: &str) -> Self {
        let report = titled(message)
            .element(Origin::path(path.to_string_lossy()))
            .element(Level::HELP.message(help));
        Self { path: path.into(), line: None, report: Renderer::plain().render(&[report]) }
    }

    /// `line` is the text of line `number`, and `span` is the fault's place within it.
    pub(crate) fn on_line(
        path: &Path,
        number: usize,
        line: &str,
        span: Range<usize>,
        fault: &Fault,
    ) -> Self {
        let (before, rest) = line.split_at(line.floor_char_boundary(span.start));
        let (marked, after) = rest.split_at(rest.floor_char_boundary(span.len()));
        let before = mask(before);
        let marked = if fault.kind == FaultKind::Key { marked.to_owned() } else { mask(marked) };
        let span = before.len()..before.len() + marked.len();

        let snippet = Snippet::source(before + &marked + &mask(after))
            .line_start(number)
            .path(path.to_string_lossy())
            .annotation(AnnotationKind::Primary.span(span));
        let report =
            titled(&fault.message).element(snippet).element(Level::HELP.message(&fault.help));
        Self { path: path.into(), line: Some(number), report: Renderer::plain().render(&[report]) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report)
    }
}

impl std::error::Error for ConfigError {}

/// A command asked for something that this configuration doesn't allow.
pub(crate) fn usage_error(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(Outcome::Transport, message).with_detail("help", help)
}

fn titled(message: &str) -> Group<'_> {
    Group::with_title(Level::ERROR.no_name().primary_title(message))
}

/// Turns every word that is not a known key into as many asterisks.
fn mask(text: &str) -> String {
    let is_punctuation = |c| " \t\"'“”{}[],:=".contains(c);
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_punctuation) {
        let word = piece.trim_end_matches(is_punctuation);
        if word
            .split_terminator('.')
            .all(|key| trunkline_toml::is_key(key) || clients::KEYS.contains(&key))
        {
            masked.push_str(word);
        } else {
            masked.extend(word.chars().map(|_| '*'));
        }
        masked.push_str(&piece[word.len()..]);
    }
    masked
}

/// An error at one span of a file. The caller decides whether it fails one server or the whole
/// file.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub(crate) span: Range<usize>,
    pub(crate) message: String,
    pub(crate) help: String,
    pub(crate) kind: FaultKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// The span is a value, or unknown text, and is never shown.
    Value,
    /// The span is a key, and can be shown.
    Key,
    /// The file is sound, and the environment lacks something.
    Unset,
}

impl Fault {
    pub(crate) fn new(
        span: Range<usize>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self { span, message: message.into(), help: help.into(), kind: FaultKind::Value }
    }

    pub(crate) fn of_kind(self, kind: FaultKind) -> Self {
        Self { kind, ..self }
    }

    /// The error for a fault of the file as a whole.
    pub(crate) fn in_file(self, path: &Path) -> ConfigError {
        ConfigError::in_file(path, &self.message, &self.help)
    }
}
