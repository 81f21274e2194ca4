//! Adds and removes entries by cutting into a file's text, so that every other byte stays.
//!
//! An edited text is parsed again, and must mean what the old one did but for that one entry.

mod json;
pub(super) mod toml;
mod yaml;

use std::path::Path;

use serde_json::{Value, json};

use super::GATEWAY;
use crate::clients::{Client, entries_of, normalize};
use crate::document::read_verbatim;
use crate::{ConfigError, Document, Format, Node};

/// A file with its servers at the path of keys `section`.
#[derive(Clone)]
pub(super) struct ServerFile {
    pub(super) document: Document,
    /// `None` for `trunkline.toml`.
    client: Option<Client>,
    pub(super) section: &'static [&'static str],
    pub(super) entries: Vec<Node>,
    byte_order_mark: String,
}

pub(super) fn read(path: &Path) -> Result<String, ConfigError> {
    read_verbatim(path).map_err(|it| it.in_file(path))
}

impl ServerFile {
    pub(super) fn parse(
        path: &Path,
        client: Option<Client>,
        text: &str,
    ) -> Result<Self, ConfigError> {
        let body = text.trim_start_matches('\u{feff}');
        let document = Document::parse(path, body.into())?;
        let section = client.map_or(&["servers"][..], |it| it.section(&document.root));
        let byte_order_mark = text[..text.len() - body.len()].into();
        let mut file = Self { document, client, section, entries: Vec::new(), byte_order_mark };
        let entries = file.section().map(|it| entries_of(it, file.document.format)).transpose();
        file.entries = file.document.locate(entries)?.unwrap_or_default();
        Ok(file)
    }

    pub(super) fn text(&self) -> String {
        [&*self.byte_order_mark, &self.document.text].concat()
    }

    fn section(&self) -> Option<&Node> {
        self.section.iter().try_fold(&self.document.root, |table, key| table.get(key))
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Node> {
        self.entries.iter().rfind(|entry| *entry.key == *name).filter(|entry| !entry.is_null())
    }

    pub(super) fn normalized(&self, entry: &Node) -> Node {
        normalize::entry(self.client, &self.document, entry)
    }

    /// The entry as the file spells it.
    fn written(&self, entry: &Node) -> String {
        match self.document.format {
            Format::Json => self.document.text[entry.key_span.start..entry.span.end].into(),
            Format::Toml => toml::lines_of(&self.document, entry),
            Format::Yaml => yaml::lines_of(&self.document.text, entry),
        }
    }

    /// The lines of the comments that [`Self::without`] would take away with the entry.
    pub(super) fn comments(&self, entry: &Node) -> Vec<String> {
        let written = self.written(entry);
        let comments = match self.document.format {
            Format::Json => json::comments(&written),
            Format::Toml => toml::comments(&written),
            Format::Yaml => yaml::comments(&self.document.text, entry),
        };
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
        let written = match self.document.format {
            Format::Json => None,
            Format::Toml => Some(toml::table(&self.section.join("."), name, value, comments)),
            Format::Yaml => Some(yaml::entry(name, value, self.client == Some(Client::Continue))),
        };
        self.insert(name, value, written.as_deref())
    }

    /// `written` is the entry's text, which only JSON can do without.
    fn insert(
        &self,
        name: &str,
        value: &Value,
        written: Option<&str>,
    ) -> Result<Self, ConfigError> {
        let (document, lines) = (&self.document, written.unwrap_or_default());
        let text = match document.format {
            Format::Json => json::insert(document, self.section, name, value, written)?,
            Format::Toml => toml::append(&document.text, lines),
            Format::Yaml => yaml::insert(document, &self.section.join("."), &self.entries, lines),
        };
        self.checked(&text, name, Some(value))
    }

    pub(super) fn with_text(&self, text: &str) -> Result<Self, ConfigError> {
        Self::parse(&self.document.path, self.client, &[&self.byte_order_mark, text].concat())
    }

    /// Fails if the servers are in one inline table of TOML or YAML, which nothing can be added to.
    pub(super) fn check_appendable(&self) -> Result<(), ConfigError> {
        match self.entry(GATEWAY) {
            Some(_) => Ok(()),
            None => self.with(GATEWAY, &json!({ "name": GATEWAY }), &[]).map(drop),
        }
    }

    /// The file with an entry of `other`, spelt as it is there.
    pub(super) fn with_copy(&self, other: &Self, entry: &Node) -> Result<Self, ConfigError> {
        let (name, value, written) = (&*entry.key, entry.to_json(), other.written(entry));
        // Lines with no header of their own mean something else at the end of a file.
        self.insert(name, &value, Some(&written)).or_else(|_| self.with(name, &value, &[]))
    }

    pub(super) fn without(self, name: &str) -> Result<Self, ConfigError> {
        let document = &self.document;
        let (Some(section), Some(entry)) = (self.section(), self.entry(name)) else {
            return Ok(self);
        };
        let text = match document.format {
            Format::Json => json::remove(&document.text, section, name),
            Format::Toml => toml::remove(document, entry),
            Format::Yaml => yaml::remove(&document.text, section, &self.entries, name),
        };
        self.checked(&text, name, None)
    }

    /// False if the entry holds a YAML anchor that another part of the file needs.
    pub(super) fn can_remove(&self, name: &str) -> bool {
        self.document.format != Format::Yaml || self.clone().without(name).is_ok()
    }

    fn checked(&self, text: &str, name: &str, entry: Option<&Value>) -> Result<Self, ConfigError> {
        let is_right = |edited: &Self| {
            edited.entry(name).map(Node::to_json).as_ref() == entry
                && edited.all_but(name) == self.all_but(name)
        };
        self.with_text(text).ok().filter(is_right).ok_or_else(|| {
            let message = format!("the entry {name:?} can't be edited without touching the rest");
            let help = match self.document.format {
                Format::Toml => format!("write each server as [{}.NAME]", self.section.join(".")),
                _ => "give each server lines of its own".into(),
            };
            ConfigError::in_file(&self.document.path, &message, &help)
        })
    }

    /// The other settings at each level, and the other entries.
    fn all_but(&self, name: &str) -> Vec<Value> {
        let others = |nodes: &[Node], key: &str| -> Value {
            nodes.iter().filter(|it| *it.key != *key).map(|it| (&*it.key, it.to_json())).collect()
        };
        let (mut all, mut table) = (vec![others(&self.entries, name)], Some(&self.document.root));
        for key in self.section {
            all.push(others(table.map_or(&[], Node::members), key));
            table = table.and_then(|it| it.get(key));
        }
        all
    }
}

fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
