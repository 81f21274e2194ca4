//! Whether an entry may have a key written out. Nobody can tell for sure, so doubt says yes.

use serde_json::{Map, Value};
use trunkline_redact::names::{is_secret_flag, is_secret_setting};

use crate::config::variables::has_secret;

/// A word this long with a digit in it is more likely a key than a name.
const SHORTEST_KEY: usize = 16;

/// `table` is spelt as in `trunkline.toml`.
pub(super) fn in_table(table: &Map<String, Value>) -> bool {
    let get = |key| table.get(key).unwrap_or(&Value::Null);
    let pairs = ["env", "headers"].into_iter().filter_map(|key| get(key).as_object());
    let mut values = pairs.flat_map(Map::values).filter_map(Value::as_str);

    let args = get("args").as_array().into_iter().flatten();
    let words = [get("command"), get("url")].into_iter().chain(args).filter_map(Value::as_str);
    let words: Vec<_> = words.collect();
    let follows_flag = |pair: &[&str]| is_secret_flag(pair[0]) && !is_reference(pair[1]);
    values.any(|value| !is_reference(value))
        || words.iter().any(|word| in_text(word))
        || words.windows(2).any(follows_flag)
}

pub(super) fn in_text(text: &str) -> bool {
    let is_opaque = |word: &str| word.len() >= SHORTEST_KEY && word.contains(char::is_numeric);
    let is_labelled = |part: &str| {
        let pair = part.split_once(['=', ':']).filter(|(name, _)| !name.contains("${"));
        pair.is_some_and(|(name, value)| is_secret_setting(name) && !is_reference(value))
    };
    text.split(['?', '&', ';']).any(is_labelled)
        || (!text.contains("${") && has_secret(text))
        || text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_opaque)
}

/// One variable with no default, and at most a scheme such as `Bearer` before it.
fn is_reference(value: &str) -> bool {
    let last = value.split_whitespace().next_back().unwrap_or_default();
    let name = last.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let scheme = value.trim().trim_end_matches(last).trim();
    last.is_empty()
        || (name.is_some_and(|name| !name.contains(['}', '-']))
            && ["", "bearer", "basic", "token"].iter().any(|it| it.eq_ignore_ascii_case(scheme)))
}
