//! Converts an argument that arrives as text, as from a command line, to the type in its schema.

use serde_json::Value;

use super::Shape;
use crate::wire::Raw;

/// Reads `text` as the value of `property` in an object that should fit `schema`.
///
/// Where the schema allows a string, it is that string, so `007` stays text. Elsewhere it is read as
/// JSON if it can be, and otherwise stays a string for validation to refuse.
pub fn typed_argument(schema: &Value, property: &str, text: &str) -> Raw {
    let shape = Shape::of(schema).member(property);
    let choices = shape.each("enum").filter_map(Value::as_array).flatten();
    let allows_string = shape.types().any(|kind| kind == "string")
        || choices.chain(shape.each("const")).any(|choice| choice == text);
    if allows_string { text.into() } else { Raw::parse(text).unwrap_or_else(|_| text.into()) }
}
