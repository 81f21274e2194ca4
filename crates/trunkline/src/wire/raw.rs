//! A JSON value kept as the text that it came in.

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
use serde::de::{self, Deserializer as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Object;
use super::cursor::Cursor;
use super::special_bytes::plain_length;
use super::strings::unescape;
use super::write::Buffer;
use crate::Limits;
use crate::model::Level;

/// One valid JSON value, as text. Cloning it copies nothing.
///
/// `From<&str>` makes a JSON string. To read JSON text, use [`Raw::parse`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Raw(ByteString);

impl Raw {
    pub(crate) const NULL: Self = Self::literal("null");
    pub(crate) const EMPTY_OBJECT: Self = Self::literal("{}");

    /// Checks that `json` is one JSON value, and keeps it as written.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(json).map(|value| Self(value.get().into()))
    }

    /// [`Raw::parse`] without a copy.
    pub fn parse_owned(json: String) -> serde_json::Result<Self> {
        let json = ByteString::from(json);
        serde_json::from_str::<&RawValue>(&json).map(|value| Self::within(&json, value.get()))
    }

    /// Serialises a value.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(|json| Self(json.into()))
    }

    /// The JSON text.
    pub fn json(&self) -> &str {
        &self.0
    }

    /// Decodes the value as a `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        if self.nests_deeper_than(Limits::MAX_NESTING) {
            return Err(de::Error::custom("the value is nested too deeply"));
        }
        let mut deserializer = serde_json::Deserializer::from_str(self.json());
        deserializer.disable_recursion_limit();
        T::deserialize(&mut deserializer)
    }

    /// The text of a string. Half of a surrogate pair becomes replacement characters.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        unquote(self.json())
    }

    /// The members of an object.
    pub fn object(&self) -> Option<Object> {
        self.is_object().then(|| super::parse::object(&self.0)).flatten()
    }

    /// The items of an array.
    pub fn items(&self) -> Option<Vec<Raw>> {
        let mut items = Vec::new();
        self.each_item(|item| items.push(item)).map(|()| items)
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether arrays and objects nest more than `levels` deep.
    pub fn nests_deeper_than(&self, levels: usize) -> bool {
        let bytes = self.json().as_bytes();
        bytes.len() > levels
            && memchr::memchr2_iter(b'{', b'[', bytes).nth(levels).is_some()
            && self.nesting() > levels
    }

    pub(super) fn nesting(&self) -> usize {
        let depths = self.punctuation().scan(0, |depth, mark| {
            *depth += usize::from(matches!(mark, b'{' | b'['));
            *depth -= usize::from(matches!(mark, b'}' | b']'));
            Some(*depth)
        });
        depths.max().unwrap_or(0)
    }

    /// The brackets and commas outside its strings.
    pub(crate) fn punctuation(&self) -> impl Iterator<Item = u8> {
        let mut rest = self.json();
        std::iter::from_fn(move || {
            loop {
                let is_mark = |byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b',');
                rest = &rest[rest.bytes().position(is_mark)?..];
                let mark = rest.as_bytes()[0];
                if mark != b'"' {
                    rest = &rest[1..];
                    return Some(mark);
                }
                rest = &rest[Cursor::new(rest).value()?.len()..];
            }
        })
    }

    /// Visits the items of an array without collecting them. `None` if it isn't one.
    pub(super) fn each_item(&self, mut visit: impl FnMut(Raw)) -> Option<()> {
        Cursor::new(self.json()).items(|item| {
            visit(Self::within(&self.0, item));
            Some(())
        })
    }

    /// Visits the members of an object without collecting them. `None` if it isn't one.
    pub(crate) fn each_member(&self, mut visit: impl FnMut(&str, Raw)) -> Option<()> {
        Cursor::new(self.json()).members(|key, cursor| {
            cursor.value().map(|value| visit(&key, Self::within(&self.0, value)))
        })
    }

    /// `json` must be valid.
    pub(crate) const fn literal(json: &'static str) -> Self {
        Self(ByteString::from_static(json))
    }

    /// A copy that doesn't keep the whole message in memory, as a clone does.
    pub(crate) fn copied(&self) -> Self {
        Self(self.json().into())
    }

    /// `json` must be a valid value inside `source`.
    pub(super) fn within(source: &ByteString, json: &str) -> Self {
        Self(source.slice_ref(json))
    }

    /// Collects what `write` writes, which must be one valid value.
    pub(super) fn written(capacity: usize, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut json = Vec::with_capacity(capacity);
        write(&mut json);
        ByteString::try_from(json).map_or(Self::NULL, Self)
    }

    #[cfg(feature = "http")]
    pub(super) fn bytes(&self) -> &bytes::Bytes {
        self.0.as_bytes()
    }

    /// Whether both point to the same memory, which is cheaper to check than equality.
    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.json(), other.json())
    }
}

/// The text of a valid JSON value, if that is a string.
pub(super) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    struct Lossy;

    impl de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if plain_length(inner.as_bytes()) == inner.len() {
        return Some(inner.into());
    }
    if let Some((text, _)) = unescape(&json.as_bytes()[1..]) {
        return Some(text.into());
    }
    // Only as bytes does serde_json accept half of a surrogate pair.
    serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy).ok().map(Cow::Owned)
}

impl From<&str> for Raw {
    fn from(text: &str) -> Self {
        Self::written(text.len() + 2, |json| json.put_string(text))
    }
}

impl From<String> for Raw {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<bool> for Raw {
    fn from(value: bool) -> Self {
        Self::literal(if value { "true" } else { "false" })
    }
}

macro_rules! from_serialisable {
    ($($type:ty),*) => {$(
        impl From<$type> for Raw {
            fn from(value: $type) -> Self {
                // Serialising one of these can't fail.
                Self::of(&value).unwrap_or(Self::NULL)
            }
        }
    )*};
}

from_serialisable!(i32, i64, u64, usize, f64, Level, Value, &Value);

/// Collects an array.
impl<T: Into<Raw>> FromIterator<T> for Raw {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::written(64, |json| {
            json.put("[");
            for (index, item) in items.into_iter().enumerate() {
                json.put(if index == 0 { "" } else { "," });
                json.put_raw(&item.into());
            }
            json.put("]");
        })
    }
}

impl Serialize for Raw {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: &RawValue =
            serde_json::from_str(self.json()).map_err(serde::ser::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|value| Self(Box::<str>::from(value).into()))
    }
}

impl fmt::Display for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json())
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json())
    }
}
