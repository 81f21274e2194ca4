//! Adds and removes entries by cutting into a file's text, so that every other byte stays.
//!
//! An edited text is parsed again, and must mean what the old one did but for that one entry.

mod json;
mod toml;

use std::path::Path;

use serde_json::{Value, json};

use super::GATEWAY;
use crate::config::ConfigError;
use crate::config::document::{Document, read_verbatim};
use crate::config::node::Node;

/// A file whose servers stand under the key `section`.
pub(super) struct ServerFile {
    pub(super) document: Document,
    section: &'static str,
    byte_order_mark: String,
}

/// The whole text of a file.
pub(super) fn read(path: &Path) -> Result<String, ConfigError> {
    read_verbatim(path).map_err(|it| ConfigError::in_file(path, &it.why, it.help))
}

impl ServerFile {
    pub(super) fn parse(
        path: &Path,
        section: &'static str,
        text: &str,
    ) -> Result<Self, ConfigError> {
        let body = text.trim_start_matches('\u{feff}');
        let document = Document::parse(path, body.into())?;
        document.root.members_of(section).map_err(|fault| document.error(&fault))?;
        Ok(Self { document, section, byte_order_mark: text[..text.len() - body.len()].into() })
    }

    pub(super) fn text(&self) -> String {
        [&*self.byte_order_mark, &self.document.text].concat()
    }

    pub(super) fn entries(&self) -> &[Node] {
        self.document.root.members_of(self.section).unwrap_or_default()
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Node> {
        self.document.root.get(self.section)?.get(name)
    }

    /// The entry as the file spells it.
    fn written(&self, entry: &Node) -> String {
        match self.document.is_json {
            true => self.document.text[entry.key_span.start..entry.span.end].into(),
            false => toml::lines_of(&self.document, entry),
        }
    }

    /// The lines of the comments that [`Self::without`] would take away with the entry.
    pub(super) fn comments(&self, entry: &Node) -> Vec<String> {
        let written = self.written(entry);
        let comments =
            if self.document.is_json { json::comments(&written) } else { toml::comments(&written) };
        let lines = comments.iter().flat_map(|comment| comment.split(char::is_control));
        lines.map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect()
    }

    /// The file with a new entry, after the others. Only TOML takes `comments`.
    pub(super) fn with(
        &self,
        name: &str,
        value: &Value,
        comments: &[String],
    ) -> Result<Self, ConfigError> {
        let (document, section) = (&self.document, self.section);
        let text = match document.is_json {
            true => json::insert(document, section, name, value, None)?,
            false => toml::append(&document.text, &toml::table(section, name, value, comments)),
        };
        self.checked(&text, name, Some(value))
    }

    /// The TOML file with `key` set at its top level. A new key comes first, or after `heading`.
    pub(super) fn with_setting(
        &self,
        key: &str,
        value: &Value,
        heading: &str,
    ) -> Result<Self, ConfigError> {
        let text = toml::set(&self.document, key, value, heading);
        Self::parse(&self.document.path, self.section, &[&*self.byte_order_mark, &text].concat())
    }

    /// Fails where all servers stand in one inline table of TOML, which nothing can be added to.
    pub(super) fn takes_entries(&self) -> Result<(), ConfigError> {
        match self.entry(GATEWAY) {
            Some(_) => Ok(()),
            None => self.with(GATEWAY, &json!({}), &[]).map(drop),
        }
    }

    /// The file with an entry of `other`, spelt as it is there.
    pub(super) fn with_copy(&self, other: &Self, entry: &Node) -> Result<Self, ConfigError> {
        let (document, name, value) = (&self.document, &*entry.key, entry.plain());
        let written = other.written(entry);
        let text = match document.is_json {
            true => json::insert(document, self.section, name, &value, Some(&written))?,
            false => toml::append(&document.text, &written),
        };
        // Lines with no header of their own mean something else at the end of a file.
        self.checked(&text, name, Some(&value)).or_else(|_| self.with(name, &value, &[]))
    }

    pub(super) fn without(self, name: &str) -> Result<Self, ConfigError> {
        let document = &self.document;
        let (Some(section), Some(entry)) = (document.root.get(self.section), self.entry(name))
        else {
            return Ok(self);
        };
        let text = match document.is_json {
            true => json::remove(&document.text, section, name),
            false => toml::remove(document, entry),
        };
        self.checked(&text, name, None)
    }

    fn checked(&self, text: &str, name: &str, entry: Option<&Value>) -> Result<Self, ConfigError> {
        let path = &self.document.path;
        let is_right = |edited: &Self| {
            edited.entry(name).map(Node::plain).as_ref() == entry
                && edited.all_but(name) == self.all_but(name)
        };
        let edited = Self::parse(path, self.section, &[&self.byte_order_mark, text].concat());
        edited.ok().filter(is_right).ok_or_else(|| {
            let message = format!("the entry {name:?} can't be edited without touching the rest");
            let help = match self.document.is_json {
                true => "give each server lines of its own".into(),
                false => format!("write each server as [{}.NAME]", self.section),
            };
            ConfigError::in_file(path, &message, &help)
        })
    }

    /// The other settings, and the other entries.
    fn all_but(&self, name: &str) -> [Value; 2] {
        let others = |nodes: &[Node], key: &str| -> Value {
            nodes.iter().filter(|it| *it.key != *key).map(|it| (&*it.key, it.plain())).collect()
        };
        let settings = self.document.root.table().unwrap_or_default();
        [others(settings, self.section), others(self.entries(), name)]
    }
}

fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
