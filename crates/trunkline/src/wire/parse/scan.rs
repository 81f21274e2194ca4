//! Scanning a message's envelope: it finds where each member starts and ends, and decodes nothing.

use std::borrow::Cow;

use crate::Error;
use crate::wire::cursor::Cursor;
use crate::wire::{Id, Malformed, keys};

const TYPICAL_MEMBERS: usize = 4;
/// In `params`, its `_meta` or a result. Each takes 64 bytes however short it is, and every look-up
/// goes through them all. Real messages have about five.
pub(super) const MAX_MEMBERS: usize = 256;
const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// Keys, and their values as JSON text.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// A value that should be an object.
pub(super) enum Nested<'a> {
    /// Its members, and separately those of its `_meta`, if that was scanned.
    Object(Members<'a>, Members<'a>),
    Null,
    Other,
    BadMeta,
    /// It, or its `_meta`, has more than [`MAX_MEMBERS`].
    TooWide,
}

/// Filled during the scan, so that it has the id even if the rest of the text is invalid.
#[derive(Default)]
pub(super) struct Envelope<'a> {
    pub(super) jsonrpc: Option<&'a str>,
    pub(super) id: Option<&'a str>,
    pub(super) method: Option<&'a str>,
    pub(super) params: Option<Nested<'a>>,
    pub(super) result: Option<Nested<'a>>,
    pub(super) error: Option<&'a str>,
    pub(super) ambiguous_key: Option<Cow<'a, str>>,
    answers: bool,
}

impl<'a> Envelope<'a> {
    /// `None` if the text is anything but one JSON object.
    pub(super) fn scan(&mut self, text: &'a str) -> Option<()> {
        let mut cursor = Cursor::new(text);
        cursor.members(|key, cursor| self.scan_member(key, cursor))?;
        cursor.peek().is_none().then_some(())
    }

    pub(super) fn malformed(&self, id: Option<Id>, error: Error) -> Malformed {
        let (has_method, has_jsonrpc) = (self.method.is_some(), self.jsonrpc.is_some());
        Malformed { id, error, has_method, has_jsonrpc, is_response: self.answers && !has_method }
    }

    fn scan_member(&mut self, key: Cow<'a, str>, cursor: &mut Cursor<'a>) -> Option<()> {
        self.answers |= matches!(&*key, "result" | "error");
        let is_ambiguous = match &*key {
            "jsonrpc" => self.jsonrpc.replace(cursor.value()?).is_some(),
            "id" => self.id.replace(cursor.value()?).is_some(),
            "method" => self.method.replace(cursor.value()?).is_some(),
            "error" => self.error.replace(cursor.value()?).is_some(),
            "params" => self.params.replace(with_meta(cursor)?).is_some(),
            "result" => self.result.replace(shallow(cursor)?).is_some(),
            other => {
                cursor.value()?;
                keys::is_case_variant(other, &ENVELOPE_KEYS)
            }
        };
        if is_ambiguous {
            self.ambiguous_key = Some(key);
        }
        Some(())
    }
}

/// Opens an object one level deep.
fn shallow<'a>(cursor: &mut Cursor<'a>) -> Option<Nested<'a>> {
    if cursor.peek()? != b'{' {
        return Some(if cursor.value()? == "null" { Nested::Null } else { Nested::Other });
    }
    let mut members = Vec::with_capacity(TYPICAL_MEMBERS);
    cursor.members(|key, cursor| keep(&mut members, key, cursor))?;
    Some(opened(members, Vec::new()))
}

/// Opens an object one level deep, and its `_meta` too.
fn with_meta<'a>(cursor: &mut Cursor<'a>) -> Option<Nested<'a>> {
    if cursor.peek()? != b'{' {
        return shallow(cursor);
    }
    let (mut members, mut meta, mut fault) = (Vec::with_capacity(TYPICAL_MEMBERS), None, None);
    cursor.members(|key, cursor| {
        if key != "_meta" {
            return keep(&mut members, key, cursor);
        }
        match (shallow(cursor)?, &meta) {
            (Nested::Object(members, _), None) => meta = Some(members),
            (Nested::Null, None) => meta = Some(Vec::new()),
            (Nested::TooWide, _) => fault = Some(Nested::TooWide),
            _ => fault = Some(Nested::BadMeta),
        }
        Some(())
    })?;
    Some(fault.unwrap_or_else(|| opened(members, meta.unwrap_or_default())))
}

/// Past the limit it only steps over the value, since the id may come later.
fn keep<'a>(members: &mut Members<'a>, key: Cow<'a, str>, cursor: &mut Cursor<'a>) -> Option<()> {
    let value = cursor.value()?;
    if members.len() <= MAX_MEMBERS {
        members.push((key, value));
    }
    Some(())
}

fn opened<'a>(members: Members<'a>, meta: Members<'a>) -> Nested<'a> {
    if members.len() > MAX_MEMBERS { Nested::TooWide } else { Nested::Object(members, meta) }
}
