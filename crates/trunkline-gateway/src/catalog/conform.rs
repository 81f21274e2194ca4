//! Definitions in the form that strict clients demand.
//!
//! The official TypeScript and Python clients refuse a whole list for one wrong field, and with it
//! every server's items. So what is wrong is left out, or replaced where it is required. Unknown
//! fields pass, and pins stay on what the server said.

use std::sync::LazyLock;

use regex::Regex;
use trunkline::Limits;
use trunkline::model::List;
use trunkline::schema::LenientSchema;
use trunkline::wire::{Object, Raw};

use self::Form::{Count, Fields, Flag, Fraction, Items, Schemas, Text, Time, Word};
use crate::upstream::Entry;

/// The Python client reads 200 levels of a message.
const MAX_NESTING: usize = 160;

enum Form {
    Text,
    Flag,
    Count,
    Fraction,
    Time,
    Word(&'static [&'static str]),
    Items(&'static Form),
    /// An object, with the field that it is nothing without.
    Fields(&'static [Field], Option<&'static str>),
    /// Schemas by name.
    Schemas,
}

type Field = (&'static str, Form);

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

/// The fields of a listed item for which a strict client refuses the whole list, such as
/// `annotations.readOnlyHint`. The gateway lists the item without them.
pub fn invalid_fields(list: List, definition: &Object) -> Vec<String> {
    let mut invalid = Vec::new();
    without_invalid_fields(list, definition, &mut invalid);
    invalid
}

/// The entry's definition, byte for byte unless something is wrong with it.
pub(super) fn listed(list: List, entry: &Entry) -> &Raw {
    entry.listed.get_or_init(|| {
        let (written, mut invalid) = (entry.definition.object().unwrap_or_default(), Vec::new());
        let mut definition = without_invalid_fields(list, &written, &mut invalid);
        let has_filled = fill_required(list, &mut definition, &entry.name);
        if has_filled || !invalid.is_empty() { definition.into() } else { entry.definition.clone() }
    })
}

/// The TypeScript client would hold a tool to the schema of another server's with the same `$id`.
pub(super) fn forget_output_id(definition: &mut Object) {
    if let Some(mut schema) = definition.object("outputSchema")
        && schema.remove("$id").is_some()
    {
        definition.insert("outputSchema", schema);
    }
}

fn without_invalid_fields(list: List, definition: &Object, invalid: &mut Vec<String>) -> Object {
    let own = match list {
        List::Tools => TOOL,
        List::Prompts => PROMPT,
        List::Resources | List::Templates => RESOURCE,
    };
    let readable = definition.iter().filter_map(|(key, value)| {
        let readable = (!value.nests_deeper_than(MAX_NESTING)).then(|| in_unicode(value)).flatten();
        invalid.extend((readable.as_ref() != Some(value)).then(|| key.to_owned()));
        Some((key, readable?))
    });
    let mut definition = fields(&readable.collect(), &[COMMON, own], "", invalid);
    if let Some(mut schema) = definition.object("outputSchema").filter(|_| list == List::Tools) {
        // Version 1 of the TypeScript client compiles each of them as it lists.
        let has_bad_id = schema.remove("$id").is_some_and(|id| id.text().is_none());
        if has_bad_id || !LenientSchema::new(&schema.into(), &Limits::default()).is_portable() {
            definition.remove("outputSchema");
            invalid.push("outputSchema".into());
        }
    }
    definition
}

fn fill_required(list: List, definition: &mut Object, name: &str) -> bool {
    match list {
        List::Tools
            if definition.object("inputSchema").is_none_or(|it| it.get("type").is_none()) =>
        {
            definition.edit("inputSchema", |schema| schema.insert("type", "object"));
        }
        List::Resources | List::Templates if definition.get("name").is_none() => {
            definition.insert("name", name);
        }
        _ => return false,
    }
    true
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

impl Form {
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
            Time => keep_if(value.text().is_some_and(|it| is_a_time(&it))),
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
fn is_a_time(text: &str) -> bool {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^([0-9T:-]{17}[0-5][0-9])(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$")
            .ok()
    });
    let parts = FORM.as_ref().and_then(|form| form.captures(text));
    parts.is_some_and(|parts| humantime::parse_rfc3339(&format!("{}Z", &parts[1])).is_ok())
}

/// Replaces each half of a surrogate pair, as a text that was cut in an emoji has.
fn in_unicode(value: &Raw) -> Option<Raw> {
    let has_escapes = [r"\ud", r"\uD"].iter().any(|it| value.json().contains(it));
    if !has_escapes || value.decode::<serde_json::Value>().is_ok() {
        Some(value.clone())
    } else if let Some(text) = value.text() {
        Some(Raw::from(&*text))
    } else if let Some(items) = value.items() {
        Some(items.iter().filter_map(in_unicode).collect())
    } else {
        let members = value.object()?;
        let members = members.iter().filter_map(|(key, it)| Some((key, in_unicode(it)?)));
        Some(Object::from_iter(members).into())
    }
}
