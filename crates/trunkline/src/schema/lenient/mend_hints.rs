//! What mending reads from a schema: its defaults, its listed values, and which branch is meant.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::keywords::kind_of;
use crate::schema::Shape;
use crate::schema::walk::one_or_many;
use crate::wire::Node;

/// Zod 4 lists a member with a default as required, and fills it in when it is left out.
pub(super) fn required_defaults<'a>(object: &Shape<'a>) -> BTreeMap<&'a str, &'a Value> {
    let of_one = |schema: &&'a Value| {
        let schema = *schema;
        let names = one_or_many(&schema["required"]).iter().filter_map(Value::as_str);
        names.filter_map(|name| Some((name, schema["properties"][name].get("default")?)))
    };
    object.subschemas().iter().flat_map(of_one).collect()
}

/// Whether a string or null is among the types and values that a schema lists, if it lists any.
pub(super) fn names(schema: &Value, value: &Value) -> Option<bool> {
    let by_type =
        schema.get("type").map(|it| one_or_many(it).iter().any(|it| it == kind_of(value)));
    let by_enum = schema.get("enum").map(|choices| one_or_many(choices).contains(value));
    let by_const = schema.get("const").map(|only| only == value);
    [by_type, by_enum, by_const].into_iter().flatten().reduce(|a, b| a && b)
}

/// Whether a tag such as `"kind": "circle"` shows that this branch of a union isn't meant.
pub(super) fn is_another_variant(schema: &Value, object: Node<'_>) -> bool {
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    properties.any(|(name, property)| {
        let tags = property.get("const").or(property.get("enum")).map_or(&[][..], one_or_many);
        let sent = || object.member(name)?.text();
        matches!(tags, [Value::String(tag)] if sent().is_some_and(|sent| sent != *tag))
    })
}

/// The shape without the branches that require a member which isn't there, if it has any.
pub(super) fn without_unmet_branches<'a>(shape: &Shape<'a>, object: Node<'_>) -> Option<Shape<'a>> {
    let count = Some(shape.subschemas().len()).filter(|count| *count > 1)?;
    let required = shape.each("required").flat_map(one_or_many);
    let mut missing: HashSet<_> = required.filter_map(Value::as_str).collect();
    object.children().for_each(|member| _ = missing.remove(&*member.name()));
    let possible = shape.without(|schema| {
        let mut required = one_or_many(&schema["required"]).iter().filter_map(Value::as_str);
        required.any(|it| missing.contains(it) && schema["properties"][it].get("default").is_none())
    });
    (possible.subschemas().len() < count).then_some(possible)
}

/// How many members or items a value has.
pub(super) fn width(value: &Value) -> usize {
    value.as_object().map(|it| it.len()).or(value.as_array().map(Vec::len)).unwrap_or_default()
}

pub(super) fn listed<'a>(shape: &Shape<'a>) -> impl Iterator<Item = &'a Value> {
    shape.each("enum").flat_map(one_or_many).chain(shape.each("const"))
}
