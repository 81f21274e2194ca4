//! Values as JSON Schema sees them: `1.0` is the integer 1, and the order of keys means nothing.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::wire::Node;
use crate::work::Budget;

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
        match value.first_byte() {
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
        (JsonType::of(value) == JsonType::Number).then(|| Self::parse(value.json()))?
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

/// A form in which scalars that JSON Schema calls equal are identical. Its order means nothing.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Canonical<'a> {
    Null,
    Boolean(bool),
    Number(u64, i128),
    String(Cow<'a, str>),
}

impl<'a> Canonical<'a> {
    /// `None` for an array or an object.
    pub(super) fn of(value: Node<'a>) -> Option<Self> {
        match JsonType::of(value) {
            JsonType::Null => Some(Self::Null),
            JsonType::Boolean => Some(Self::Boolean(value.json() == "true")),
            JsonType::Integer | JsonType::Number => Number::of(value).map(Self::number),
            JsonType::String => value.text().map(Self::String),
            JsonType::Array | JsonType::Object => None,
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

pub(super) fn equals(value: Node<'_>, other: &Value) -> bool {
    let (kind, mut children) = (JsonType::of(value), value.children());
    match other {
        Value::Array(items) if kind == JsonType::Array => {
            items.iter().all(|item| children.next().is_some_and(|it| equals(it.value, item)))
                && children.next().is_none()
        }
        Value::Object(members) if kind == JsonType::Object => {
            children.all(|it| members.get(&*it.name()).is_some_and(|other| equals(it.value, other)))
                && value.children().count() == members.len()
        }
        Value::String(text) => value.text().is_some_and(|it| it == *text),
        _ => Canonical::of(value).is_some_and(|it| Some(it) == Canonical::scalar(other)),
    }
}

/// Only a hash of each item is kept. Two that are the same are confirmed under other random keys.
pub(super) fn has_repeated_item(array: Node<'_>, budget: &Budget) -> bool {
    let has_repeat = |hashes: &mut Vec<u64>| {
        budget.spend(hashes.len()) && {
            hashes.sort_unstable();
            hashes.windows(2).any(|pair| pair[0] == pair[1])
        }
    };
    (0..2).all(|_| {
        let (keys, mut hashes) = (RandomState::new(), Vec::new());
        // Looking at each doubling stops a list of tiny repeats before its hashes outgrow it.
        let found_early = array.children().any(|item| {
            hashes.push(hash(item.value, &keys, budget));
            hashes.len().is_power_of_two() && has_repeat(&mut hashes)
        });
        found_early || has_repeat(&mut hashes)
    })
}

fn hash(value: Node<'_>, keys: &RandomState, budget: &Budget) -> u64 {
    budget.spend(2);
    if let Some(scalar) = Canonical::of(value) {
        return keys.hash_one(scalar);
    }
    // A sum, since the order of members means nothing.
    let is_array = JsonType::of(value) == JsonType::Array;
    let each = value.children().map(|child| {
        let position = is_array.then_some(child.index);
        keys.hash_one((position, child.name(), hash(child.value, keys, budget)))
    });
    keys.hash_one((is_array, each.fold(0, u64::wrapping_add)))
}
