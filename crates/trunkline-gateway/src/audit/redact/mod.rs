//! Keeps secrets and bulk out of the log, and everything else in it.

mod schema;

use std::borrow::Cow;
use std::cmp::Reverse;

use trunkline::trace::REDACTED as HIDDEN;
use trunkline::wire::{Object, Raw};

use self::schema::Schema;
use super::key::Key;
use crate::policy::WRAPPER;
use crate::secrecy::{Prose, names, shapes};

const MAX_TEXT: usize = 1024;
const MAX_DEPTH: usize = 16;
const MAX_ARRAY: usize = 64 * 1024;
/// Past this size only short values are kept, so that padding can't push them out of the record.
const CROWDED: usize = 8 * 1024;
const MAX_TEXT_WHEN_CROWDED: usize = 128;
const FULL: usize = 32 * 1024;
/// How many hidden values are looked for in a reason. A shorter one would be found by chance.
const MAX_QUOTED: usize = 256;
const MIN_QUOTED: usize = 4;

/// A name or a URI without the secrets in it, cut if it is long.
pub(super) fn text<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    clean(text, MAX_TEXT, Prose::No, key)
}

/// Text that holds no secret, cut if it is long.
pub(super) fn cut<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    mark_cut(text[..text.floor_char_boundary(MAX_TEXT)].into(), text, MAX_TEXT, key)
}

fn clean<'a>(text: &'a str, limit: usize, prose: Prose, key: &Key) -> Cow<'a, str> {
    mark_cut(shapes::hide(text, limit, prose), text, limit, key)
}

fn mark_cut<'a>(start: Cow<'a, str>, whole: &str, limit: usize, key: &Key) -> Cow<'a, str> {
    if whole.len() <= limit { start } else { format!("{start}{}", cut_mark(whole, key)).into() }
}

fn cut_mark(whole: &str, key: &Key) -> String {
    format!("[cut: {} bytes, digest {}]", whole.len(), key.digest(whole))
}

/// Redacts the values of one record.
pub(super) struct Redactor<'a> {
    key: &'a Key,
    hidden: Vec<Raw>,
}

impl<'a> Redactor<'a> {
    pub(super) fn new(key: &'a Key) -> Self {
        Self { key, hidden: Vec::new() }
    }

    /// Writes a value as JSON on one line.
    pub(super) fn write(&mut self, value: &Raw, definition: Option<&Raw>, json: &mut Vec<u8>) {
        let document = definition.and_then(schema::with_secrets);
        self.value(value, &Schema::root(document.as_ref()), 0, json);
    }

    /// Notes a value that the record must not show.
    pub(super) fn withhold(&mut self, value: &Raw) {
        self.hidden.push(value.clone());
    }

    /// A reason may quote an argument, as in `"hunter2" is too short`.
    pub(super) fn reason(&self, reason: &str) -> String {
        let mut quoted = Vec::new();
        self.hidden.iter().for_each(|value| spellings(value, 0, &mut quoted));
        quoted.sort_by_key(|it| Reverse(it.len()));
        let reason = quoted.iter().fold(reason.to_owned(), |text, it| text.replace(it, HIDDEN));
        clean(&reason, MAX_TEXT, Prose::Yes, self.key).into_owned()
    }

    fn value(&mut self, value: &Raw, schema: &Schema<'_>, depth: usize, json: &mut Vec<u8>) {
        let source = value.json();
        let is_crowded = json.len() > CROWDED;
        let limit = if is_crowded { MAX_TEXT_WHEN_CROWDED } else { MAX_TEXT };
        let can_open = depth < MAX_DEPTH && (!is_crowded || source.len() <= limit);
        if let Some(text) = value.text() {
            put_text(&clean(&text, limit, Prose::No, self.key), json);
        } else if !source.starts_with(['{', '[']) && source.len() <= limit {
            json.extend_from_slice(source.as_bytes());
        } else if can_open && let Some(object) = value.object() {
            self.object(&object, source, schema, depth, json);
        } else if can_open
            && source.len() <= MAX_ARRAY
            && let Some(items) = value.items()
        {
            self.array(&items, source, schema, depth, json);
        } else {
            self.withhold(value);
            put_text(&cut_mark(source, self.key), json);
        }
    }

    fn object(
        &mut self,
        object: &Object,
        source: &str,
        schema: &Schema<'_>,
        depth: usize,
        json: &mut Vec<u8>,
    ) {
        // As in `{"name": "API_KEY", "value": "…"}`.
        let labels = ["name", "key", "Name", "Key"].iter().filter_map(|label| object.text(label));
        let labels_a_secret = || labels.clone().any(|label| names::is_secret(&label));
        json.push(b'{');
        for (index, (name, value)) in object.iter().enumerate() {
            json.extend((index > 0).then_some(b','));
            if json.len() > FULL {
                json.extend_from_slice(b"\"\":");
                put_text(&cut_mark(source, self.key), json);
                break;
            }
            let shown = clean(name, MAX_TEXT_WHEN_CROWDED, Prose::No, self.key);
            // With that key the record couldn't be read back, and its chain would never verify.
            let shown =
                if shown.starts_with(WRAPPER) { format!("\\{shown}").into() } else { shown };
            put_text(&shown, json);
            json.push(b':');
            let is_secret =
                names::is_secret(name) || (name.eq_ignore_ascii_case("value") && labels_a_secret());
            self.part(value, is_secret, &schema.member(name), depth, json);
        }
        json.push(b'}');
    }

    fn array(
        &mut self,
        items: &[Raw],
        source: &str,
        schema: &Schema<'_>,
        depth: usize,
        json: &mut Vec<u8>,
    ) {
        let mut follows_flag = false;
        json.push(b'[');
        for (index, item) in items.iter().enumerate() {
            json.extend((index > 0).then_some(b','));
            if json.len() > CROWDED {
                put_text(&cut_mark(source, self.key), json);
                break;
            }
            self.part(item, follows_flag, &schema.item(index), depth, json);
            follows_flag = item.text().is_some_and(|text| names::is_secret_flag(&text));
        }
        json.push(b']');
    }

    fn part(
        &mut self,
        value: &Raw,
        is_secret: bool,
        schema: &Schema<'_>,
        depth: usize,
        json: &mut Vec<u8>,
    ) {
        // `"reset_password": true` says what was done, and gives nothing away.
        if (is_secret || schema.is_secret()) && !matches!(value.json(), "true" | "false" | "null") {
            self.withhold(value);
            put_text(HIDDEN, json);
        } else {
            self.value(value, schema, depth + 1, json);
        }
    }
}

fn put_text(text: &str, json: &mut Vec<u8>) {
    let _ = serde_json::to_writer(json, text);
}

/// Collects the strings and numbers in a value, as a message might quote them.
fn spellings(value: &Raw, depth: usize, found: &mut Vec<String>) {
    let source = value.json();
    if depth > MAX_DEPTH || found.len() >= MAX_QUOTED {
        return;
    }
    if let Some(object) = value.object() {
        object.iter().for_each(|(_, member)| spellings(member, depth + 1, found));
    } else if source.starts_with('[') {
        let items = (source.len() <= MAX_ARRAY).then(|| value.items()).flatten();
        items.iter().flatten().for_each(|item| spellings(item, depth + 1, found));
    } else if let text = value.text().unwrap_or(source.into())
        && text.len() >= MIN_QUOTED
    {
        let quoted = Raw::from(&*text);
        let escaped = &quoted.json()[1..quoted.json().len() - 1];
        found.extend((escaped != text).then(|| escaped.to_owned()));
        found.push(text.into_owned());
    }
}
