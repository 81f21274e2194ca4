//! The keywords of a plain schema, and what each of the simple ones demands.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::value::{Canonical, JsonType, Number};
use super::{Required, Rule};
use crate::schema::walk::one_or_many;
use crate::wire::excerpt;

/// The keywords that set a rule, cheapest first. Faults are listed in this order too.
pub(super) const ORDER: [&str; 24] = [
    "type",
    "const",
    "enum",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "required",
    "uniqueItems",
    "properties",
    "patternProperties",
    "additionalProperties",
    "prefixItems",
    "items",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
];

pub(super) fn is_annotation(keyword: &str, value: &Value) -> bool {
    match keyword {
        "title" | "description" | "format" | "$comment" => value.is_string(),
        "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        "examples" => value.is_array(),
        "default" | "enumNames" => true,
        _ => keyword.starts_with("x-"),
    }
}

/// The rule of a keyword that has no subschema, if its value is valid. A rewritten schema may spell
/// a count as a float, and list any values, even twice.
pub(super) fn assertion(keyword: &str, value: &Value, is_rewritten: bool) -> Option<Rule> {
    let bound = |allowed, fault: &str| {
        let limit = Number::parse(&value.as_number()?.to_string())?;
        Some(Rule::Bound { limit, allowed, fault: format!("is {fault} of {value}") })
    };
    let size = |of, allowed, fault: &str, [one, many]: [&str; 2]| {
        let limit = if is_rewritten { count(value) } else { value.as_u64() }?;
        let unit = if limit == 1 { one } else { many };
        Some(Rule::Size { of, limit, allowed, fault: format!("{fault} than {limit} {unit}") })
    };
    let listed = |values: &[Value], fault: &str| {
        let choices = BTreeSet::from_iter(values.iter().filter_map(Canonical::scalar));
        if values.is_empty() || (choices.len() < values.len() && !is_rewritten) {
            return None;
        }
        let composites = values.iter().filter(|it| it.is_array() || it.is_object()).cloned();
        let fault = excerpt(&format!("{fault} {value}")).into_owned();
        Some(Rule::Listed { choices, composites: composites.collect(), fault })
    };
    let characters = ["character", "characters"];
    let (items, properties) = (["item", "items"], ["property", "properties"]);
    match keyword {
        "type" => {
            let names = one_or_many(value);
            let is_named = |kind: &JsonType| names.iter().any(|name| name == kind.name());
            let kinds: Vec<_> = JsonType::ALL.into_iter().filter(is_named).collect();
            (!kinds.is_empty() && kinds.len() == names.len()).then_some(Rule::Type(kinds))
        }
        "const" => listed(std::slice::from_ref(value), "must be"),
        "enum" => listed(value.as_array()?, "must be one of"),
        "minimum" => bound(Ordering::is_ge, "less than the minimum"),
        "maximum" => bound(Ordering::is_le, "greater than the maximum"),
        "exclusiveMinimum" => bound(Ordering::is_gt, "less than or equal to the minimum"),
        "exclusiveMaximum" => bound(Ordering::is_lt, "greater than or equal to the maximum"),
        "minLength" => size(JsonType::String, Ordering::is_ge, "is shorter", characters),
        "maxLength" => size(JsonType::String, Ordering::is_le, "is longer", characters),
        "minItems" => size(JsonType::Array, Ordering::is_ge, "has less", items),
        "maxItems" => size(JsonType::Array, Ordering::is_le, "has more", items),
        "minProperties" => size(JsonType::Object, Ordering::is_ge, "has less", properties),
        "maxProperties" => size(JsonType::Object, Ordering::is_le, "has more", properties),
        "required" => required(value).map(Rule::Required),
        "uniqueItems" if value == true => Some(Rule::Unique),
        _ => None,
    }
}

/// `None` if a name is no string, or is there twice.
pub(super) fn required(list: &Value) -> Option<Required> {
    let names = list.as_array()?.iter().map(|name| name.as_str().map(String::from));
    let in_order: Vec<_> = names.collect::<Option<_>>()?;
    let names = BTreeSet::from_iter(in_order.iter().cloned());
    (names.len() == in_order.len()).then_some(Required { in_order, names })
}

pub(super) fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_f64().map(|it| it as u64))
}
