//! Inserts and removes a member of a mapping, or an item of a list, in block-style YAML.

use std::ops::Range;

use serde_json::{Value, json};

use super::line_end;
use crate::{Document, Node, node};

const STEP: &str = "  ";

/// The lines of a new entry, without its indentation. In a list, `value` has the name.
pub(super) fn entry(name: &str, value: &Value, is_item: bool) -> String {
    match is_item {
        true => block(value, STEP).replacen(STEP, "- ", 1),
        false => block(&json!({ name: value }), ""),
    }
}

/// Writes values as JSON, which is valid YAML and needs no choice of quoting.
fn block(table: &Value, indent: &str) -> String {
    let member = |(key, value): (&String, &Value)| {
        let is_plain = key.starts_with(char::is_alphabetic)
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key = if is_plain { key.clone() } else { json!(key).to_string() };
        match value.as_object().filter(|members| !members.is_empty()) {
            Some(_) => format!("{indent}{key}:\n{}", block(value, &format!("{indent}{STEP}"))),
            None => format!("{indent}{key}: {value}\n"),
        }
    };
    table.as_object().into_iter().flatten().map(member).collect()
}

/// The text with `lines` after the last of `entries`, under `key`, which is added if it is missing.
pub(super) fn insert(document: &Document, key: &str, entries: &[Node], lines: &str) -> String {
    let (mut text, end) = (document.text.clone(), line_end(&document.text));
    if !text.is_empty() && !text.ends_with('\n') {
        text.push_str(end);
    }
    let section = document.root.members().iter().rfind(|it| *it.key == *key);
    let (at, indent) = match (entries.last(), section) {
        (Some(last), _) => {
            let range = line_range(&text, last);
            (range.end, indentation(&text[range]).to_owned())
        }
        // The section is empty: `{}`, `[]`, null or nothing.
        (None, Some(section)) => {
            if !section.span.is_empty() {
                let start = text[..section.span.start].trim_end_matches(' ').len();
                text.replace_range(start..section.span.end, "");
            }
            (next_line(&text, section.key_span.end), STEP.into())
        }
        (None, None) => {
            text.extend([key, ":", end]);
            (text.len(), STEP.into())
        }
    };
    let lines: String = lines.lines().flat_map(|line| [&*indent, line, end]).collect();
    text.insert_str(at, &lines);
    text
}

/// The lines of the entry, without its indentation.
pub(super) fn lines_of(text: &str, entry: &Node) -> String {
    let lines = &text[line_range(text, entry)];
    let indent = indentation(lines);
    lines.lines().flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]).collect()
}

/// The text without the `entries` that are called `name`. An empty section would be null.
pub(super) fn remove(text: &str, section: &Node, entries: &[Node], name: &str) -> String {
    let mut edited = text.to_owned();
    let mut cuts: Vec<_> =
        entries.iter().filter(|it| *it.key == *name).map(|it| line_range(text, it)).collect();
    let is_last = cuts.len() == entries.len();
    cuts.sort_by_key(|cut| cut.start);
    cuts.dedup_by(|later, earlier| later.start < earlier.end);
    cuts.retain(|cut| cut.start > section.key_span.end);
    for cut in cuts.into_iter().rev() {
        edited.replace_range(cut, "");
    }
    if let Some(colon) = edited[section.key_span.end..].find(':').filter(|_| is_last) {
        let empty = if section.list().is_ok() { " []" } else { " {}" };
        edited.insert_str(section.key_span.end + colon + 1, empty);
    }
    edited
}

/// The comments on the entry's lines: each `#` outside a key or a value starts one.
pub(super) fn comments<'a>(text: &'a str, entry: &Node) -> Vec<&'a str> {
    let Range { start: mut at, end } = line_range(text, entry);
    let mut comments = Vec::new();
    while let Some(found) = text.get(at..end).and_then(|rest| rest.find('#')) {
        at += found + 1;
        if !is_in_scalar(entry, at - 1) {
            let start = at;
            at = next_line(text, start);
            comments.push(&text[start..at]);
        }
    }
    comments
}

fn is_in_scalar(node: &Node, offset: usize) -> bool {
    node.key_span.contains(&offset)
        || match &node.value {
            node::Value::List(nodes) | node::Value::Table(nodes) => {
                nodes.iter().any(|it| is_in_scalar(it, offset))
            }
            _ => node.span.contains(&offset),
        }
}

fn line_range(text: &str, entry: &Node) -> Range<usize> {
    // An item's dash may have a line to itself.
    let before = text[..entry.key_span.start].trim_end();
    let has_own_line = before.lines().last().is_some_and(|line| line.trim() == "-");
    let first = if has_own_line { before.len() } else { entry.key_span.start };
    text[..first].rfind('\n').map_or(0, |at| at + 1)..next_line(text, entry.span.end.max(first))
}

fn next_line(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |at| offset + at + 1)
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(' ').len()]
}
