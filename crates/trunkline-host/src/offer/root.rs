//! Makes the root a plain object. It gets the properties of all its branches, and its description
//! says which go together.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::merge::{Node, describe, either, merge, take_list};
use super::source::as_slice;

/// `None` if no object fits.
pub(super) fn flatten(mut node: Node) -> Option<Node> {
    if node.get("type").is_some_and(|kinds| !as_slice(kinds).contains(&json!("object"))) {
        return None;
    }
    node.insert("type".into(), "object".into());
    let branches = take_list(&mut node, "anyOf");
    let (choices, others): (Vec<_>, Vec<_>) =
        take_list(&mut node, "allOf").into_iter().partition(|it| it.get("anyOf").is_some());
    if !others.is_empty() {
        node.insert("allOf".into(), others.into());
    }
    if !branches.is_empty() {
        merge(&mut node, union(branches)?);
    }
    for choice in choices {
        merge(&mut node, flatten(object(choice)?)?);
    }
    declare_conditional_properties(&mut node);
    Some(node)
}

fn union(branches: Vec<Value>) -> Option<Node> {
    let mut forms: Vec<_> = branches.into_iter().filter_map(object).filter_map(flatten).collect();
    if forms.len() < 2 {
        return forms.pop();
    }
    let mut always = required(&forms[0]);
    for form in &forms {
        let here: HashSet<_> = required(form).into_iter().collect();
        always.retain(|name| here.contains(name));
    }
    let mut node = Node::new();
    node.insert("properties".into(), properties_of_any(forms.iter()).into());
    node.insert("required".into(), always.into());
    let outlines = Vec::from_iter(forms.iter().map(outline)).join("\n");
    describe(&mut node, &format!("The arguments take one of these forms:\n{outlines}"));
    Some(node)
}

/// Without them, the model would have no place for what `then` or `else` asks of it.
fn declare_conditional_properties(node: &mut Node) {
    let dependent = ["dependentSchemas", "dependencies"].into_iter();
    let dependent = dependent.filter_map(|it| node.get(it)?.as_object()).flat_map(Map::values);
    let conditional = ["then", "else"].into_iter().filter_map(|it| node.get(it)).chain(dependent);
    let found = properties_of_any(conditional.filter_map(Value::as_object));
    if let Value::Object(properties) = node.entry("properties").or_insert(json!({})) {
        for (name, property) in found {
            properties.entry(name).or_insert(property);
        }
    }
}

fn properties_of_any<'a>(forms: impl Iterator<Item = &'a Node>) -> Node {
    let mut found = Node::new();
    for (name, property) in forms.flat_map(properties) {
        if let Value::Array(choices) = found.entry(name).or_insert(json!([])) {
            choices.push(property.clone());
        }
    }
    found.into_iter().map(|(name, choices)| (name, either(as_slice(&choices).to_vec()))).collect()
}

/// Such as `- kind = "circle", radius, colour (optional)`.
fn outline(form: &Node) -> String {
    let required = required(form);
    let mut undeclared: HashSet<_> = required.iter().collect();
    let mut names = Vec::new();
    for (name, property) in properties(form) {
        let value = match as_slice(&property["enum"]) {
            [only] => format!(" = {only}"),
            _ => String::new(),
        };
        let optional = if undeclared.remove(&name.as_str()) { "" } else { " (optional)" };
        names.push(format!("{name}{value}{optional}"));
    }
    names.extend(required.iter().filter(|it| undeclared.contains(it)).map(|it| it.to_string()));
    let names = if names.is_empty() { "nothing more".into() } else { names.join(", ") };
    match form.get("description").and_then(Value::as_str) {
        Some(description) => format!("- {names}: {}", description.replace('\n', "\n  ")),
        None => format!("- {names}"),
    }
}

fn properties(node: &Node) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn required(node: &Node) -> Vec<&str> {
    node.get("required").into_iter().flat_map(as_slice).filter_map(Value::as_str).collect()
}

fn object(value: Value) -> Option<Node> {
    match value {
        Value::Object(node) => Some(node),
        _ => None,
    }
}
