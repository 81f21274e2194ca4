//! From what the model wrote to what the server's schema wants.
//!
//! The work is done on JSON text, so that no number passes through a float.

use std::collections::HashSet;

use serde_json::Value;
use trunkline::schema::{Resolver, Schema, Shape};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Limits, Outcome, Result};

use super::source::{Source, listed, required};

/// Subschemas asked whether a string may stand in one place, which also ends a circle of references.
const STEPS: usize = 256;

pub(super) fn read(written: &str, source: &Source, schema: &Schema) -> Result<Raw> {
    let written = parse(written)?;
    let (resolver, shape) = (Resolver::new(&source.root), Shape::of(&source.root));
    let attempt = |decodes| {
        let restorer = Restorer { source, resolver: &resolver, decodes };
        let restored = restorer.value(&written, &shape, Limits::default().nesting)?;
        schema.check(&restored).map(|()| restored)
    };
    // Arguments that fit as they are have no string to decode.
    attempt(false).or_else(|_| attempt(true))
}

fn parse(written: &str) -> Result<Raw> {
    if matches!(written.trim(), "" | "null") {
        return Ok(Object::new().into());
    }
    let advice = "Call the tool again with one complete JSON object";
    let value = Raw::parse(written)
        .map_err(|error| invalid(format!("the arguments are not valid JSON: {error}. {advice}")))?;
    Some(encoded_in(&value).unwrap_or(value))
        .filter(Raw::is_object)
        .ok_or_else(|| invalid(format!("the arguments are not a JSON object. {advice}")))
}

/// The object or array that a string spells.
fn encoded_in(value: &Raw) -> Option<Raw> {
    Raw::parse(&value.text()?).ok().filter(is_container)
}

fn is_container(value: &Raw) -> bool {
    value.json().starts_with(['{', '['])
}

fn invalid(message: String) -> Error {
    Error::new(Outcome::InvalidArguments, message)
}

struct Restorer<'a> {
    source: &'a Source,
    resolver: &'a Resolver<'a>,
    decodes: bool,
}

impl<'a> Restorer<'a> {
    /// `room` is the nesting left.
    fn value(&self, value: &Raw, shape: &Shape<'a>, room: usize) -> Result<Raw> {
        let decoded = self.decodes.then(|| encoded_in(value)).flatten();
        let decoded = decoded.filter(|_| self.wants_no_string(shape));
        let value = decoded.as_ref().unwrap_or(value);
        if !is_container(value) {
            return Ok(value.clone());
        }
        let room = room.checked_sub(1).ok_or_else(|| {
            invalid(format!("the arguments nest more than {} levels", Limits::default().nesting))
        })?;
        match (value.object(), value.items()) {
            (Some(object), _) => self.object(&object, shape, room),
            (_, Some(items)) => (items.iter().enumerate())
                .map(|(index, item)| self.value(item, &shape.item(index), room))
                .collect(),
            _ => Err(invalid("the arguments have a key that is not valid Unicode".into())),
        }
    }

    fn object(&self, object: &Object, shape: &Shape<'a>, room: usize) -> Result<Raw> {
        let mut seen = HashSet::new();
        let members = object.iter().map(|(key, value)| {
            let original = self.source.original_name(key);
            let name = original.filter(|name| is_named(shape, name)).unwrap_or(key);
            // The user would be shown both, and the server might read the one that wasn't checked.
            if !seen.insert(name) {
                return Err(invalid(format!("`{name:.100}` is given twice")));
            }
            Ok((name, self.value(value, &shape.member(name), room)?))
        });
        members.collect::<Result<Object>>().map(Raw::from)
    }

    fn wants_no_string(&self, shape: &Shape<'a>) -> bool {
        let mut steps = STEPS;
        shape.written().iter().any(|schema| self.refuses_strings(schema, &mut steps))
            && !shape.subschemas().iter().any(|schema| names_string(schema) == Some(true))
    }

    fn refuses_strings(&self, schema: &'a Value, steps: &mut usize) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        let mut refuses = |inner| self.refuses_strings(inner, steps);
        let targets = self.resolver.references(schema).filter_map(|it| it.targets.first().copied());
        *schema == false
            || names_string(schema) == Some(false)
            || targets.chain(listed(&schema["allOf"])).any(&mut refuses)
            || ["anyOf", "oneOf"].into_iter().any(|keyword| {
                schema[keyword].as_array().is_some_and(|it| it.iter().all(&mut refuses))
            })
    }
}

/// Whether a string is among the types or values that a schema lists, if it lists any.
fn names_string(schema: &Value) -> Option<bool> {
    let by_type = schema.get("type").map(|kinds| listed(kinds).iter().any(|it| it == "string"));
    let by_enum = || schema.get("enum").map(|choices| listed(choices).iter().any(Value::is_string));
    by_type.or_else(by_enum).or_else(|| schema.get("const").map(Value::is_string))
}

fn is_named(shape: &Shape<'_>, name: &str) -> bool {
    shape.declares(name) || shape.subschemas().iter().any(|it| required(it).any(|it| it == name))
}
