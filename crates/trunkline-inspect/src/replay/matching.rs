//! Decides whether a request, or an answer to an ask, matches a recorded one.

use std::collections::BTreeMap;

use trunkline::wire::{Object, Raw, Request, method};
use trunkline_redact::REDACTED;

use crate::protocol::filter_members;
use crate::text::truncate;

/// Values that are nested deeper are compared as text.
const MAX_DEPTH: usize = 128;

/// The parts of a request that stay the same across its rounds: method, name and parameters.
pub(super) fn identity(request: &Request) -> Raw {
    let identity = Object::new().with("method", request.method()).with("name", request.name());
    let has_arguments = matches!(request.method(), method::CALL_TOOL | method::GET_PROMPT);
    let params = filter_members(request.params(), |key, value| match (key, value.json()) {
        ("requestState" | "inputResponses" | "task", _) | (_, "null") => false,
        ("arguments", _) if has_arguments => value.object().is_none_or(|it| !it.is_empty()),
        _ => true,
    });
    identity.with("params", params).into()
}

/// A JSON value, parsed one level deep.
pub(super) enum JsonNode {
    Object(BTreeMap<String, Raw>),
    Array(Vec<Raw>),
    Text(String),
    /// A normalised number, a boolean, null, or a value that is nested too deeply.
    Other(String),
}

impl JsonNode {
    pub(super) fn of(value: &Raw, depth: usize) -> Self {
        let opened = match value.json().as_bytes().first() {
            Some(b'{') if depth < MAX_DEPTH => value.object().map(|object| {
                Self::Object(object.iter().map(|(key, it)| (key.into(), it.clone())).collect())
            }),
            Some(b'[') if depth < MAX_DEPTH => value.items().map(Self::Array),
            Some(b'"') => value.text().map(|text| Self::Text(text.into())),
            _ => number(value.json()).map(Self::Other),
        };
        opened.unwrap_or_else(|| Self::Other(value.json().into()))
    }
}

/// `1.0` is `1`. An integer stays as it is written, since a float would round a long one.
fn number(json: &str) -> Option<String> {
    let number: f64 = json.parse().ok().filter(|_| json.contains(['.', 'e', 'E']))?;
    let is_exact = number.fract() != 0.0 || number.abs() < 1e15;
    (is_exact && number.is_finite()).then(|| number.to_string())
}

/// A key that is equal only for equal values, whatever their key order and number format.
pub(super) fn canonical(value: &Raw) -> String {
    fn write(value: &Raw, depth: usize, text: &mut String) {
        match JsonNode::of(value, depth) {
            JsonNode::Object(members) => {
                text.push('{');
                for (key, member) in members {
                    text.push_str(Raw::from(key).json());
                    write(&member, depth + 1, text);
                }
                text.push('}');
            }
            JsonNode::Array(items) => {
                text.push('[');
                items.iter().for_each(|item| write(item, depth + 1, text));
                text.push(']');
            }
            JsonNode::Text(string) => text.push_str(Raw::from(string).json()),
            JsonNode::Other(other) => text.push_str(&other),
        }
        text.push(',');
    }
    let mut text = String::new();
    write(value, 0, &mut text);
    text
}

/// Whether `given` equals `recorded`, or could have before that was redacted.
pub(super) fn fits(recorded: &Raw, given: &Raw) -> bool {
    fn at(depth: usize, recorded: &Raw, given: &Raw) -> bool {
        match (JsonNode::of(recorded, depth), JsonNode::of(given, depth)) {
            (JsonNode::Text(recorded), _) if recorded == REDACTED => true,
            (JsonNode::Text(recorded), JsonNode::Text(given)) => text_fits(&recorded, &given),
            (JsonNode::Object(recorded), JsonNode::Object(given)) => {
                recorded.keys().eq(given.keys())
                    && recorded.values().zip(given.values()).all(|(a, b)| at(depth + 1, a, b))
            }
            (JsonNode::Array(recorded), JsonNode::Array(given)) => {
                recorded.len() == given.len()
                    && recorded.iter().zip(&given).all(|(a, b)| at(depth + 1, a, b))
            }
            (JsonNode::Other(recorded), JsonNode::Other(given)) => recorded == given,
            _ => false,
        }
    }
    at(0, recorded, given)
}

/// Each redacted part of `recorded` matches any text.
pub(super) fn text_fits(recorded: &str, given: &str) -> bool {
    let Some((first, rest)) = recorded.split_once(REDACTED) else { return recorded == given };
    let (middle, last) = rest.rsplit_once(REDACTED).unwrap_or(("", rest));
    let inner = given.strip_prefix(first).and_then(|it| it.strip_suffix(last));
    let mut pieces = middle.split(REDACTED);
    inner
        .and_then(|it| pieces.try_fold(it, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

pub(super) fn is_redacted(value: &Raw) -> bool {
    canonical(value).contains(REDACTED)
}

/// A request in a few words, such as `tools/call add {"a":1}`.
pub(super) fn describe(request: &Request) -> String {
    const MAX_CHARS: usize = 200;
    let params = identity(request).object().and_then(|it| it.object("params")).unwrap_or_default();
    let details = match params.get("arguments") {
        Some(arguments) => arguments.to_string(),
        None if params.is_empty() => String::new(),
        None => Raw::from(params).to_string(),
    };
    let words = [request.method(), request.name(), &details];
    let whole = Vec::from_iter(words.into_iter().filter(|it| !it.is_empty())).join(" ");
    truncate(whole, MAX_CHARS)
}
