//! Inserts and removes a member of an object in JSON with comments.

use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde_json::{Value, json};

use super::line_end;
use crate::{ConfigError, Document, Node};

/// The text with `name` under `section`, which is added if it is missing.
pub(super) fn insert(
    document: &Document,
    section: &[&str],
    name: &str,
    value: &Value,
    written: Option<&str>,
) -> Result<String, ConfigError> {
    let (text, root) = (&document.text, &document.root);
    let mut parent = root;
    let missing = section.iter().find(|key| parent.get(key).map(|it| parent = it).is_none());
    let prepared = match missing {
        None => return Ok(append(document, parent, name, value, written)),
        Some(_) if root.span.is_empty() => {
            let end = line_end(text);
            format!("{text}{}{{}}{end}", if text.is_empty() { "" } else { end })
        }
        Some(key) => append(document, parent, key, &json!({}), None),
    };
    insert(&Document::parse(&document.path, prepared)?, section, name, value, written)
}

fn append(
    document: &Document,
    object: &Node,
    name: &str,
    value: &Value,
    written: Option<&str>,
) -> String {
    let (text, root) = (&document.text, &document.root);
    let last = object.members().last();
    let has_trailing_comma = last.is_some_and(|last| comma_after(text, last).is_some());
    let close = object.span.end - 1;
    let at = text[..close].trim_end().len();

    let first = root.members().first();
    let is_one_line = first.is_some() && !text[root.span.clone()].contains(['\r', '\n']);
    let step = first.map(|it| indent(text, it.key_span.start)).filter(|it| !it.is_empty());
    let step = step.unwrap_or("  ");
    let outer = format!("{}{}", line_end(text), indent(text, object.span.start));
    let inner = format!("{outer}{step}");

    let member = match written {
        Some(written) => written.into(),
        None if is_one_line => format!("{}:{value}", json!(name)),
        None => format!("{}: {}", json!(name), pretty(value, &inner, step)),
    };
    let before = if is_one_line { "" } else { &inner };
    let comma = if has_trailing_comma { "," } else { "" };
    let after = if is_one_line || text[at..close].contains(['\r', '\n']) { "" } else { &outer };

    let mut edited = text.clone();
    edited.insert_str(at, &[before, &member, comma, after].concat());
    if let Some(last) = last.filter(|_| !has_trailing_comma) {
        edited.insert(last.span.end, ',');
    }
    edited
}

/// `new_line` ends a line and indents the next as far as the value's key.
fn pretty(value: &Value, new_line: &str, step: &str) -> String {
    match value {
        Value::Object(members) if !members.is_empty() => {
            let inner = format!("{new_line}{step}");
            let member =
                |(key, value)| format!("{inner}{}: {}", json!(key), pretty(value, &inner, step));
            format!("{{{}{new_line}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// The text without the members that are called `name`, of which JSON allows several.
pub(super) fn remove(text: &str, object: &Node, name: &str) -> String {
    let members = object.members();
    let mut cuts = Vec::new();
    for member in members.iter().filter(|member| *member.key == *name) {
        cuts.push(member.key_span.start..member.span.end);
        cuts.extend(comma_after(text, member));
    }
    // Whichever member ends up last gets a comma only if the last one had one.
    if members.last().is_some_and(|last| comma_after(text, last).is_none()) {
        let last_kept = members.iter().rfind(|member| *member.key != *name);
        cuts.extend(last_kept.and_then(|member| comma_after(text, member)));
    }
    cuts.sort_by_key(|cut| cut.start);

    let mut edited = text.to_owned();
    for cut in cuts.into_iter().rev() {
        let start = edited[..cut.start].trim_end_matches([' ', '\t']).len();
        let rest = edited[cut.end..].trim_start_matches([' ', '\t']);
        let next_line = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n'));
        let range = match next_line.filter(|_| edited[..start].ends_with('\n')) {
            Some(next_line) => start..edited.len() - next_line.len(),
            None => cut,
        };
        edited.replace_range(range, "");
    }
    edited
}

pub(super) fn comments(text: &str) -> Vec<&str> {
    let comment = |(token, _)| match token {
        Token::CommentLine(text) | Token::CommentBlock(text) => Some(text),
        _ => None,
    };
    tokens(text).filter_map(comment).collect()
}

fn comma_after(text: &str, member: &Node) -> Option<Range<usize>> {
    let is_comment =
        |token: &Token<'_>| matches!(token, Token::CommentLine(_) | Token::CommentBlock(_));
    let (token, start) = tokens(&text[member.span.end..]).find(|(token, _)| !is_comment(token))?;
    let at = member.span.end + start;
    matches!(token, Token::Comma).then_some(at..at + 1)
}

fn tokens(text: &str) -> impl Iterator<Item = (Token<'_>, usize)> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    std::iter::from_fn(move || Some((scanner.scan().ok()??, scanner.token_start())))
}

/// The space that starts the line of `offset`.
fn indent(text: &str, offset: usize) -> &str {
    let line = text[..offset].rsplit(['\r', '\n']).next().unwrap_or_default();
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
