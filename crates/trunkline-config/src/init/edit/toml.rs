//! Inserts and removes a table in TOML, whose lines may be anywhere in the file.

use std::collections::BTreeSet;

use serde_json::Value;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;
use toml_writer::{ToTomlKey, ToTomlValue, TomlStringBuilder};

use super::line_end;
use crate::{Document, Node, node};

pub(super) fn table(section: &str, name: &str, value: &Value, comments: &[String]) -> String {
    let mut lines = vec![format!("[{section}.{}]", name.to_toml_key())];
    lines.extend(comments.iter().map(|comment| format!("# {comment}")));
    lines.extend(value.as_object().into_iter().flatten().map(pair));
    lines.join("\n")
}

fn pair((key, value): (&String, &Value)) -> String {
    format!("{} = {}", key.to_toml_key(), inline(value))
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => TomlStringBuilder::new(text).as_basic().to_toml_value(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) => {
            format!("{{ {} }}", members.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// The text, an empty line, and `table`.
pub(super) fn append(text: &str, table: &str) -> String {
    let end = line_end(text);
    let missing = match text.lines().last() {
        None => 0,
        Some(_) if !text.ends_with('\n') => 2,
        Some(last) => usize::from(!last.is_empty()),
    };
    let lines: String = table.lines().flat_map(|line| [line, end]).collect();
    [text, &end.repeat(missing), &lines].concat()
}

/// The text with `key` set at the top level. A new key comes first, or after `heading`.
pub(crate) fn set(document: &Document, key: &str, value: &Value, heading: &str) -> String {
    let (text, value) = (&*document.text, inline(value));
    if let Some(old) = document.root.get(key) {
        return [&text[..old.span.start], &value, &text[old.span.end..]].concat();
    }
    let (start, rest) = text.split_at(if text.starts_with(heading) { heading.len() } else { 0 });
    format!("{start}{key} = {value}{}{rest}", line_end(text))
}

/// The text with `key` as the first of the top-level table `name`, however that is written.
pub(crate) fn set_within(document: &Document, name: &str, key: &str, value: &Value) -> String {
    let (text, pair) = (&*document.text, format!("{key} = {}", inline(value)));
    let Some(table) = document.root.get(name) else {
        return append(text, &format!("[{name}]\n{pair}"));
    };
    if text[table.span.start..].starts_with('{') {
        let comma = if table.table().is_ok_and(<[_]>::is_empty) { " " } else { "," };
        let (before, after) = text.split_at(table.span.start + 1);
        return format!("{before} {pair}{comma}{after}");
    }
    let (first, end) = (document.line(table.key_span.start), line_end(text));
    let edit = |(number, line): (usize, &str)| match number == first {
        true if line.trim_start().starts_with('[') => {
            format!("{}{end}{pair}{end}", line.trim_end())
        }
        true => format!("{name}.{pair}{end}{line}"),
        false => line.into(),
    };
    numbered(document).map(edit).collect()
}

pub(super) fn lines_of(document: &Document, entry: &Node) -> String {
    let own = line_numbers(document, entry);
    numbered(document).filter(|(number, _)| own.contains(number)).map(|(_, line)| line).collect()
}

/// A comment on a line of its own stays, since it may be about something else.
pub(super) fn remove(document: &Document, entry: &Node) -> String {
    let own = line_numbers(document, entry);
    let mut kept: Vec<&str> = Vec::new();
    for (number, line) in numbered(document).filter(|(number, _)| !own.contains(number)) {
        let is_second_gap = line.trim().is_empty()
            && own.contains(&(number - 1))
            && kept.last().is_none_or(|last| last.trim().is_empty());
        kept.extend((!is_second_gap).then_some(line));
    }
    kept.concat()
}

pub(super) fn comments(text: &str) -> Vec<&str> {
    let comments = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    comments.map(|token| &text[token.span().start() + 1..token.span().end()]).collect()
}

fn numbered(document: &Document) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(document.text.split_inclusive('\n'))
}

fn line_numbers(document: &Document, node: &Node) -> BTreeSet<usize> {
    let first = document.line(node.key_span.start);
    match &node.value {
        node::Value::Table(members) if !document.text[node.span.start..].starts_with('{') => {
            let inner = members.iter().flat_map(|member| line_numbers(document, member));
            inner.chain([first]).collect()
        }
        _ => (first..=document.line(node.span.end)).collect(),
    }
}
