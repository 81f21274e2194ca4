//! A schema as the server wrote it, and the names that its properties are offered under.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use trunkline::wire::Raw;

use super::names;

/// The most JSON text in a schema, before or after its references are inlined.
pub(super) const MAX_SCHEMA_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct SourceSchema {
    pub(super) root: Value,
    /// The name that the model sees, for each property that it can't be shown under its own.
    renamed: HashMap<String, String>,
    originals: HashMap<String, String>,
}

impl SourceSchema {
    pub(super) fn new(written: &Raw) -> Result<Self, String> {
        if written.json().len() > MAX_SCHEMA_BYTES {
            return Err(format!("its schema is over {} KiB", MAX_SCHEMA_BYTES >> 10));
        }
        let root = written.decode().map_err(|error| format!("its schema is unusable: {error}"))?;
        let mut used = BTreeSet::new();
        collect_property_names(&root, &mut used);
        let renamed = names::of_properties(&used);
        let originals = renamed.iter().map(|(old, new)| (new.clone(), old.clone())).collect();
        Ok(Self { root, renamed, originals })
    }

    pub(super) fn offered_name<'a>(&'a self, property: &'a str) -> &'a str {
        self.renamed.get(property).map_or(property, String::as_str)
    }

    pub(super) fn original_name(&self, offered: &str) -> Option<&str> {
        self.originals.get(offered).map(String::as_str)
    }
}

/// The named subschemas under a keyword such as `properties`.
pub(super) fn members<'a>(
    schema: &'a Value,
    keyword: &str,
) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    schema[keyword].as_object().into_iter().flatten().map(|(name, it)| (name.as_str(), it))
}

pub(super) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    as_slice(&schema["required"]).iter().filter_map(Value::as_str)
}

/// The items of an array, none for `null`, or else the value alone.
pub(super) fn as_slice(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        value => std::slice::from_ref(value),
    }
}

/// A reference may lead anywhere, so every object is taken for a schema. A name too many is harmless.
fn collect_property_names<'a>(value: &'a Value, names: &mut BTreeSet<&'a str>) {
    names.extend(members(value, "properties").map(|(name, _)| name).chain(required(value)));
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    for inner in members.chain(value.as_array().into_iter().flatten()) {
        collect_property_names(inner, names);
    }
}
