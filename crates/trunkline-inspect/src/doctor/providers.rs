//! Valid definitions that a model provider's API refuses. `docs/doctor.md` has each rule's source.

use serde_json::Value;
use trunkline::wire::Object;

use super::report::{Findings, Layer};

const MAX_OPENAI_NAME: usize = 64;
const MAX_PROPERTY_NAME: usize = 64;

pub(super) fn check(tools: &[Object], findings: &mut Findings) {
    let (mut names, mut schemas) = (Vec::new(), Vec::new());
    for tool in tools {
        let name = tool.text("name").unwrap_or_default();
        names.extend(name_fault(&name).map(|fault| format!("{name:?}: {fault}")));
        let schema = tool.get("inputSchema").and_then(|it| it.decode().ok()).unwrap_or_default();
        schemas.extend(schema_faults(&schema).iter().map(|fault| format!("{name}: {fault}")));
    }
    let check = Layer::Schemas.warn("provider-name", "A model provider would refuse these names");
    let advice = "Use letters, digits, _ and -, starting with a letter. Keep well under 64 \
        characters, since clients put the server's name in front.";
    findings.add_cases(check.advice(advice), names);
    let check = Layer::Schemas.warn("provider", "A model provider would refuse these schemas");
    let advice = "Make the root a plain object with plainly named properties, and give each array \
        `items`. Unless the client adapts the schema, one such tool fails every model request.";
    findings.add_cases(check.advice(advice), schemas);
}

fn name_fault(name: &str) -> Option<&'static str> {
    if !is_made_of(name, "_-") {
        Some("Anthropic and OpenAI take only letters, digits, _ and -")
    } else if name.len() > MAX_OPENAI_NAME {
        Some("OpenAI takes at most 64 characters")
    } else if !name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') {
        Some("Gemini wants a letter or _ first")
    } else {
        None
    }
}

fn schema_faults(schema: &Value) -> Vec<String> {
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter(|it| schema.get(it).is_some());
    let mut faults: Vec<_> =
        branches.map(|it| format!("Anthropic refuses {it} at the root")).collect();
    let properties = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key);
    let refused = properties
        .filter(|key| !(1..=MAX_PROPERTY_NAME).contains(&key.len()) || !is_made_of(key, "_-."));
    faults.extend(refused.map(|key| format!("Anthropic refuses the property name {key:?}")));
    faults.extend(
        array_without_items(schema)
            .map(|at| format!("OpenAI refuses an array without `items`, at {at}")),
    );
    faults
}

/// The path of the first one. Compiling the schema has already bounded its depth.
fn array_without_items(schema: &Value) -> Option<String> {
    let kind = &schema["type"];
    let is_array =
        kind == "array" || kind.as_array().is_some_and(|it| it.iter().any(|it| it == "array"));
    if is_array && schema.get("items").is_none() {
        return Some(String::new());
    }
    schema.as_object()?.iter().find_map(|(keyword, value)| {
        let rest = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(members)) => members
                .iter()
                .find_map(|(key, it)| Some(format!("/{key}{}", array_without_items(it)?))),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(items)) => items
                .iter()
                .enumerate()
                .find_map(|(at, it)| Some(format!("/{at}{}", array_without_items(it)?))),
            ("items" | "additionalProperties", _) => array_without_items(value),
            _ => None,
        };
        Some(format!("/{keyword}{}", rest?))
    })
}

fn is_made_of(name: &str, others: &str) -> bool {
    name.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
}
