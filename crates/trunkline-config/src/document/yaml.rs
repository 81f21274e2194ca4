//! YAML as the same tree that JSON and TOML become, with its aliases and merges filled in.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::root_table;
use crate::{Fault, Node, Value};

const MAX_DEPTH: usize = 64;
/// Bounds the growth from nested aliases. Each value counts as its text plus [`VALUE_BYTES`].
const MAX_COPIED_BYTES: usize = 16 << 20;
const VALUE_BYTES: usize = 64;

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let mut reader = YamlReader {
        text,
        events: Parser::new_from_str(text),
        position: (0, 0),
        anchors: HashMap::new(),
        copied_bytes: 0,
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            event => match reader.node(event, &"".into(), 0..0, 0)? {
                node if node.is_null() => {}
                node if root.is_none() => root = Some(node),
                node => return Err(node.fault("a second YAML document", "remove the `---` line")),
            },
        }
    }
    let help = "put the servers under `extensions:` or `mcpServers:`";
    root_table(root, "the file is not a YAML mapping", help)
}

type SpannedEvent<'a> = (Event<'a>, Range<usize>);

struct YamlReader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The last position converted, in characters and in bytes.
    position: (usize, usize),
    anchors: HashMap<usize, Value>,
    copied_bytes: usize,
}

impl<'a> YamlReader<'a> {
    fn next(&mut self) -> Result<SpannedEvent<'a>, Fault> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, self.offset(span.start)..self.offset(span.end))),
            Some(Err(error)) => {
                let at = self.offset(*error.marker());
                let help = "indent with spaces, and put text that has `: ` or ` #` in quotes";
                Err(Fault::new(at..at, format!("invalid YAML: {}", error.info()), help))
            }
            None => Ok((Event::StreamEnd, self.text.len()..self.text.len())),
        }
    }

    /// Converts the parser's position, which counts characters, to bytes.
    fn offset(&mut self, marker: Marker) -> usize {
        let (index, byte) = self.position;
        let (before, after) = self.text.split_at(byte);
        let bytes = |chars: &mut dyn Iterator<Item = char>, count| -> usize {
            chars.take(count).map(char::len_utf8).sum()
        };
        let offset = match marker.index().checked_sub(index) {
            Some(ahead) => byte + bytes(&mut after.chars(), ahead),
            None => byte - bytes(&mut before.chars().rev(), index - marker.index()),
        };
        if offset < self.text.len() {
            self.position = (marker.index(), offset);
        }
        offset
    }

    fn node(
        &mut self,
        (event, mut span): SpannedEvent<'a>,
        key: &Rc<str>,
        key_span: Range<usize>,
        depth: usize,
    ) -> Result<Node, Fault> {
        if depth > MAX_DEPTH {
            return Err(too_large(span));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                if text.is_empty() && style == ScalarStyle::Plain {
                    span = key_span.end..key_span.end;
                }
                span.end = span.start + self.text.get(span.clone()).unwrap_or("").trim_end().len();
                let is_text =
                    style != ScalarStyle::Plain || tag.is_some_and(|it| it.suffix == "str");
                (if is_text { Value::Text(text.into()) } else { plain_scalar(&text) }, anchor)
            }
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                while let Some(item) = self.next_within(&mut span)? {
                    items.push(self.node(item, key, key_span.clone(), depth + 1)?);
                }
                span.end = items.iter().map(|it| it.span.end).fold(span.end, usize::max);
                (Value::List(items), anchor)
            }
            Event::MappingStart(anchor, _) => (self.table(&mut span, depth)?, anchor),
            Event::Alias(anchor) => {
                let fault =
                    || Fault::new(span.clone(), "this alias is within its anchor", "remove it");
                let value = self.anchors.get(&anchor).ok_or_else(fault)?;
                count_copy(&mut self.copied_bytes, value, depth, &span)?;
                (value.clone(), 0)
            }
            _ => return Err(Fault::new(span, "invalid YAML: a value is missing", "add it")),
        };
        if anchor != 0 {
            count_copy(&mut self.copied_bytes, &value, depth, &span)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(Node { key: Rc::clone(key), key_span, span, value })
    }

    fn table(&mut self, span: &mut Range<usize>, depth: usize) -> Result<Value, Fault> {
        let (mut merged, mut members) = (Vec::new(), Vec::new());
        while let Some((event, key_span)) = self.next_within(span)? {
            let Event::Scalar(key, ..) = event else {
                let help = "if this is a value with braces, put it in quotes";
                return Err(Fault::new(key_span, "this key is not text", help));
            };
            let event = self.next()?;
            let member = self.node(event, &key.as_ref().into(), key_span, depth + 1)?;
            span.end = span.end.max(member.span.end);
            match &*key {
                "<<" => merged.push(member),
                _ => members.push(member),
            }
        }
        for source in merged.iter().flat_map(|it| it.list().unwrap_or(std::slice::from_ref(it))) {
            let is_new = |new: &&Node| members.iter().all(|own| own.key != new.key);
            let new: Vec<_> = source.table()?.iter().filter(is_new).cloned().collect();
            members.extend(new);
        }
        Ok(Value::Table(members))
    }

    /// The next event of the list or table at `span`, which grows to its closing bracket.
    fn next_within(&mut self, span: &mut Range<usize>) -> Result<Option<SpannedEvent<'a>>, Fault> {
        let (event, at) = self.next()?;
        if !matches!(event, Event::SequenceEnd | Event::MappingEnd) {
            return Ok(Some((event, at)));
        }
        let has = |offset: usize, brackets| self.text[offset..].starts_with::<[char; 2]>(brackets);
        span.end = match has(span.start, ['[', '{']) && has(at.start, [']', '}']) {
            true => at.start + 1,
            false => span.end.max(span.start),
        };
        Ok(None)
    }
}

fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ if text.parse::<serde_json::Number>().is_ok() => Value::Number(text.into()),
        _ => Value::Text(text.into()),
    }
}

/// Adds the size of a value that is about to be copied to `total`.
fn count_copy(
    total: &mut usize,
    value: &Value,
    depth: usize,
    at: &Range<usize>,
) -> Result<(), Fault> {
    *total += VALUE_BYTES;
    match value {
        _ if *total > MAX_COPIED_BYTES || depth > MAX_DEPTH => return Err(too_large(at.clone())),
        Value::Text(text) | Value::Number(text) => *total += text.len(),
        Value::List(nodes) | Value::Table(nodes) => {
            return nodes.iter().try_for_each(|node| count_copy(total, &node.value, depth + 1, at));
        }
        Value::Null | Value::Bool(_) => {}
    }
    Ok(())
}

fn too_large(span: Range<usize>) -> Fault {
    let message = "this YAML is nested too deep, or its aliases make it too large";
    Fault::new(span, message, "copy its servers to a file of their own")
}
