//! The drafts, and what makes the value of a keyword without subschemas valid.

use std::collections::HashSet;

use serde_json::Value;

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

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
        TYPES.into_iter().find(|it| it.eq_ignore_ascii_case(name)).map(Value::from)
    };
    match value {
        Value::Array(listed) if !listed.is_empty() => {
            names(&listed.iter().map(known).collect::<Option<_>>()?)
        }
        name => known(name),
    }
}

/// The strings of a list such as `required`, each once.
pub(super) fn names(value: &Value) -> Option<Value> {
    let mut seen = HashSet::new();
    Some(value.as_array()?.iter().filter_map(Value::as_str).filter(|it| seen.insert(*it)).collect())
}
