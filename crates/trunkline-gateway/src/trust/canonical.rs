//! The canonical text of a definition, which is what is compared, stored and shown.
//!
//! Keys are sorted, and strings are spelt one way, with invisible characters as escapes. Numbers
//! stay as written, and a key that is there twice stays twice: readers differ on which counts.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use trunkline::wire::Raw;
use trunkline::{KnownSecrets, Limits};
pub(super) use trunkline_redact::escape::canonical_json_string as string;

pub(super) const INDENT: &str = "  ";

/// Whatever nests deeper than a schema may is kept as a string of its JSON.
const MAX_DEPTH: usize = Limits::MAX_NESTING + 1;

pub(super) fn text(value: &Raw) -> String {
    text_without(value, &KnownSecrets::default()).0
}

/// With these secrets redacted in every key and string. Also returns whether there was one.
pub(super) fn text_without(value: &Raw, secrets: &KnownSecrets) -> (String, bool) {
    let Layout { values, indentation } = Layout::of(value);
    let text = String::with_capacity(value.json().len() + indentation + 3 * values);
    let mut writer = Writer { text, secrets, has_redacted: false };
    writer.write(value, 0);
    (writer.text, writer.has_redacted)
}

/// What a value costs beyond its length: as a tree, and as canonical text.
pub(crate) struct Layout {
    pub(crate) values: usize,
    /// In bytes.
    pub(crate) indentation: usize,
}

impl Layout {
    pub(crate) fn of(value: &Raw) -> Self {
        let (mut layout, mut depth) = (Self { values: 1, indentation: 0 }, 0_usize);
        let mut bytes = value.json().bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => {
                    while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
                        if byte == b'\\' {
                            bytes.next();
                        }
                    }
                    continue;
                }
                b'{' | b'[' => (depth, layout.values) = (depth + 1, layout.values + 1),
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => layout.values += 1,
                _ => continue,
            }
            layout.indentation += INDENT.len() * depth.min(MAX_DEPTH);
        }
        layout
    }
}

/// For the scanner, which must see every string that any reader would. A repeated key gets a
/// suffix, and a number too large for a decoder is null.
pub(crate) fn to_value(value: &Raw) -> Value {
    read(value, 0)
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    hex(Sha256::new_with_prefix(bytes))
}

/// Passes on to `out` what `write` writes, and returns its [`digest`].
pub(super) fn digest_while_writing(
    out: &mut dyn io::Write,
    write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> io::Result<String> {
    struct Hashing<'a>(&'a mut dyn io::Write, Sha256);

    impl io::Write for Hashing<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes).inspect(|written| self.1.update(&bytes[..*written]))
        }

        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }

    let mut hashing = Hashing(out, Sha256::new());
    write(&mut hashing)?;
    Ok(hex(hashing.1))
}

/// Stands for a canonical text in memory, so that comparing two takes no time.
pub(crate) type TextHash = [u8; 32];

pub(super) fn hash(text: &str) -> TextHash {
    Sha256::digest(text).into()
}

fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) enum Node<'a> {
    Object(Vec<(String, Raw)>),
    Array(Vec<Raw>),
    Text(Cow<'a, str>),
    Literal,
}

pub(super) fn open(value: &Raw, depth: usize) -> Node<'_> {
    let json = value.json();
    let node = match json.as_bytes().first() {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => None,
        Some(b'{') => value.object().map(|object| {
            Node::Object(object.iter().map(|(key, it)| (key.to_owned(), it.clone())).collect())
        }),
        Some(b'[') => value.items().map(Node::Array),
        Some(b'"') => value.text().map(Node::Text),
        _ => Some(Node::Literal),
    };
    node.unwrap_or_else(|| Node::Text(json.into()))
}

struct Writer<'a> {
    text: String,
    secrets: &'a KnownSecrets,
    has_redacted: bool,
}

impl Writer<'_> {
    fn write(&mut self, value: &Raw, depth: usize) {
        let (brackets, members): (_, Vec<_>) = match open(value, depth) {
            Node::Literal => return self.text.push_str(value.json()),
            Node::Text(plain) => {
                let shown = string(&self.redact(plain));
                return self.text.push_str(&shown);
            }
            Node::Array(items) => (['[', ']'], items.into_iter().map(|it| (None, it)).collect()),
            Node::Object(members) => {
                let members =
                    members.into_iter().map(|(key, it)| (Some(self.redact(key.into())), it));
                let mut members = Vec::from_iter(members);
                members.sort_by(|(a, _), (b, _)| a.cmp(b));
                (['{', '}'], members)
            }
        };
        self.text.push(brackets[0]);
        for (index, (key, value)) in members.iter().enumerate() {
            self.text.extend([if index == 0 { "\n" } else { ",\n" }, &INDENT.repeat(depth + 1)]);
            self.text.extend(key.iter().map(|key| string(key) + ": "));
            self.write(value, depth + 1);
        }
        if !members.is_empty() {
            self.text.extend(["\n", &INDENT.repeat(depth)]);
        }
        self.text.push(brackets[1]);
    }

    fn redact<'t>(&mut self, text: Cow<'t, str>) -> Cow<'t, str> {
        let Cow::Owned(redacted) = self.secrets.hide(&text) else { return text };
        self.has_redacted |= redacted != text;
        redacted.into()
    }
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
