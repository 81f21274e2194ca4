//! Reading a JSON Schema well enough to describe it to a person.

use serde_json::Value;
use trunkline::Limits;
use trunkline::schema::Schema;
use trunkline::wire::Raw;

/// One member of the object that a schema describes.
pub(crate) struct Property<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_required: bool,
    pub(crate) schema: &'a Value,
}

/// A schema that is missing or unreadable says nothing, as `null` does.
pub(crate) fn decode(schema: Option<&Raw>) -> Value {
    schema.and_then(|schema| schema.decode().ok()).unwrap_or_default()
}

/// A value whose schema is missing or unusable is left for its server to judge.
pub(crate) fn check(schema: Option<&Raw>, value: &Raw) -> trunkline::Result<()> {
    let schema = schema.and_then(|schema| Schema::compile(schema, &Limits::default()).ok());
    schema.map_or(Ok(()), |schema| schema.check(value).map(drop))
}

pub(crate) fn properties(object: &Value) -> impl Iterator<Item = Property<'_>> {
    object["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let is_required = items(&object["required"]).any(|required| required == name);
        Property { name, is_required, schema }
    })
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Property<'a> {
    /// The first type that it may have, other than `null`.
    pub(crate) fn kind(&self) -> &'a str {
        let branches = items(&self.schema["anyOf"]).chain(items(&self.schema["oneOf"]));
        let declared = [self.schema].into_iter().chain(branches).map(|schema| &schema["type"]);
        let mut kinds = declared.flat_map(|it| items(it).chain([it])).filter_map(Value::as_str);
        kinds.find(|kind| *kind != "null").unwrap_or("value")
    }
}
