//! The arguments that a tool's own schema marks as secret. Any branch that might apply counts.

use serde_json::{Value, json};
use trunkline::Limits;
use trunkline::schema::{Resolver, Shape};
use trunkline::wire::{Object, Raw};

use crate::REDACTED;
use crate::names::can_be_secret;

/// Which of a tool's arguments are secret: those marked `writeOnly` or `"format": "password"`, and
/// those behind a reference that can't be followed. The default marks none.
#[derive(Debug, Clone, Default)]
pub struct SecretSchema(Option<Value>);

/// One place in a tool's arguments.
#[derive(Debug, Default)]
pub struct SecretPlace<'a> {
    /// `None` where nothing at or below it is marked.
    shape: Option<Shape<'a>>,
    is_secret: bool,
}

impl SecretSchema {
    /// Reads a tool's `inputSchema`, once for all its calls.
    pub fn of(input_schema: &Raw) -> Self {
        let hints = ["writeOnly", "password", "$ref", "Ref", "\\u"];
        if !hints.iter().any(|hint| input_schema.json().contains(hint)) {
            return Self::default();
        }
        let Ok(schema) = input_schema.decode::<Value>() else { return Self::unknown() };
        let has_secrets = has_secrets(&schema, &Resolver::new(&schema));
        Self(has_secrets.then_some(schema))
    }

    /// For a tool whose schema isn't known, so that any of its arguments may be a secret.
    pub fn unknown() -> Self {
        Self(Some(json!({ "writeOnly": true })))
    }

    /// Whether no argument is marked.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The arguments as a whole.
    pub fn root(&self) -> SecretPlace<'_> {
        self.0
            .as_ref()
            .map(|it| SecretPlace::new(Shape::with_conditions(it), false))
            .unwrap_or_default()
    }

    /// The arguments with [`REDACTED`] for each secret, and those secrets. `None` if there is none.
    pub fn hide(&self, arguments: &Raw) -> Option<(Raw, Vec<Raw>)> {
        let mut hidden = Vec::new();
        let shown = self.root().hide_parts(arguments, 0, &mut hidden);
        (!hidden.is_empty()).then_some((shown, hidden))
    }
}

impl<'a> SecretPlace<'a> {
    /// Whether `value` must not be shown here. `true`, `false` and `null` give nothing away.
    #[inline]
    pub fn hides(&self, value: &Raw) -> bool {
        self.is_secret && can_be_secret(value.json())
    }

    /// The place of an object's member.
    #[inline]
    pub fn member(&self, name: &str) -> Self {
        let Some(shape) = &self.shape else { return Self::default() };
        let place = Self::new(shape.member(name), self.is_secret);
        if shape.declares(name) {
            return place;
        }
        // Some servers match keys in any case.
        match shape.declared().find(|it| it.eq_ignore_ascii_case(name)) {
            Some(declared) => Self::new(shape.member(declared), place.is_secret),
            None => place,
        }
    }

    /// The place of an array's item.
    #[inline]
    pub fn item(&self, index: usize) -> Self {
        self.shape.as_ref().map(|it| Self::new(it.item(index), self.is_secret)).unwrap_or_default()
    }

    fn new(shape: Shape<'a>, is_in_secret: bool) -> Self {
        let is_secret = is_in_secret || marks_secret(&shape) || !shape.is_complete();
        Self { shape: (is_secret || !shape.subschemas().is_empty()).then_some(shape), is_secret }
    }

    fn hide_parts(&self, value: &Raw, depth: usize, hidden: &mut Vec<Raw>) -> Raw {
        let mut part = |place: Self, value: &Raw| {
            if place.hides(value) || depth > Limits::MAX_NESTING {
                hidden.push(value.clone());
                return REDACTED.into();
            }
            place.hide_parts(value, depth + 1, hidden)
        };
        if self.shape.is_none() {
            value.clone()
        } else if let Some(object) = value.object() {
            let members = object.iter().map(|(name, it)| (name, part(self.member(name), it)));
            members.collect::<Object>().into()
        } else if let Some(items) = value.items() {
            items.iter().enumerate().map(|(index, it)| part(self.item(index), it)).collect()
        } else {
            value.clone()
        }
    }
}

/// Whether a schema marks this place as a secret.
pub fn marks_secret(shape: &Shape<'_>) -> bool {
    shape.subschemas().iter().any(|schema| is_marked(schema))
}

fn is_marked(schema: &Value) -> bool {
    schema["writeOnly"] == true || schema["format"] == "password"
}

/// A reference may lead anywhere, so every object is taken for a schema.
fn has_secrets<'a>(value: &'a Value, resolver: &Resolver<'a>) -> bool {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    is_marked(value)
        || resolver.references(value).any(|reference| reference.targets.is_empty())
        || members.chain(value.as_array().into_iter().flatten()).any(|it| has_secrets(it, resolver))
}
