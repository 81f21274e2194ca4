//! A tool's schema, decoded once for all callers and all tools that have it.

use std::sync::Arc;

use serde_json::{Value, json};
use trunkline::wire::Raw;
use trunkline::work::unique_id;

use super::budget;
use super::cache::Caches;

/// Decoded, each value takes some hundred bytes, however short its text is.
const MAX_VALUES: usize = 100_000;
const BYTES_PER_VALUE: usize = 300;

pub(super) struct Schema {
    pub(super) id: u64,
    /// A copy, since a [`Raw`] keeps the whole list that it came in.
    text: Box<str>,
    pub(super) value: Value,
}

impl Schema {
    /// The error is safe to show the caller.
    pub(super) fn of(source: &Raw, caches: &Caches) -> Result<Arc<Self>, String> {
        let text = source.json();
        budget::spend(text.len() / 128)?;
        if let Some(schema) = caches.schemas.get(text, |it| *it.text == *text) {
            return Ok(schema);
        }
        let (value, values) = budget::unmetered(|| decode(source))?;
        let bytes = 2 * text.len() + values * BYTES_PER_VALUE;
        Ok(caches.schemas.insert(text, Self { id: unique_id(), text: text.into(), value }, bytes))
    }
}

/// Also returns about how many values it has.
pub(super) fn decode(source: &Raw) -> Result<(Value, usize), String> {
    budget::spend(source.json().len() / 2)?;
    let values = punctuation(source.json()).filter(|it| b",[{".contains(it)).count();
    if values > MAX_VALUES {
        return Err(format!(
            "The tool's schema is past the policy's limit of {MAX_VALUES} values, so rules can't \
             read its arguments. The operator can keep such rules off this tool."
        ));
    }
    // One that can't be read may say anything, like the target of a broken reference.
    Ok((source.decode().unwrap_or_else(|_| json!({ "$ref": null })), values))
}

/// The bytes of valid JSON that are outside its strings.
pub(super) fn punctuation(json: &str) -> impl Iterator<Item = u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().filter(move |byte| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !in_string
    })
}
