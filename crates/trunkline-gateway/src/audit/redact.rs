//! Redacts secrets and truncates large values before they enter a record.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::LazyLock;

use trunkline::wire::keys::WRAPPER;
use trunkline::wire::{Object, Raw, method};
use trunkline::{KnownSecrets, work};
use trunkline_redact::{
    Quotable, REDACTED, Redactor, SecretPlace, SecretSchema, TextKind, members, names,
};

use super::key::Key;

const MAX_TEXT: usize = 1024;
const MAX_DEPTH: usize = 16;
const MAX_ARRAY: usize = 64 * 1024;
/// Past this size only short values are kept, so that padding can't push them out of the record.
const SOFT_RECORD_LIMIT: usize = 8 * 1024;
const MAX_SHORT_TEXT: usize = 128;
const HARD_RECORD_LIMIT: usize = 32 * 1024;
/// A longer reason isn't searched for the arguments that it may quote, and so isn't shown.
const MAX_REASON: usize = 16 * 1024;

/// The secret marks to redact a request with. A call that was refused before its tool was found, as
/// for a rate limit or a misspelt name, may have a secret in any argument.
pub(crate) fn secrets_of<'a>(
    method: &str,
    listed: Option<&'a SecretSchema>,
) -> Option<&'a SecretSchema> {
    static UNKNOWN: LazyLock<SecretSchema> = LazyLock::new(SecretSchema::unknown);
    listed.or_else(|| (method == method::CALL_TOOL).then(|| &*UNKNOWN))
}

/// A name or a URI without the secrets in it, truncated if it is long.
pub(super) fn text<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    clean(text, MAX_TEXT, TextKind::Data, key)
}

/// Text that holds no secret, truncated if it is long.
pub(super) fn truncate<'a>(text: &'a str, key: &Key) -> Cow<'a, str> {
    mark_if_cut(text[..text.floor_char_boundary(MAX_TEXT)].into(), text, MAX_TEXT, key)
}

fn clean<'a>(text: &'a str, limit: usize, kind: TextKind, key: &Key) -> Cow<'a, str> {
    // The search for secrets goes a few KiB past the limit, and the rest is only scanned.
    if work::spend(text.len().min(8 * MAX_TEXT) / 4 + text.len() / 32).is_err() {
        return "".into();
    }
    mark_if_cut(Redactor::start(text, limit, kind), text, limit, key)
}

fn mark_if_cut<'a>(start: Cow<'a, str>, whole: &str, limit: usize, key: &Key) -> Cow<'a, str> {
    if whole.len() <= limit { start } else { start + Cow::Owned(truncation_mark(whole, key)) }
}

fn truncation_mark(whole: &str, key: &Key) -> String {
    format!("[cut: {} bytes, digest {}]", whole.len(), key.digest(whole))
}

/// Appends `value` to `json` on one line, redacted and truncated. Returns what it left out.
pub(super) fn write_value(
    value: &Raw,
    secrets: Option<&SecretSchema>,
    key: &Key,
    json: &mut Vec<u8>,
) -> HiddenValues {
    let mut writer = ValueWriter { key, json, hidden: HiddenValues::default() };
    match secrets.map_or_else(|| Some(SecretPlace::default()), |it| it.root(value)) {
        Some(place) => writer.value(value, &place, 0),
        None => writer.secret(value),
    }
    writer.hidden
}

/// Values that a record must not show, each with whether its member names are secret too.
#[derive(Default)]
pub(super) struct HiddenValues(Vec<(Raw, bool)>);

impl HiddenValues {
    pub(super) fn add(&mut self, value: &Raw) {
        self.0.push((value.clone(), false));
    }

