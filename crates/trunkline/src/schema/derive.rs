//! Schemas from Rust types, in the plain form that every client and model provider accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// The schema of what deserialises as a `T`.
pub(crate) fn input<T: JsonSchema>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // Arguments are always an object, and some providers insist on `properties`.
    if let Some(root) = schema.as_object_mut() {
        root.entry("type").or_insert("object".into());
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

/// The schema of what a `T` serialises to.
pub(crate) fn output<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// The schema of a form that fills a `T`. A form has no null: an optional field is just not required.
pub(crate) fn form<T: JsonSchema>() -> Value {
    let mut schema = input::<T>();
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    fields.into_iter().flat_map(Map::values_mut).for_each(simplify_field);
    schema
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut no_booleans = ReplaceBoolSchemas::default();
    no_booleans.skip_additional_properties = true;
    let generator = settings
        .with_transform(no_booleans)
        .with_transform(RecursiveTransform(replace_numeric_format))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Formats such as `uint32` are not JSON Schema's, and strict validators refuse them.
fn replace_numeric_format(schema: &mut Schema) {
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i64::from(i32::MIN), Some(i64::from(i32::MAX))),
        Some("uint32") => (0, Some(i64::from(u32::MAX))),
        Some("float" | "double") => (0, None),
        Some(format) if format.starts_with("int") || format.starts_with("uint") => (0, None),
        _ => return,
    };
    schema.remove("format");
    if let Some((schema, maximum)) = schema.as_object_mut().zip(maximum) {
        schema.entry("minimum").or_insert(minimum.into());
        schema.entry("maximum").or_insert(maximum.into());
    }
}

fn simplify_field(field: &mut Value) {
    let mut choices = Vec::new();
    collect_choices(field, &mut choices);
    let Some(field) = field.as_object_mut() else { return };
    if !choices.is_empty() {
        field.retain(|key, _| matches!(key.as_str(), "title" | "description" | "default"));
        field.insert("type".into(), "string".into());
        field.insert("enum".into(), choices.into());
    }
    if let Some(Value::Array(types)) = field.get("type")
        && let Some(kind) = types.iter().find(|kind| *kind != "null")
    {
        field.insert("type".into(), kind.clone());
    }
    field.retain(|_, value| !value.is_null());
    if let Some(items) = field.get_mut("items") {
        simplify_field(items);
    }
}

fn collect_choices(schema: &Value, choices: &mut Vec<Value>) {
    let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
    choices.extend(list("enum").chain(schema.get("const")).filter(|it| it.is_string()).cloned());
    list("oneOf").chain(list("anyOf")).for_each(|branch| collect_choices(branch, choices));
}
