//! Values as JSON Schema sees them: `1.0` is the integer 1, and the order of keys means nothing.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::wire::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::schema) enum JsonType {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl JsonType {
    pub(super) const ALL: [Self; 7] = {
        use JsonType::{Array, Boolean, Integer, Null, Number, Object, String};
        [Null, Boolean, Integer, Number, String, Array, Object]
    };
    pub(in crate::schema) const NAMES: [&str; 7] =
        ["null", "boolean", "integer", "number", "string", "array", "object"];

    /// Never `Integer`, which takes reading the number.
    pub(in crate::schema) fn of(value: Node<'_>) -> Self {
        match value.token().bytes().next() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') => Self::Null,
            _ => Self::Number,
        }
    }

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub(super) fn includes(self, value: Node<'_>) -> bool {
        match self {
            Self::Integer => Number::of(value).is_some_and(|it| it.nearest.fract() == 0.0),
            _ => self == Self::of(value),
        }
    }
}

/// Exact if it is written as an integer of 64 bits, and otherwise the nearest float.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number {
    /// Finite, and never negative zero.
    nearest: f64,
    /// What rounding an integer to `nearest` took off it.
    remainder: i128,
}

impl Number {
    pub(super) fn of(value: Node<'_>) -> Option<Self> {
        (JsonType::of(value) == JsonType::Number).then(|| Self::parse(value.token()))?
    }

    pub(super) fn parse(json: &str) -> Option<Self> {
        let integer = json.parse::<i64>().map(i128::from);
        if let Ok(integer) = integer.or_else(|_| json.parse::<u64>().map(i128::from)) {
            let nearest = integer as f64;
            return Some(Self { nearest, remainder: integer - nearest as i128 });
        }
        let nearest = json.parse().ok().filter(|it: &f64| it.is_finite())?;
        Some(Self { nearest: if nearest == 0.0 { 0.0 } else { nearest }, remainder: 0 })
    }

    pub(super) fn compare(self, other: Self) -> Ordering {
        self.nearest.total_cmp(&other.nearest).then(self.remainder.cmp(&other.remainder))
    }
}

/// A form in which values that JSON Schema calls equal are identical. Its order means nothing.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Canonical<'a> {
    Null,
    Boolean(bool),
    Number(u64, i128),
    String(Cow<'a, str>),
    Array(Vec<Self>),
    Object(BTreeMap<&'a str, Self>),
}

impl<'a> Canonical<'a> {
    pub(super) fn of(value: Node<'a>) -> Self {
        match JsonType::of(value) {
            JsonType::Null => Self::Null,
            JsonType::Boolean => Self::Boolean(value.token() == "true"),
            JsonType::Integer | JsonType::Number => {
                Number::of(value).map_or(Self::Null, Self::number)
            }
            JsonType::String => Self::String(value.text().unwrap_or_default()),
            JsonType::Array => Self::Array(value.children().map(Self::of).collect()),
            JsonType::Object => {
                Self::Object(value.children().map(|it| (it.key(), Self::of(it))).collect())
            }
        }
    }

    /// `None` for an array or an object.
    pub(super) fn scalar(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(value) => Some(Self::Boolean(*value)),
            Value::Number(number) => Number::parse(&number.to_string()).map(Self::number),
            Value::String(text) => Some(Self::String(text.clone().into())),
            Value::Array(_) | Value::Object(_) => None,
        }
    }

    fn number(number: Number) -> Self {
        Self::Number(number.nearest.to_bits(), number.remainder)
    }
}
