//! Keeps the keywords that a provider reads, and moves the others into the description.
//! `docs/host-tools.md` has each rule's source.

use serde_json::{Value, json};

use super::merge::{Node, describe, either, keep_distinct, take_list};
use super::source::as_slice;
use crate::Provider;

/// A longer rule costs more tokens in every request than a rare refusal does.
const MAX_RULE_LENGTH: usize = 400;

/// llama.cpp makes a grammar of the schemas, and fails the request at about 2000 repetitions.
const MAX_REPETITIONS: u64 = 1000;

/// The parameters, and the text to append to the tool's description.
pub(super) fn of_root(mut root: Node, provider: Provider) -> (Value, String) {
    root.shift_remove("title");
    let at_root = ["type", "description", "properties", "required", "additionalProperties"];
    let mut root = adapt(root, provider, &|keyword| at_root.contains(&keyword));
    let remarks = root.shift_remove("description").unwrap_or_default();
    (root.into(), remarks.as_str().unwrap_or_default().into())
}

fn adapt(mut node: Node, provider: Provider, may_stay: &dyn Fn(&str) -> bool) -> Node {
    normalize_items(&mut node);
    normalize_properties(&mut node);
    let (mut kept, mut rules) = (Node::new(), Vec::new());
    for (keyword, mut value) in node {
        if !may_stay(&keyword) || !is_read(provider, &keyword, &value) {
            rules.extend(rule(&keyword, &value));
            continue;
        }
        let subschemas = match (keyword.as_str(), &mut value) {
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            ("anyOf", Value::Array(branches)) => branches.iter_mut().collect(),
            ("items" | "additionalProperties", subschema) => vec![subschema],
            _ => Vec::new(),
        };
        for subschema in subschemas.into_iter().filter_map(Value::as_object_mut) {
            *subschema = adapt(std::mem::take(subschema), provider, &|_| true);
        }
        kept.insert(keyword, value);
    }
    if !rules.is_empty() {
        describe(&mut kept, &format!("({})", rules.join("; ")));
    }
    kept
}

fn is_read(provider: Provider, keyword: &str, value: &Value) -> bool {
    match keyword {
        "type" | "description" | "properties" | "required" | "items" | "anyOf" => true,
        "enum" if as_slice(value).is_empty() => false,
        "enum" if provider == Provider::Gemini => {
            as_slice(value).iter().all(|choice| choice.is_string() || choice.is_number())
        }
        "enum" => true,
        "minLength" | "maxLength" | "minItems" | "maxItems" if provider == Provider::OpenAi => {
            value.as_u64().is_some_and(|count| count <= MAX_REPETITIONS)
        }
        "title" | "additionalProperties" | "minimum" | "maximum" | "minItems" | "maxItems" => {
            provider != Provider::Ollama
        }
        "default" | "format" | "minLength" | "maxLength" | "exclusiveMinimum"
        | "exclusiveMaximum" | "multipleOf" | "uniqueItems" | "minProperties" | "maxProperties" => {
            matches!(provider, Provider::OpenAi | Provider::Anthropic)
        }
        _ => false,
    }
}

fn rule(keyword: &str, value: &Value) -> Option<String> {
    match (keyword, value) {
        ("title", _) | ("additionalProperties", Value::Bool(false)) => None,
        _ => Some(match value.to_string() {
            json if json.len() > MAX_RULE_LENGTH => format!("{keyword}: too long to show"),
            json => format!("{keyword}: {json}"),
        }),
    }
}

/// Gives an array one schema for all its items. A tuple's order is left for the description.
fn normalize_items(node: &mut Node) {
    let is_array = node.get("type").is_some_and(|kinds| as_slice(kinds).contains(&json!("array")));
    if !is_array && !node.contains_key("items") && !node.contains_key("prefixItems") {
        return;
    }
    let mut choices = node.get("prefixItems").map(as_slice).unwrap_or_default().to_vec();
    let length = choices.len();
    match node.get_mut("items").map(Value::take) {
        Some(Value::Bool(false)) => {
            node.entry("maxItems").or_insert(length.into());
        }
        Some(rest) => choices.push(rest),
        None if node.get("maxItems").is_some_and(|max| *max == length) => {}
        None => choices.clear(),
    }
    choices.retain(Value::is_object);
    node.insert("items".into(), either(choices));
}

/// Declares each required property, and names it once.
fn normalize_properties(node: &mut Node) {
    // Without the patterns beside it, it would forbid what they allow.
    if node.contains_key("patternProperties") {
        node.shift_remove("additionalProperties");
    }
    let mut required = take_list(node, "required");
    if required.is_empty() {
        return;
    }
    keep_distinct(&mut required);
    if let Value::Object(properties) = node.entry("properties").or_insert(json!({})) {
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert(json!({}));
        }
    }
    node.insert("required".into(), required.into());
}
