//! Tools as each provider accepts them, and arguments converted back to the server's schema.

mod any_schema;
mod arguments;
mod names;
mod schemas;

use serde_json::{Value, json};
use trunkline::Tool;
use trunkline::wire::Raw;
use trunkline_host::{Offer, Provider};

fn tool(name: &str, schema: Value) -> Tool {
    let definition = json!({ "name": name, "description": "Does it.", "inputSchema": schema });
    Raw::from(definition).object().unwrap().into()
}

/// An offer of one tool, named `it`.
fn offer(schema: Value, provider: Provider) -> Offer {
    let offer = Offer::new(&[tool("it", schema)], provider);
    assert_eq!(offer.left_out(), []);
    assert_safe_everywhere(&offer);
    offer
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn assert_safe_everywhere(offer: &Offer) {
    assert!(offer.specs().is_sorted_by(|a, b| a.name < b.name));
    for spec in offer.specs() {
        assert_name(&spec.name, "_-");
        assert!(!spec.description.trim().is_empty());
        let root = &spec.parameters;
        assert!(root["type"] == "object" && root["properties"].is_object(), "{root}");
        for keyword in ["anyOf", "enum", "items"] {
            assert!(root.get(keyword).is_none(), "{root}");
        }
        assert_plain(root);
    }
}

fn assert_name(name: &str, allowed: &str) {
    assert!(name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_'), "{name:?}");
    assert!(name.chars().all(|it| it.is_ascii_alphanumeric() || allowed.contains(it)), "{name:?}");
    assert!(name.len() <= 63, "{name:?}");
}

fn assert_plain(schema: &Value) {
    let kinds = schema["type"].as_array().cloned().unwrap_or(vec![schema["type"].clone()]);
    assert!(!kinds.contains(&json!("array")) || schema["items"].is_object(), "{schema}");
    for (keyword, value) in schema.as_object().expect("a subschema is an object") {
        match keyword.as_str() {
            "properties" => value.as_object().unwrap().iter().for_each(|(name, property)| {
                assert_name(name, "_");
                assert_plain(property);
            }),
            "required" => value.as_array().unwrap().iter().for_each(|name| {
                assert!(schema["properties"].get(name.as_str().unwrap()).is_some(), "{schema}");
            }),
            "anyOf" => value.as_array().unwrap().iter().for_each(assert_plain),
            "additionalProperties" if *value == false => {}
            "items" | "additionalProperties" => assert_plain(value),
            "oneOf" | "allOf" | "not" | "if" | "const" | "definitions" | "prefixItems" => {
                panic!("{keyword} in {schema}")
            }
            other => assert!(!other.starts_with('$'), "{schema}"),
        }
    }
}
