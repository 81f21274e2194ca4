//! Decides whether a successful call corrects an earlier failed one. In doubt it doesn't, since a
//! corrected failure is hidden from the user.

use serde_json::{Map, Value};
use trunkline::Outcome;

use crate::{Call, CallRecord};

/// Marks the failed calls that `success` corrects, at most one in each earlier reply. A call that
/// repeats a failed one exactly doesn't also correct a different `tool_failed` call.
pub(crate) fn mark_corrected(earlier: &mut [Vec<CallRecord>], success: &Call) {
    let repeats = |record: &CallRecord| record.is_failure() && is_repeat(record, success);
    let has_repeat = earlier.iter().flatten().any(repeats);
    for reply in earlier {
        let fixed = reply.iter_mut().filter(|record| match record.outcome {
            _ if repeats(record) => true,
            Outcome::ToolFailed if has_repeat => false,
            _ => record.is_failure() && is_correction(record, success),
        });
        if let Some(nearest) = fixed.min_by_key(|record| changed(&record.call, success).len()) {
            nearest.is_corrected = true;
        }
    }
}

fn is_repeat(failed: &CallRecord, later: &Call) -> bool {
    // Such a call may now have run twice.
    failed.outcome != Outcome::OutcomeUnknown
        && failed.call.tool == later.tool
        && changed(&failed.call, later).is_empty()
}

fn is_correction(CallRecord { call, outcome, detail, .. }: &CallRecord, later: &Call) -> bool {
    let is_named_in_error =
        |key: &str| ["`", "\"", "'"].iter().any(|q| detail.contains(&format!("{q}{key}{q}")));
    match outcome {
        Outcome::ToolFailed if call.tool == later.tool => {
            changed(call, later).iter().all(|key| is_named_in_error(key))
        }
        Outcome::InvalidArguments if call.tool == later.tool => {
            is_same_work(call, later, |key| has_word(detail, key))
        }
        Outcome::UnknownTool if is_typo(&call.tool, &later.tool) => {
            is_same_work(call, later, |_| false)
        }
        _ => false,
    }
}

/// Whether each earlier value is still there, under any name, unless the error named it or it was
/// simply dropped.
fn is_same_work(earlier: &Call, later: &Call, is_named_in_error: impl Fn(&str) -> bool) -> bool {
    let (old, new) = (members(earlier), members(later));
    let added: Vec<_> = new.iter().filter(|(key, _)| !old.contains_key(*key)).collect();
    old.iter().all(|(key, value)| match new.get(key) {
        Some(now) => text(now) == text(value) || is_named_in_error(key),
        None => added.is_empty() || added.iter().any(|(_, now)| text(now).contains(&text(value))),
    })
}

/// The same name but for its server's prefix, its case, its separators, or one wrong letter.
fn is_typo(wrong: &str, right: &str) -> bool {
    let (server, own) = right.split_once("__").unwrap_or(("", right));
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (wrong, own) = (letters(wrong), letters(own));
    let bare = wrong.strip_prefix(&letters(server)).unwrap_or(&wrong);
    // `get` is one letter from `set`.
    let is_near = |name: &str| {
        name.chars().next() == own.chars().next() && strsim::osa_distance(name, &own) <= 1
    };
    is_near(&wrong) || is_near(bare)
}

/// The call's arguments, or none if they weren't an object.
fn members(call: &Call) -> Map<String, Value> {
    call.arguments.decode().unwrap_or_default()
}

fn changed(earlier: &Call, later: &Call) -> Vec<String> {
    let (old, new) = (members(earlier), members(later));
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    keys.filter(|key| old.get(*key) != new.get(*key)).cloned().collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn has_word(text: &str, word: &str) -> bool {
    let stands_alone = |(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(word).any(stands_alone)
}
