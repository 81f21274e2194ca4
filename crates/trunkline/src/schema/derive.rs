//! Schemas from Rust types, in the plain form that every client and model provider accepts.

use std::any::type_name;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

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
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    // Older clients take structured results only where the root says that they are objects.
    let variants = schema.get("oneOf").or(schema.get("anyOf")).and_then(Value::as_array);
    if variants.is_some_and(|variants| variants.iter().all(|it| it["type"] == "object")) {
        schema["type"] = "object".into();
    }
    schema
}

/// The schema of a form that fills a `T`. A form has no null: an optional field is just not required.
pub(crate) fn form<T: JsonSchema>() -> Result<Value, String> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    let unfit = |reason: &str| format!("{} can't be a form: {reason}", type_name::<T>());
    if schema["type"] != "object" || schema["additionalProperties"].is_object() {
        return Err(unfit("use a struct with named fields"));
    }
    let mut fields = schema["properties"].as_object_mut().map(std::mem::take).unwrap_or_default();
    for (name, field) in &mut fields {
        simplify_field(field);
        let is_plain =
            ["string", "number", "integer", "boolean"].iter().any(|it| field["type"] == *it);
        if !is_plain && field["items"].get("enum").is_none() {
            return Err(unfit(&format!(
                "make `{name}` a string, a number, a boolean, a plain enum or a list of one"
            )));
        }
    }
    let mut form = json!({ "type": "object", "properties": fields });
    if let Some(required) = schema.get_mut("required") {
        form["required"] = required.take();
    }
    Ok(form)
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut no_booleans = ReplaceBoolSchemas::default();
    no_booleans.skip_additional_properties = true;
    let generator = settings
        .with_transform(no_booleans)
        .with_transform(RecursiveTransform(replace_rust_format))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Formats such as `uint32` are not JSON Schema's, and strict validators refuse them.
fn replace_rust_format(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    let range = match format {
        "int32" => Some((i64::from(i32::MIN), i64::from(i32::MAX))),
        "uint32" => Some((0, i64::from(u32::MAX))),
        "float" | "double" | "decimal" | "ip" | "partial-date-time" | "partial-time" => None,
        _ if matches!(format.trim_end_matches(char::is_numeric), "int" | "uint") => None,
        _ => return,
    };
    schema.remove("format");
    if let Some((schema, (minimum, maximum))) = schema.as_object_mut().zip(range) {
        schema.entry("minimum").or_insert(minimum.into());
        schema.entry("maximum").or_insert(maximum.into());
    }
}

fn simplify_field(field: &mut Value) {
    let mut choices = Vec::new();
    let is_choice = collect_choices(field, &mut choices);
    let Some(field) = field.as_object_mut() else { return };
    if is_choice && !choices.is_empty() {
        field.retain(|key, _| matches!(key.as_str(), "title" | "description" | "default"));
        field.insert("type".into(), "string".into());
        field.insert("enum".into(), choices.into());
    }
    if let Some(Value::Array(types)) = field.get("type")
        && let Some(kind) = types.iter().find(|kind| *kind != "null")
    {
        field.insert("type".into(), kind.clone());
    }
    field.retain(|key, value| match key.as_str() {
        "format" => matches!(value.as_str(), Some("email" | "uri" | "date" | "date-time")),
        _ => !value.is_null(),
    });
    if let Some(items) = field.get_mut("items") {
        simplify_field(items);
    }
}

/// False if the schema also allows something other than a fixed string or null.
fn collect_choices(schema: &Value, choices: &mut Vec<Value>) -> bool {
    let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
    let fixed = || list("enum").chain(schema.get("const"));
    choices.extend(fixed().filter(|it| it.is_string()).cloned());
    let mut branches = list("oneOf").chain(list("anyOf")).peekable();
    match branches.peek() {
        Some(_) => branches.all(|branch| collect_choices(branch, choices)),
        None => fixed().next().is_some() || schema["type"] == "null",
    }
}