    /// A refusal's reason may quote an argument, as in `"hunter2" is too short`.
    pub(super) fn redact_reason(&self, reason: &str, key: &Key) -> String {
        if reason.len() > MAX_REASON {
            return truncation_mark(reason, key);
        }
        let mut quoted = Quotable::default();
        for (value, is_secret) in &self.0 {
            if *is_secret { quoted.add_with_names(value) } else { quoted.add(value) }
        }
        if quoted.is_full() {
            return truncation_mark(reason, key);
        }
        if work::spend(quoted.texts().len() * (500 + reason.len())).is_err() {
            return String::new();
        }
        let mut known = KnownSecrets::default();
        for secret in quoted.texts() {
            known.add_whole(&secret[..secret.ceil_char_boundary(reason.len())], REDACTED);
        }
        clean(&known.hide(reason), MAX_TEXT, TextKind::Sentence, key).into_owned()
    }
}

struct ValueWriter<'a> {
    key: &'a Key,
    json: &'a mut Vec<u8>,
    hidden: HiddenValues,
}

impl ValueWriter<'_> {
    fn value(&mut self, value: &Raw, place: &SecretPlace<'_>, depth: usize) {
        if work::spend(20).is_err() {
            return;
        }
        let source = value.json();
        let is_large = self.json.len() > SOFT_RECORD_LIMIT;
        let limit = if is_large { MAX_SHORT_TEXT } else { MAX_TEXT };
        let can_open = depth < MAX_DEPTH && (!is_large || source.len() <= limit);
        if let Some(text) = value.text() {
            self.text(&clean(&text, limit, TextKind::Data, self.key));
        } else if !source.starts_with(['{', '[']) && source.len() <= limit {
            self.json.extend_from_slice(source.as_bytes());
        } else if can_open && let Some(object) = members(value) {
            self.object(&object, source, place, depth);
        } else if can_open
            && source.len() <= MAX_ARRAY
            && work::spend(source.len() / 4).is_ok()
            && let Some(items) = value.items()
        {
            self.array(&items, source, place, depth);
        } else {
            self.hidden.add(value);
            self.text(&truncation_mark(source, self.key));
        }
    }

    fn object(&mut self, object: &Object, source: &str, place: &SecretPlace<'_>, depth: usize) {
        let has_secret_label = LazyCell::new(|| names::has_secret_label(object));
        self.json.push(b'{');
        for (index, (name, value)) in object.iter().enumerate() {
            self.json.extend((index > 0).then_some(b','));
            if self.json.len() > HARD_RECORD_LIMIT {
                self.json.extend_from_slice(b"\"\":");
                self.text(&truncation_mark(source, self.key));
                break;
            }
            let shown = clean(name, MAX_SHORT_TEXT, TextKind::Data, self.key);
            // With that key the record couldn't be read back, and its chain would never verify.
            let shown =
                if shown.starts_with(WRAPPER) { format!("\\{shown}").into() } else { shown };
            self.text(&shown);
            self.json.push(b':');
            let is_secret =
                names::is_secret(name) || (names::is_labelled(name) && *has_secret_label);
            self.part(value, is_secret, &place.member(name), depth);
        }
        self.json.push(b'}');
    }

    fn array(&mut self, items: &[Raw], source: &str, place: &SecretPlace<'_>, depth: usize) {
        let mut follows_flag = false;
        self.json.push(b'[');
        for (index, item) in items.iter().enumerate() {
            self.json.extend((index > 0).then_some(b','));
            if self.json.len() > SOFT_RECORD_LIMIT {
                self.text(&truncation_mark(source, self.key));
                break;
            }
            self.part(item, follows_flag, &place.item(index), depth);
            follows_flag = item.text().is_some_and(|text| names::is_secret_flag(&text));
        }
        self.json.push(b']');
    }

    fn part(&mut self, value: &Raw, is_secret: bool, place: &SecretPlace<'_>, depth: usize) {
        if (is_secret && names::can_be_secret(value.json())) || place.hides(value) {
            self.secret(value);
        } else {
            self.value(value, place, depth + 1);
        }
    }

    fn secret(&mut self, value: &Raw) {
        self.hidden.0.push((value.clone(), true));
        self.text(REDACTED);
    }

    fn text(&mut self, text: &str) {
        let _ = serde_json::to_writer(&mut *self.json, text);
    }
}
