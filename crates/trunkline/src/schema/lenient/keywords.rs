//! The drafts of JSON Schema, and which values are valid for each keyword without subschemas.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::schema::plain::JsonType;
use crate::schema::walk::{one_or_many, parts};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
}

impl Draft {
    /// By the draft's name alone, since its address is often misspelt.
    pub(super) fn named(uri: &str) -> Option<Self> {
        let names = [
            ("draft-04", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("2019-09", Self::Of2019),
            ("2020-12", Self::Of2020),
        ];
        names.into_iter().find(|(name, _)| uri.contains(name)).map(|(_, draft)| draft)
    }

    /// Whether the keyword is from a later draft, and so means nothing in this one.
    pub(super) fn predates(self, keyword: &str) -> bool {
        self < match keyword {
            "const" | "contains" | "propertyNames" => Self::Six,
            "if" | "then" | "else" => Self::Seven,
            "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => Self::Of2019,
            "prefixItems" => Self::Of2020,
            _ => Self::Four,
        }
    }
}

/// Whether an annotation's value is valid. `None` for any other keyword.
pub(super) fn annotation(keyword: &str, value: &Value) -> Option<bool> {
    Some(match keyword {
        "title" | "description" | "format" | "$comment" | "contentEncoding"
        | "contentMediaType" => value.is_string(),
        "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        "examples" => value.is_array(),
        "default" => true,
        _ => return None,
    })
}

/// Whether an assertion's value is valid. `None` for any other keyword.
pub(super) fn assertion(keyword: &str, value: &Value) -> Option<bool> {
    Some(match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|it| it > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => {
            value.as_f64().is_some_and(|it| it >= 0.0 && it.fract() == 0.0)
        }
        "uniqueItems" => value.is_boolean(),
        "enum" => value.as_array().is_some_and(|it| !it.is_empty()),
        "const" => true,
        // Draft 3.
        "extends" | "disallow" | "divisibleBy" => false,
        _ => return None,
    })
}

/// A `type` in lower case, with each name once. `None` if it names anything else.
pub(super) fn types(value: &Value) -> Option<Value> {
    let known = |name: &Value| {
        let name = name.as_str()?;
        JsonType::NAMES.into_iter().find(|it| it.eq_ignore_ascii_case(name)).map(Value::from)
    };
    match value {
        Value::Array(listed) if !listed.is_empty() => {
            names(&listed.iter().map(known).collect::<Option<_>>()?)
        }
        name => known(name),
    }
}

/// Whether `enum` or `const` lists no value of the schema's `type`, so that nothing would fit.
pub(super) fn contradicts_type(schema: &Value, keyword: &str) -> bool {
    let listed = match (keyword, schema.get(keyword)) {
        ("enum", Some(Value::Array(all))) if !all.is_empty() => all.as_slice(),
        ("const", Some(only)) => std::slice::from_ref(only),
        _ => return false,
    };
    let has_a_value = |name: &Value| {
        listed.iter().any(|it| name == kind_of(it) || (name == "integer" && it.is_number()))
    };
    types(&schema["type"]).is_some_and(|names| !one_or_many(&names).iter().any(has_a_value))
}

/// Whether [`contradicts_type`] holds anywhere in `value`.
pub(super) fn has_contradiction(value: &Value) -> bool {
    ["enum", "const"].iter().any(|keyword| contradicts_type(value, keyword))
        || parts(value).any(has_contradiction)
}

pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The strings of a list such as `required`, each once.
pub(super) fn names(value: &Value) -> Option<Value> {
    let mut seen = HashSet::new();
    Some(value.as_array()?.iter().filter_map(Value::as_str).filter(|it| seen.insert(*it)).collect())
}

/// Whether Ajv accepts these keywords. It is stricter than the meta-schema about a few.
pub(super) fn are_portable(written: &Map<String, Value>) -> bool {
    let kind = written.get("type");
    written.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("nullable", Value::Bool(true)) => kind.is_some(),
        ("nullable", Value::Bool(false)) => kind.is_some_and(|it| it.is_string() && it != "null"),
        ("$ref", Value::String(reference)) => is_portable_reference(reference),
        ("additionalItems", _) => value.is_object() || value.is_boolean(),
        ("nullable" | "id" | "$async", _) => false,
        _ => keyword == "format" || !keyword.starts_with("format"),
    })
}

/// Ajv throws at a stray `%`, and takes `#` and `/` for separators before it decodes a name.
fn is_portable_reference(reference: &str) -> bool {
    let is_escape = |after: &str| {
        let digits = after.get(..2).filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
        digits.is_some_and(|it| it != "23" && !it.eq_ignore_ascii_case("2f"))
    };
    reference.split('%').skip(1).all(is_escape)
        && reference.matches('#').count() <= 1
        && !reference.contains(char::is_control)
}
