//! Which keywords hold subschemas, and what each applies them to.

use serde_json::Value;

use super::Resolver;

/// How a keyword, in any draft, holds its subschemas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subschemas {
    /// Its value is one, as for `not`. Before draft 2020-12, that of `items` may be a list.
    One,
    /// Its value is a list of them, as for `anyOf`.
    List,
    /// Its value is an object of them, as for `properties`.
    ByName,
}

impl Subschemas {
    /// `None` for a keyword that holds none.
    pub fn under(keyword: &str) -> Option<Self> {
        Some(match keyword {
            "items" | "additionalItems" | "unevaluatedItems" | "contains" => Self::One,
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => Self::One,
            "not" | "if" | "then" | "else" | "contentSchema" => Self::One,
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => Self::List,
            "properties" | "patternProperties" | "$defs" | "definitions" => Self::ByName,
            "dependentSchemas" | "dependencies" => Self::ByName,
            _ => return None,
        })
    }
}

/// Which of the subschemas that apply to one value are gathered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::schema) enum Reach {
    /// Those that it must fit.
    Certain,
    /// And those that it may have to fit.
    #[default]
    Possible,
    /// And those that it is only tested against.
    Conditions,
}

impl<'a> Resolver<'a> {
    /// Adds what `schema` applies to the value itself. False if a reference leads nowhere.
    pub(super) fn in_place(
        &self,
        schema: &'a Value,
        reach: Reach,
        found: &mut Vec<&'a Value>,
    ) -> bool {
        let mut is_complete = true;
        for reference in self.references(schema) {
            is_complete &= !reference.targets.is_empty();
            found.extend(reference.targets);
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "allOf" => found.extend(one_or_many(value)),
                _ if reach == Reach::Certain => {}
                "anyOf" | "oneOf" | "then" | "else" => found.extend(one_or_many(value)),
                "dependentSchemas" | "dependencies" => {
                    let dependents = value.as_object().into_iter().flat_map(|it| it.values());
                    found.extend(dependents.filter(|it| it.is_object()));
                }
                "if" | "not" if reach == Reach::Conditions => found.push(value),
                _ => {}
            }
        }
        is_complete
    }

    /// Adds what `schema` itself may apply to a member.
    pub(super) fn of_member(&self, schema: &'a Value, name: &str, found: &mut Vec<&'a Value>) {
        let named = schema.get("properties").and_then(|it| it.get(name));
        found.extend(named);
        let mut is_covered = named.is_some();
        let patterns = schema.get("patternProperties").and_then(Value::as_object);
        for (pattern, schema) in patterns.into_iter().flatten() {
            let matches = self.matches(pattern, name);
            is_covered |= matches == Some(true);
            found.extend((matches != Some(false)).then_some(schema));
        }
        if !is_covered {
            let others = schema.get("additionalProperties");
            found.extend(others.or_else(|| schema.get("unevaluatedProperties")));
        }
    }
}

/// Adds what `schema` itself may apply to an item, in any draft.
pub(super) fn of_item<'a>(
    schema: &'a Value,
    index: usize,
    reach: Reach,
    found: &mut Vec<&'a Value>,
) {
    let own = match schema.get("items") {
        Some(Value::Array(tuple)) => tuple.get(index).or_else(|| schema.get("additionalItems")),
        rest => schema["prefixItems"].get(index).or(rest),
    };
    found.extend(own.or_else(|| schema.get("unevaluatedItems")));
    if reach == Reach::Conditions {
        found.extend(schema.get("contains"));
    }
}

pub(in crate::schema) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
