//! Which fields of a listed definition are invalid under the specification.
//!
//! The official TypeScript and Python clients refuse a whole list for one such field.

use std::sync::LazyLock;

use regress::Regex;

use self::FieldType::{Count, Fields, Flag, Fraction, Items, Schemas, Text, Time, Word};
use super::List;
use crate::Limits;
use crate::schema::LenientSchema;
use crate::wire::{Object, Raw};

/// The Python client reads 200 levels of a message.
const MAX_NESTING: usize = 160;

enum FieldType {
    Text,
    Flag,
    Count,
    Fraction,
    Time,
    Word(&'static [&'static str]),
    Items(&'static FieldType),
    /// An object, and the field that it requires.
    Fields(&'static [Field], Option<&'static str>),
    /// Schemas by name.
    Schemas,
}

type Field = (&'static str, FieldType);

const COMMON: &[Field] = &[
    ("name", Text),
    ("title", Text),
    ("description", Text),
    ("icons", Items(&Fields(ICON, Some("src")))),
    ("_meta", Fields(&[], None)),
];
const ICON: &[Field] = &[
    ("src", Text),
    ("mimeType", Text),
    ("sizes", Items(&Text)),
    ("theme", Word(&["light", "dark"])),
];
const TOOL: &[Field] = &[
    ("inputSchema", Fields(SCHEMA, None)),
    ("outputSchema", Fields(&[], None)),
    ("annotations", Fields(HINTS, None)),
    ("execution", Fields(&[("taskSupport", Word(&["required", "optional", "forbidden"]))], None)),
];
const SCHEMA: &[Field] = &[
    ("$schema", Text),
    ("type", Word(&["object"])),
    ("properties", Schemas),
    ("required", Items(&Text)),
];
const HINTS: &[Field] = &[
    ("title", Text),
    ("readOnlyHint", Flag),
    ("destructiveHint", Flag),
    ("idempotentHint", Flag),
    ("openWorldHint", Flag),
];
const PROMPT: &[Field] = &[("arguments", Items(&Fields(ARGUMENT, Some("name"))))];
const ARGUMENT: &[Field] =
    &[("name", Text), ("title", Text), ("description", Text), ("required", Flag)];
const RESOURCE: &[Field] =
    &[("mimeType", Text), ("size", Count), ("annotations", Fields(ANNOTATIONS, None))];
const ANNOTATIONS: &[Field] = &[
    ("audience", Items(&Word(&["user", "assistant"]))),
    ("priority", Fraction),
    ("lastModified", Time),
];

impl List {
    /// Splits an item of this list into what strict clients accept, and the paths of the fields that
    /// they don't, such as `annotations.readOnlyHint`. Unknown fields are kept, and a missing field
    /// isn't reported. It needs the feature `full-schema`.
    pub fn without_invalid_fields(self, definition: &Object) -> (Object, Vec<String>) {
        let own = match self {
            List::Tools => TOOL,
            List::Prompts => PROMPT,
            List::Resources | List::Templates => RESOURCE,
        };
        let mut invalid = Vec::new();
        let readable = definition.iter().filter_map(|(key, value)| {
            let readable =
                (!value.nests_deeper_than(MAX_NESTING)).then(|| valid_unicode(value)).flatten();
            invalid.extend((readable.as_ref() != Some(value)).then(|| key.to_owned()));
            Some((key, readable?))
        });
        let mut definition = fields(&readable.collect(), &[COMMON, own], "", &mut invalid);
        if let Some(mut schema) = definition.object("outputSchema").filter(|_| self == List::Tools)
        {
            // Version 1 of the TypeScript client compiles each of them as it lists.
            let has_bad_id = schema.remove("$id").is_some_and(|id| id.text().is_none());
            if has_bad_id || !LenientSchema::new(&schema.into(), &Limits::default()).is_portable() {
                definition.remove("outputSchema");
                invalid.push("outputSchema".into());
            }
        }
        (definition, invalid)
    }
}

fn fields(object: &Object, known: &[&[Field]], path: &str, invalid: &mut Vec<String>) -> Object {
    let conformed = object.iter().filter_map(|(key, value)| {
        match known.iter().copied().flatten().find(|(name, _)| *name == key) {
            Some((_, form)) => Some((key, form.conform(value, &format!("{path}{key}"), invalid)?)),
            None => Some((key, value.clone())),
        }
    });
    conformed.collect()
}

impl FieldType {
    /// What can be kept of the value at `path`.
    fn conform(&self, value: &Raw, path: &str, invalid: &mut Vec<String>) -> Option<Raw> {
        let before = invalid.len();
        let number = || value.json().parse::<f64>().ok();
        let keep_if = |is_valid: bool| is_valid.then(|| value.clone());
        let kept = match self {
            Text => keep_if(value.json().starts_with('"')),
            Flag => keep_if(matches!(value.json(), "true" | "false")),
            Count => keep_if(number().is_some_and(|it| it.fract() == 0.0 && it.abs() < 2e18)),
            Fraction => keep_if(number().is_some_and(|it| (0.0..=1.0).contains(&it))),
            Time => keep_if(value.text().is_some_and(|it| is_timestamp(&it))),
            Word(words) => keep_if(value.text().is_some_and(|it| words.contains(&&*it))),
            Items(form) => value.items().map(|items| {
                items.iter().filter_map(|item| form.conform(item, path, invalid)).collect()
            }),
            Fields(known, required) => (value.object())
                .map(|object| fields(&object, &[known], &format!("{path}."), invalid))
                .filter(|object| required.is_none_or(|key| object.get(key).is_some()))
                .map(Raw::from),
            Schemas => value.object().map(|schemas| {
                let conformed = schemas.iter().map(|(name, schema)| {
                    let is_valid = schema.is_object() || matches!(schema.json(), "true" | "false");
                    invalid.extend((!is_valid).then(|| format!("{path}.{name}")));
                    (name, if is_valid { schema.clone() } else { Object::new().into() })
                });
                Object::from_iter(conformed).into()
            }),
        };
        invalid.extend(kept.is_none().then(|| path.to_owned()));
        if invalid.len() == before { Some(value.clone()) } else { kept }
    }
}

/// RFC 3339, with its offset.
fn is_timestamp(text: &str) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^[0-9T:-]{17}[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$").ok()
    });
    PATTERN.as_ref().is_some_and(|pattern| pattern.find(text).is_some())
        && humantime::parse_rfc3339(&format!("{}Z", &text[..19])).is_ok()
}

/// Replaces each lone surrogate, which text that was cut inside an emoji has.
fn valid_unicode(value: &Raw) -> Option<Raw> {
    let has_escapes = [r"\ud", r"\uD"].iter().any(|it| value.json().contains(it));
    if !has_escapes || value.decode::<serde_json::Value>().is_ok() {
        Some(value.clone())
    } else if let Some(text) = value.text() {
        Some(Raw::from(&*text))
    } else if let Some(items) = value.items() {
        Some(items.iter().filter_map(valid_unicode).collect())
    } else {
        let members = value.object()?;
        let members = members.iter().filter_map(|(key, it)| Some((key, valid_unicode(it)?)));
        Some(Object::from_iter(members).into())
    }
}
