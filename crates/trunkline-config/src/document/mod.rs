//! Parses a JSON, TOML or YAML file into one kind of tree, which keeps each value's position.

mod json;
mod toml;
mod yaml;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{ConfigError, Fault, Node, Value};

/// Claude Code keeps its history beside its servers, so a real file can be large.
const MAX_FILE_MIB: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Toml,
    Yaml,
}

#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    /// Always a table; an empty one if the file is blank.
    pub(crate) root: Node,
    pub(crate) text: String,
    line_starts: Vec<usize>,
}

impl Document {
    pub(crate) fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, read_text(path).map_err(|it| it.in_file(path))?)
    }

    pub(crate) fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("json" | "jsonc") => Format::Json,
            Some("toml") => Format::Toml,
            Some("yaml" | "yml") => Format::Yaml,
            _ if text.trim_start().starts_with(['{', '/']) => Format::Json,
            _ => Format::Toml,
        };
        Self::parse_as(format, path, text)
    }

    pub(crate) fn parse_as(format: Format, path: &Path, text: String) -> Result<Self, ConfigError> {
        let parsed = match format {
            Format::Json => json::parse(&text),
            Format::Toml => toml::parse(&text),
            Format::Yaml => yaml::parse(&text),
        };
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let document = Self { path: path.into(), format, root: empty_table(), text, line_starts };
        match parsed {
            Ok(root) => Ok(Self { root, ..document }),
            Err(mut fault) => {
                if let Some(help) = document.paste_help(fault.span.start) {
                    fault.help = help.into();
                }
                Err(document.error(&fault))
            }
        }
    }

    /// Advice for what pasting from a web page or a chat left on a line, which an error's excerpt
    /// masks.
    fn paste_help(&self, offset: usize) -> Option<&'static str> {
        let line = self.text.lines().nth(self.line(offset) - 1)?;
        if line.trim_start().starts_with("```") {
            Some("remove the ``` lines that came with the copied text")
        } else if line.contains('\u{a0}') && self.format != Format::Json {
            Some("this line has a no-break space; type its spaces again")
        } else {
            None
        }
    }

    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.path.ends_with(name)
    }

    /// The line, counted from 1, that holds the byte at `offset`.
    pub(crate) fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// `FILE:LINE`.
    pub(crate) fn location(&self, span: &Range<usize>) -> String {
        format!("{}:{}", self.path.display(), self.line(span.start))
    }

    /// The fault as an error that fails the whole file.
    pub(crate) fn error(&self, fault: &Fault) -> ConfigError {
        // A fault at the very end is shown on the last line that has something on it.
        let offset = fault.span.start.min(self.text.trim_end().len());
        let number = self.line(offset);
        let start = self.line_starts[number - 1];
        let line = self.text[start..].lines().next().unwrap_or_default();
        let span = offset - start..offset - start + fault.span.len();
        ConfigError::on_line(&self.path, number, line, span, fault)
    }

    /// Turns the fault of a `result` that was read from this file into an error.
    pub(crate) fn locate<T>(&self, result: Result<T, Fault>) -> Result<T, ConfigError> {
        result.map_err(|fault| self.error(&fault))
    }

    /// The fault on one line, as the reason that a server is down.
    pub(crate) fn reason(&self, fault: &Fault) -> String {
        format!("{} ({}); {}", fault.message, self.location(&fault.span), fault.help)
    }
}

/// The text of a file, without a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, Fault> {
    Ok(read_verbatim(path)?.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_verbatim(path: &Path) -> Result<String, Fault> {
    let unreadable = |why: &str, help: &str| Fault::new(0..0, format!("{path:?} {why}"), help);
    let not_utf8 = || {
        let help = "save it as UTF-8; Notepad's \"Unicode\" and PowerShell's `>` write UTF-16";
        unreadable("is not UTF-8 text", help)
    };
    if path.is_dir() {
        return Err(unreadable("is a directory", "name the file in it"));
    }

    let limit = MAX_FILE_MIB << 20;
    match File::open(path).and_then(|file| io::read_to_string(file.take(limit + 1))) {
        Ok(text) if text.len() as u64 > limit => Err(unreadable(
            &format!("is larger than {MAX_FILE_MIB} MiB"),
            "copy its servers to a file of their own",
        )),
        Ok(text) if text.contains('\0') => Err(not_utf8()),
        Ok(text) => Ok(text),
        Err(error) => Err(match error.kind() {
            ErrorKind::InvalidData => not_utf8(),
            ErrorKind::NotFound => unreadable("does not exist", "check the path"),
            _ => unreadable(&format!("can't be read: {error}"), "check the path and permissions"),
        }),
    }
}

/// A blank file counts as an empty table.
fn root_table(root: Option<Node>, message: &str, help: &str) -> Result<Node, Fault> {
    let root = root.unwrap_or_else(empty_table);
    if root.table().is_ok() { Ok(root) } else { Err(root.fault(message, help)) }
}

fn empty_table() -> Node {
    Node { key: "".into(), key_span: 0..0, span: 0..0, value: Value::Table(Vec::new()) }
}
