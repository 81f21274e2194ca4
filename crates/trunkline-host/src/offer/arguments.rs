//! Converts the arguments that the model wrote to fit the server's schema.
//!
//! The work is done on JSON text, so that no number passes through a float.

use std::collections::HashSet;

use trunkline::schema::{LenientSchema, Shape};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Limits, Outcome, Result};

use super::source::{SourceSchema, required};

pub(super) fn read(written: &str, source: &SourceSchema, schema: &LenientSchema) -> Result<Raw> {
    let (mut arguments, shape) = (parse(written)?, Shape::of(&source.root));
    // JSON that came in a string has names to restore too, and what they name may be in a string.
    loop {
        arguments = restore_names(&arguments, source, &shape, Limits::default().nesting)?;
        let mended = schema.mend(&arguments);
        match mended.converted {
            Some(converted) => arguments = converted,
            None => return mended.fit.map(|_| arguments),
        }
    }
}

fn parse(written: &str) -> Result<Raw> {
    if matches!(written.trim(), "" | "null") {
        return Ok(Object::new().into());
    }
    let advice = "Call the tool again with one complete JSON object";
    let value = Raw::parse(written)
        .map_err(|error| invalid(format!("the arguments are not valid JSON: {error}. {advice}")))?;
    let encoded = value.text().and_then(|text| Raw::parse(&text).ok());
    Some(encoded.unwrap_or(value))
        .filter(Raw::is_object)
        .ok_or_else(|| invalid(format!("the arguments are not a JSON object. {advice}")))
}

fn invalid(message: String) -> Error {
    Error::new(Outcome::InvalidArguments, message)
}

/// Gives properties the server's own names. `room` is the nesting left.
fn restore_names(
    value: &Raw,
    source: &SourceSchema,
    shape: &Shape<'_>,
    room: usize,
) -> Result<Raw> {
    if !value.json().starts_with(['{', '[']) {
        return Ok(value.clone());
    }
    let room = room.checked_sub(1).ok_or_else(|| {
        invalid(format!("the arguments nest more than {} levels", Limits::default().nesting))
    })?;
    if let Some(items) = value.items() {
        let items = items.iter().enumerate();
        return items.map(|(at, it)| restore_names(it, source, &shape.item(at), room)).collect();
    }
    let object = value.object();
    let object = object
        .ok_or_else(|| invalid("the arguments have a key that is not valid Unicode".into()))?;
    let mut seen = HashSet::new();
    let members = object.iter().map(|(key, value)| {
        let name = source.original_name(key).filter(|name| is_named(shape, name)).unwrap_or(key);
        // The user would be shown both, and the server might read the one that wasn't checked.
        if !seen.insert(name) {
            return Err(invalid(format!("`{name:.100}` is given twice")));
        }
        Ok((name, restore_names(value, source, &shape.member(name), room)?))
    });
    members.collect::<Result<Object>>().map(Raw::from)
}

fn is_named(shape: &Shape<'_>, name: &str) -> bool {
    shape.declares(name) || shape.subschemas().iter().any(|it| required(it).any(|it| it == name))
}
