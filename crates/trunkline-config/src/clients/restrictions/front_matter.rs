//! The YAML at the top of a Markdown file, in which clients define agents, commands and skills.

use std::path::Path;

use crate::document::read_text;
use crate::{ConfigError, Document, Format, Node, Value};

pub(super) struct FrontMatter<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> FrontMatter<'a> {
    /// `None` if the file has none.
    pub(super) fn read(path: &'a Path) -> Result<Option<Self>, ConfigError> {
        let text = read_text(path).map_err(|it| it.in_file(path))?;
        let rest = text.strip_prefix("---");
        Ok(rest.map(|rest| Self { path, text: rest.split("\n---").next().unwrap_or(rest).into() }))
    }

    /// Clients forgive a description that isn't YAML, so this parses only the keys that matter.
    pub(super) fn parse(&self, keys: &[&str]) -> Result<Document, ConfigError> {
        Document::parse_as(Format::Yaml, self.path, self.lines_of(keys))
    }

    /// The value of `key`, or its lines as text if they aren't YAML, such as `tools: Bash(a: b)`.
    pub(super) fn lenient(&self, key: &str) -> Option<Node> {
        // Its value may be an alias of another key's.
        let whole = Document::parse_as(Format::Yaml, self.path, self.text.clone());
        match whole.or_else(|_| self.parse(&[key])) {
            Ok(document) => document.root.get(key).cloned(),
            Err(_) => {
                let value = Value::Text(self.lines_of(&[key]));
                Some(Node { key: key.into(), key_span: 0..0, span: 0..0, value })
            }
        }
    }

    /// The other lines are left blank, so that an error names the right one.
    fn lines_of(&self, keys: &[&str]) -> String {
        let mut is_kept = false;
        let lines = self.text.lines().map(|line| {
            let name = line.trim_start_matches(['"', '\'']);
            if name.starts_with(char::is_alphabetic) {
                is_kept = keys.iter().any(|key| name.starts_with(key));
            }
            if is_kept { line } else { "" }
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
