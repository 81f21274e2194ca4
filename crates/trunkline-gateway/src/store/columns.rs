//! Times, text and lists of names, to and from their columns.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use trunkline::wire::Raw;

use super::error::StoreError;

pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(super) fn now() -> i64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// A stored time, kept within the years that every platform can hold and print.
pub(super) fn time(millis: i64) -> SystemTime {
    const END_OF_9999: i64 = 253_402_300_799_000;
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, END_OF_9999).unsigned_abs())
}

pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

pub(super) fn names_json(names: &[String]) -> Raw {
    names.iter().map(String::as_str).collect()
}

/// Escapes NUL, which PostgreSQL doesn't allow in text.
pub(super) fn encode_text(text: &str) -> String {
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0")
}

pub(super) fn decode_text(column: &str) -> String {
    column.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

pub(super) fn encode_names(names: &[String]) -> String {
    serde_json::Value::from(names).to_string()
}

pub(super) fn decode_names(column: &str) -> Result<Vec<String>, StoreError> {
    serde_json::from_str(column)
        .map_err(|_| StoreError::Damaged("a list of names isn't one".into()))
}

pub(super) fn sorted(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort();
    names.dedup();
    names
}
