//! Merges several JSON schemas into one.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::source::as_slice;

/// A schema that is an object.
pub(super) type Node = Map<String, Value>;

/// Adds the constraints of `other`. Those that one schema can't hold twice are kept under `allOf`.
pub(super) fn merge(node: &mut Node, other: Node) {
    for (keyword, theirs) in other {
        let Some(ours) = node.get_mut(&keyword) else {
            node.insert(keyword, theirs);
            continue;
        };
        match (keyword.as_str(), ours, theirs) {
            (_, ours, theirs) if *ours == theirs => {}
            ("title" | "default" | "examples", ..) => {}
            ("description", Value::String(ours), Value::String(theirs)) => append(ours, &theirs),
            ("properties", Value::Object(ours), Value::Object(theirs)) => {
                for (name, theirs) in theirs {
                    merge_values(ours.entry(name).or_insert(json!({})), theirs);
                }
            }
            ("items" | "additionalProperties", ours, theirs) => merge_values(ours, theirs),
            ("required" | "allOf", Value::Array(ours), Value::Array(theirs)) => ours.extend(theirs),
            (keyword, ours, theirs) => match narrowed(keyword, ours, &theirs) {
                Some(both) => *ours = both,
                None => {
                    let apart = json!([{ keyword: theirs }]);
                    merge(node, Node::from_iter([("allOf".into(), apart)]));
                }
            },
        }
    }
}

fn merge_values(ours: &mut Value, theirs: Value) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => merge(ours, theirs),
        (ours, _) => *ours = false.into(),
    }
}

/// The value of a keyword that enforces both of these constraints.
fn narrowed(keyword: &str, ours: &Value, theirs: &Value) -> Option<Value> {
    if matches!(keyword, "type" | "enum") {
        let allowed: HashSet<_> = as_slice(theirs).iter().collect();
        let both: Vec<_> = as_slice(ours).iter().filter(|it| allowed.contains(it)).collect();
        return match both.as_slice() {
            [] if keyword == "type" => None,
            [only] if keyword == "type" => Some((*only).clone()),
            _ => Some(both.into_iter().cloned().collect()),
        };
    }
    let is_ours_lower = ours.as_f64()? < theirs.as_f64()?;
    let (lower, higher) = if is_ours_lower { (ours, theirs) } else { (theirs, ours) };
    match keyword.trim_start_matches("exclusive").get(..3)? {
        "min" | "Min" => Some(higher.clone()),
        "max" | "Max" => Some(lower.clone()),
        _ => None,
    }
}

/// A schema that accepts whatever one of `choices` accepts.
pub(super) fn either(mut choices: Vec<Value>) -> Value {
    keep_distinct(&mut choices);
    match choices.len() {
        0 | 1 => choices.pop().unwrap_or(json!({})),
        _ => json!({ "anyOf": choices }),
    }
}

pub(super) fn keep_distinct(values: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.to_string()));
}

/// Adds to a schema's description.
pub(super) fn describe(node: &mut Node, text: &str) {
    if let Value::String(description) = node.entry("description").or_insert("".into()) {
        append(description, text);
    }
}

/// Adds a line, unless the text already ends so.
pub(super) fn append(text: &mut String, more: &str) {
    if !text.ends_with(more) {
        text.push_str(if text.is_empty() { "" } else { "\n" });
        text.push_str(more);
    }
}

/// Takes out the items of a keyword's array.
pub(super) fn take_list(node: &mut Node, keyword: &str) -> Vec<Value> {
    match node.shift_remove(keyword) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}
