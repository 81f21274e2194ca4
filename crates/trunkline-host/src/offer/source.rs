//! A schema as the server wrote it: where its references lead, and what its properties are called.

use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use trunkline::wire::Raw;

use super::names;

/// The most JSON text in a schema, before or after its references are inlined.
pub(super) const MOST_BYTES: usize = 256 << 10;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

#[derive(Debug)]
pub(super) struct Source {
    root: Value,
    /// The name that the model sees, for each property that it can't be shown under its own.
    renamed: HashMap<String, String>,
    originals: HashMap<String, String>,
}

/// A subschema, and the schema resource that `#` means inside it.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) schema: &'a Value,
    resource: &'a Value,
}

/// Follows references within one schema. Nothing is ever fetched.
pub(super) struct Resolver<'a> {
    pub(super) root: Place<'a>,
    /// By `$id`, or by `#` and an anchor.
    named: HashMap<String, Place<'a>>,
}

impl Source {
    pub(super) fn new(written: &Raw) -> Result<Self, String> {
        if written.json().len() > MOST_BYTES {
            return Err(format!("its schema is over {} KiB", MOST_BYTES >> 10));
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

    pub(super) fn resolver(&self) -> Resolver<'_> {
        let root = Place { schema: &self.root, resource: &self.root };
        let mut named = HashMap::new();
        visit(root, &mut |place| {
            for (keyword, prefix) in [("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")] {
                if let Some(name) = place.schema[keyword].as_str() {
                    named.entry(format!("{prefix}{}", name.trim_end_matches('#'))).or_insert(place);
                }
            }
        });
        Resolver { root, named }
    }
}

impl<'a> Resolver<'a> {
    /// What a subschema refers to. An error holds a reference that leads nowhere in this schema.
    pub(super) fn targets(
        &self,
        from: Place<'a>,
    ) -> impl Iterator<Item = Result<Place<'a>, &'a str>> {
        let references = REFERENCES.iter().filter_map(move |it| from.schema[it].as_str());
        references.map(move |reference| self.follow(from, reference).ok_or(reference))
    }

    fn follow(&self, from: Place<'a>, reference: &str) -> Option<Place<'a>> {
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = if id.is_empty() { from.resource } else { self.named.get(id)?.schema };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        match resource.pointer(&fragment) {
            Some(schema) => Some(Place { schema: resource, resource }.enter(schema)),
            None => self.named.get(&format!("#{fragment}")).copied(),
        }
    }
}

impl<'a> Place<'a> {
    pub(super) fn enter(self, schema: &'a Value) -> Self {
        let is_resource = schema["$id"].as_str().is_some_and(|id| !id.starts_with('#'));
        Self { schema, resource: if is_resource { schema } else { self.resource } }
    }

    /// The subschema under a keyword, or each of a list of them.
    pub(super) fn under(self, keyword: &str) -> impl Iterator<Item = Self> + use<'a> {
        listed(&self.schema[keyword]).iter().map(move |schema| self.enter(schema))
    }

    /// The named subschemas under a keyword such as `properties`.
    pub(super) fn members(self, keyword: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let members = self.schema[keyword].as_object().into_iter().flatten();
        members.map(move |(name, schema)| (name.as_str(), self.enter(schema)))
    }

    pub(super) fn required(self) -> impl Iterator<Item = &'a str> {
        listed(&self.schema["required"]).iter().filter_map(Value::as_str)
    }
}

/// The items of an array, none for `null`, or else the value alone.
pub(super) fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        value => std::slice::from_ref(value),
    }
}

/// A reference may lead anywhere, so every object is taken for a schema. A name too many is harmless.
fn collect_property_names<'a>(value: &'a Value, names: &mut BTreeSet<&'a str>) {
    let place = Place { schema: value, resource: value };
    names.extend(place.members("properties").map(|(name, _)| name).chain(place.required()));
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    for inner in members.chain(value.as_array().into_iter().flatten()) {
        collect_property_names(inner, names);
    }
}

/// Sees every object but data and maps of names.
fn visit<'a>(place: Place<'a>, see: &mut impl FnMut(Place<'a>)) {
    let Some(keywords) = place.schema.as_object() else { return };
    see(place);
    for keyword in keywords.keys() {
        match keyword.as_str() {
            "const" | "default" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" => {
                place.members(keyword).for_each(|(_, inner)| visit(inner, see));
            }
            _ => place.under(keyword).for_each(|inner| visit(inner, see)),
        }
    }
}
