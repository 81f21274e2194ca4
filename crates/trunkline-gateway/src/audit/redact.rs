//! Keeps secrets and bulk out of the log, and everything else in it.

use std::borrow::Cow;
use std::sync::LazyLock;

use trunkline::KnownSecrets;
use trunkline::wire::{Object, Raw, method};
use trunkline_redact::{Quotable, REDACTED, Redactor, SecretPlace, SecretSchema, TextKind, names};

use super::key::Key;
use trunkline::wire::keys::WRAPPER;

const MAX_TEXT: usize = 1024;
const MAX_DEPTH: usize = 16;
const MAX_ARRAY: usize = 64 * 1024;
/// Past this size only short values are kept, so that padding can't push them out of the record.
const CROWDED: usize = 8 * 1024;
const MAX_TEXT_WHEN_CROWDED: usize = 128;
const FULL: usize = 32 * 1024;

/// The marks to record a request by. A call that was refused before its tool was found, as for a
/// rate limit or a misspelt name, may have a secret in any argument.
pub(crate) fn secrets_of<'a>(
    method: &str,
    listed: Option<&'a SecretSchema>,
) -> Option<&'a SecretSchema> {
    static UNKNOWN: LazyLock<SecretSchema> = LazyLock::new(SecretSchema::unknown);
    listed.or_else(|| (method == method::CALL_TOOL).then(|| &*UNKNOWN))
}

/// A name or a URI without the secrets in it, cut if it is long.
pub(super) fn text<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    clean(text, MAX_TEXT, TextKind::Data, key)
}

/// Text that holds no secret, cut if it is long.
pub(super) fn cut<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    mark_cut(text[..text.floor_char_boundary(MAX_TEXT)].into(), text, MAX_TEXT, key)
}

fn clean<'a>(text: &'a str, limit: usize, kind: TextKind, key: &Key) -> Cow<'a, str> {
    mark_cut(Redactor::start(text, limit, kind), text, limit, key)
}

fn mark_cut<'a>(start: Cow<'a, str>, whole: &str, limit: usize, key: &Key) -> Cow<'a, str> {
    if whole.len() <= limit { start } else { format!("{start}{}", cut_mark(whole, key)).into() }
}

fn cut_mark(whole: &str, key: &Key) -> String {
    format!("[cut: {} bytes, digest {}]", whole.len(), key.digest(whole))
}

/// Writes the values of one record.
pub(super) struct ValueWriter<'a> {
    key: &'a Key,
    /// Each with whether it is a secret, down to the names in it.
    hidden: Vec<(Raw, bool)>,
}

impl<'a> ValueWriter<'a> {
    pub(super) fn new(key: &'a Key) -> Self {
        Self { key, hidden: Vec::new() }
    }

    /// Writes a value as JSON on one line.
    pub(super) fn write(
        &mut self,
        value: &Raw,
        secrets: Option<&SecretSchema>,
        json: &mut Vec<u8>,
    ) {
        match secrets.map_or_else(|| Some(SecretPlace::default()), |it| it.root(value)) {
            Some(place) => self.value(value, &place, 0, json),
            None => self.secret(value, json),
        }
    }

    /// Notes a value that the record must not show.
    pub(super) fn withhold(&mut self, value: &Raw) {
        self.hidden.push((value.clone(), false));
    }

    fn secret(&mut self, value: &Raw, json: &mut Vec<u8>) {
        self.hidden.push((value.clone(), true));
        put_text(REDACTED, json);
    }

    /// A reason may quote an argument, as in `"hunter2" is too short`.
    pub(super) fn reason(&self, reason: &str) -> String {
        let mut quoted = Quotable::default();
        for (value, is_secret) in &self.hidden {
            if *is_secret { quoted.add_with_names(value) } else { quoted.add(value) }
        }
        let mut known = KnownSecrets::default();
        for secret in quoted.texts() {
            known.add_whole(&secret[..secret.ceil_char_boundary(reason.len())], REDACTED);
        }
        clean(&known.hide(reason), MAX_TEXT, TextKind::Sentence, self.key).into_owned()
    }

    fn value(&mut self, value: &Raw, place: &SecretPlace<'_>, depth: usize, json: &mut Vec<u8>) {
        let source = value.json();
        let is_crowded = json.len() > CROWDED;
        let limit = if is_crowded { MAX_TEXT_WHEN_CROWDED } else { MAX_TEXT };
        let can_open = depth < MAX_DEPTH && (!is_crowded || source.len() <= limit);
        if let Some(text) = value.text() {
            put_text(&clean(&text, limit, TextKind::Data, self.key), json);
        } else if !source.starts_with(['{', '[']) && source.len() <= limit {
            json.extend_from_slice(source.as_bytes());
        } else if can_open && let Some(object) = value.object() {
            self.object(&object, source, place, depth, json);
        } else if can_open
            && source.len() <= MAX_ARRAY
            && let Some(items) = value.items()
        {
            self.array(&items, source, place, depth, json);
        } else {
            self.withhold(value);
            put_text(&cut_mark(source, self.key), json);
        }
    }

    fn object(
        &mut self,
        object: &Object,
        source: &str,
        place: &SecretPlace<'_>,
        depth: usize,
        json: &mut Vec<u8>,
    ) {
        json.push(b'{');
        for (index, (name, value)) in object.iter().enumerate() {
            json.extend((index > 0).then_some(b','));
            if json.len() > FULL {
                json.extend_from_slice(b"\"\":");
                put_text(&cut_mark(source, self.key), json);
                break;
            }
            let shown = clean(name, MAX_TEXT_WHEN_CROWDED, TextKind::Data, self.key);
            // With that key the record couldn't be read back, and its chain would never verify.
            let shown =
                if shown.starts_with(WRAPPER) { format!("\\{shown}").into() } else { shown };
            put_text(&shown, json);
            json.push(b':');
            let is_secret = names::is_secret_member(object, name);
            self.part(value, is_secret, &place.member(name), depth, json);
        }
        json.push(b'}');
    }

    fn array(
        &mut self,
        items: &[Raw],
        source: &str,
        place: &SecretPlace<'_>,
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
            self.part(item, follows_flag, &place.item(index), depth, json);
            follows_flag = item.text().is_some_and(|text| names::is_secret_flag(&text));
        }
        json.push(b']');
    }

    fn part(
        &mut self,
        value: &Raw,
        is_secret: bool,
        place: &SecretPlace<'_>,
        depth: usize,
        json: &mut Vec<u8>,
    ) {
        if (is_secret && names::can_be_secret(value.json())) || place.hides(value) {
            self.secret(value, json);
        } else {
            self.value(value, place, depth + 1, json);
        }
    }
}

fn put_text(text: &str, json: &mut Vec<u8>) {
    let _ = serde_json::to_writer(json, text);
}
