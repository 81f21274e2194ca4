//! A JSON value as a flat tree for validation. Strings and numbers stay in the source text.
//!
//! What is checked here is read again by a handler or another program, so a value that two readers
//! could take differently is refused.

use std::borrow::Cow;

use super::Raw;
use super::cursor::Cursor;
use super::keys::{self, Ambiguity};
use super::raw::unquote;
use crate::Limits;

/// Every part of a value, in depth-first order.
pub(crate) struct Tree<'a> {
    parts: Vec<Part<'a>>,
    unread: &'a str,
    may_have_surrogates: bool,
}

struct Part<'a> {
    key: Cow<'a, str>,
    /// For an array or an object, only the opening bracket.
    json: &'a str,
    descendants: usize,
}

/// One value in a [`Tree`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    part: &'a Part<'a>,
    descendants: &'a [Part<'a>],
}

impl<'a> Tree<'a> {
    /// Builds the tree, or says why the value is ambiguous.
    pub(crate) fn of(value: &'a Raw) -> Result<Self, String> {
        let json = value.json();
        let may_have_surrogates =
            memchr::memchr(b'\\', json.as_bytes()).is_some() && json.contains(r"\u");
        let mut tree = Self { parts: Vec::with_capacity(8), unread: json, may_have_surrogates };
        tree.read_value("".into(), 0)?;
        Ok(tree)
    }

    pub(crate) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    /// `index` must be the last part that was read completely.
    fn node(&self, index: usize) -> Node<'_> {
        Node { part: &self.parts[index], descendants: &self.parts[index + 1..] }
    }

    fn read_value(&mut self, key: Cow<'a, str>, depth: usize) -> Result<(), String> {
        let json = self.read_token()?;
        self.parts.push(Part { key, json, descendants: 0 });
        let is_object = match json {
            "{" => true,
            "[" => false,
            _ => return Ok(()),
        };
        if depth == Limits::MAX_NESTING {
            return Err("the value is nested too deeply".into());
        }
        let index = self.parts.len() - 1;
        while !matches!(self.peek(), Some(b'}' | b']')) {
            let key = if is_object { unquote(self.read_token()?) } else { None };
            self.read_value(key.unwrap_or_default(), depth + 1)?;
        }
        self.take(1);
        self.parts[index].descendants = self.parts.len() - 1 - index;
        if is_object { refuse_ambiguous_keys(self.node(index)) } else { Ok(()) }
    }

    /// An opening bracket, or a whole value of any other kind.
    fn read_token(&mut self) -> Result<&'a str, String> {
        let first = self.peek();
        if matches!(first, Some(b'{' | b'[')) {
            return Ok(self.take(1));
        }
        let json = Cursor::new(self.unread).value().ok_or("the value isn't JSON")?;
        match first {
            Some(b'"') if self.may_have_surrogates && has_lone_surrogate(json) => {
                Err("a string has half of a surrogate pair, which is no character".into())
            }
            Some(b'-' | b'0'..=b'9') if is_out_of_range(json) => {
                Err("a number is out of range".into())
            }
            _ => Ok(self.take(json.len())),
        }
    }

    /// The text is valid JSON, so commas and colons can be skipped like white space.
    fn peek(&mut self) -> Option<u8> {
        let next = self.unread.bytes().position(|byte| !matches!(byte, 0..=b' ' | b',' | b':'))?;
        self.take(next);
        self.unread.bytes().next()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, unread) = self.unread.split_at(length);
        self.unread = unread;
        taken
    }
}

impl<'a> Node<'a> {
    /// Its key, if it is a member of an object.
    pub(crate) fn key(self) -> &'a str {
        &self.part.key
    }

    /// Its JSON text. For an array or an object, only the opening bracket.
    pub(crate) fn token(self) -> &'a str {
        self.part.json
    }

    /// The text of a string.
    pub(crate) fn text(self) -> Option<Cow<'a, str>> {
        unquote(self.part.json)
    }

    /// The items of an array, or the members of an object. No two members have the same key.
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = self.descendants;
        std::iter::from_fn(move || {
            let (part, after) = rest.split_first()?;
            let descendants;
            (descendants, rest) = after.split_at_checked(part.descendants)?;
            Some(Self { part, descendants })
        })
    }

    /// Unique within its tree.
    pub(crate) fn id(self) -> usize {
        std::ptr::from_ref(self.part).addr()
    }
}

fn refuse_ambiguous_keys(object: Node<'_>) -> Result<(), String> {
    keys::check_exact(object.children().map(Node::key)).map_err(|why| match why {
        Ambiguity::Key(key) => format!("the key {key:?} is repeated; send each key once"),
        _ => format!("a key that starts with {:?} is reserved", keys::WRAPPER),
    })
}

fn has_lone_surrogate(string: &str) -> bool {
    (string.contains(r"\ud") || string.contains(r"\uD"))
        && serde_json::from_str::<String>(string).is_err()
}

fn is_out_of_range(number: &str) -> bool {
    let may_be = number.len() > f64::MAX_10_EXP as usize || number.contains(['e', 'E']);
    may_be && !number.parse().is_ok_and(f64::is_finite)
}
