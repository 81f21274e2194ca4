//! The canonical text of a definition, which is what is compared, stored and shown.
//!
//! Keys are sorted, and strings are spelt one way, with invisible characters as escapes. Numbers
//! stay as written, and a key that is there twice stays twice: readers differ on which counts.

use std::fmt::Write;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use trunkline::wire::Raw;
use trunkline::{KnownSecrets, Limits};
pub(super) use trunkline_redact::escape::canonical_json_string as string;

const INDENT: &str = "  ";

/// Whatever nests deeper than a schema may is kept as a string of its JSON.
const MAX_DEPTH: usize = Limits::MAX_NESTING + 1;

pub(super) fn text(value: &Raw) -> String {
    text_without(value, &KnownSecrets::default())
}

/// With these secrets redacted in every key and string.
pub(super) fn text_without(value: &Raw, secrets: &KnownSecrets) -> String {
    let mut text = String::with_capacity(value.json().len());
    write(value, 0, secrets, &mut text);
    text
}

/// An object of members that are already written.
pub(super) fn object<'a>(members: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let member = |(key, value): (&str, String)| format!("{}: {value}", string(key));
    let members: Vec<_> = members.into_iter().map(member).collect();
    if members.is_empty() {
        return "{}".into();
    }
    format!("{{\n{INDENT}{}\n}}", members.join(",\n").replace('\n', &format!("\n{INDENT}")))
}

/// For the scanner, which must see every string that any reader would. A repeated key gets a
/// suffix, and a number too large for a decoder is null.
pub(crate) fn to_value(value: &Raw) -> Value {
    read(value, 0)
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) enum Node {
    Object(Vec<(String, Raw)>),
    Array(Vec<Raw>),
    Text(String),
    Literal,
}

pub(super) fn open(value: &Raw, depth: usize) -> Node {
    let json = value.json();
    let node = match json.as_bytes().first() {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => None,
        Some(b'{') => value.object().map(|object| {
            Node::Object(object.iter().map(|(key, it)| (key.to_owned(), it.clone())).collect())
        }),
        Some(b'[') => value.items().map(Node::Array),
        Some(b'"') => value.text().map(|text| Node::Text(text.into_owned())),
        _ => Some(Node::Literal),
    };
    node.unwrap_or_else(|| Node::Text(json.into()))
}

fn write(value: &Raw, depth: usize, secrets: &KnownSecrets, text: &mut String) {
    let (brackets, members): (_, Vec<_>) = match open(value, depth) {
        Node::Literal => return text.push_str(value.json()),
        Node::Text(plain) => return text.push_str(&string(&secrets.hide(&plain))),
        Node::Array(items) => (['[', ']'], items.into_iter().map(|item| (None, item)).collect()),
        Node::Object(mut members) => {
            members.iter_mut().for_each(|(key, _)| *key = secrets.hide(key).into_owned());
            members.sort_by(|(a, _), (b, _)| a.cmp(b));
            (['{', '}'], members.into_iter().map(|(key, value)| (Some(key), value)).collect())
        }
    };
    text.push(brackets[0]);
    for (index, (key, value)) in members.iter().enumerate() {
        text.extend([if index == 0 { "\n" } else { ",\n" }, &INDENT.repeat(depth + 1)]);
        text.extend(key.iter().map(|key| string(key) + ": "));
        write(value, depth + 1, secrets, text);
    }
    if !members.is_empty() {
        text.extend(["\n", &INDENT.repeat(depth)]);
    }
    text.push(brackets[1]);
}

fn read(value: &Raw, depth: usize) -> Value {
    match open(value, depth) {
        Node::Literal => value.decode().unwrap_or_default(),
        Node::Text(text) => text.into(),
        Node::Array(items) => items.iter().map(|item| read(item, depth + 1)).collect(),
        Node::Object(members) => {
            let mut object = Map::new();
            for (index, (mut key, value)) in members.into_iter().enumerate() {
                while object.contains_key(&key) {
                    let _ = write!(key, " ({index})");
                }
                object.insert(key, read(&value, depth + 1));
            }
            object.into()
        }
    }
}
