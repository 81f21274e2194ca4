//! The members of an object's schema, for showing them as a form or as help, and for reading the
//! text that a person gives for them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::walk::{Reach, Shape};
use crate::wire::Raw;

/// One member of the object that a schema describes, with its references followed.
#[derive(Debug, Clone)]
pub struct Field<'a> {
    name: &'a str,
    is_required: bool,
    shape: Shape<'a>,
}

/// A value that a [`Field`] may have.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Choice<'a> {
    /// The value.
    pub value: &'a Value,
    /// What to call it, if not by its value.
    pub title: Option<&'a str>,
}

impl<'a> Field<'a> {
    /// The members that `schema` names, in its order.
    pub fn all(schema: &'a Value) -> Vec<Self> {
        let object = Shape::of(schema);
        // A member that only some branches require is optional.
        let binding = Shape::with_reach(schema, Reach::Certain);
        let required = binding.each("required").flat_map(items);
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let mut written = HashMap::<_, Vec<_>>::new();
        object.properties().for_each(|(name, own)| written.entry(name).or_default().push(own));
        let field = |name| Self {
            name,
            is_required: required.contains(name),
            shape: object.gather(written.remove(name).unwrap_or_default()),
        };
        object.declared().map(field).collect()
    }

    /// Its key.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Whether the object must have it.
    pub fn is_required(&self) -> bool {
        self.is_required
    }

    /// Its schema as it was written.
    pub fn schema(&self) -> &'a Value {
        self.shape.written().first().copied().unwrap_or(&Value::Null)
    }

    /// Every subschema that may apply to it.
    pub fn shape(&self) -> &Shape<'a> {
        &self.shape
    }

    /// A keyword such as `title` or `default`, unless it is null.
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.shape.each(name).find(|value| !value.is_null())
    }

    /// A keyword whose value is text.
    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.keyword(keyword)?.as_str()
    }

    /// The first type that it may have, other than `null`.
    pub fn kind(&self) -> Option<&'a str> {
        self.shape.types().find(|kind| *kind != "null")
    }

    /// What each item is, if it is an array.
    pub fn item(&self) -> Option<Self> {
        self.keyword("items")?;
        Some(Self { shape: self.shape.item(self.shape.positions()), ..*self })
    }

    /// The values that it lists, or that its items do if it is an array. If a branch allows
    /// others too, there are none.
    pub fn choices(&self) -> Vec<Choice<'a>> {
        let item = self.item();
        let schemas = item.as_ref().unwrap_or(self).shape.subschemas();
        let is_open = |branch: &&Value| {
            let narrowing = ["enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
            branch.get("type").is_some_and(|kind| kind != "null")
                && narrowing.iter().all(|keyword| branch.get(keyword).is_none())
        };
        if schemas.iter().any(is_open) {
            return Vec::new();
        }
        let of_one = |schema: &'a Value| {
            let listed = items(&schema["enum"]).enumerate().map(move |(index, value)| Choice {
                value,
                title: schema["enumNames"][index].as_str(),
            });
            let title = schema["title"].as_str();
            listed.chain(schema.get("const").map(|value| Choice { value, title }))
        };
        let mut seen = HashSet::new();
        let choices = schemas.iter().copied().flat_map(of_one);
        choices.filter(|choice| !choice.value.is_null() && seen.insert(choice.value)).collect()
    }
}

/// Reads `text` as the value of `property` in an object that should fit `schema`.
///
/// Where the schema allows a string, it is that string, so `007` stays text. Elsewhere it is read as
/// JSON if it can be, and otherwise stays a string for validation to refuse.
pub fn typed_argument(schema: &Value, property: &str, text: &str) -> Raw {
    let shape = Shape::of(schema).member(property);
    let choices = shape.each("enum").flat_map(items);
    let allows_string = shape.types().any(|kind| kind == "string")
        || choices.chain(shape.each("const")).any(|choice| choice == text);
    if allows_string { text.into() } else { Raw::parse(text).unwrap_or_else(|_| text.into()) }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
