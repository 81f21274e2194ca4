//! Finds a JSON-RPC message in a log line, and reads the time and sender from the line's prefix.

use std::time::SystemTime;

use serde_json::value::RawValue;
use trunkline::trace::Side;
use trunkline::wire::Raw;

pub(super) const RECORD_START: &str = "{\"trace\"";
/// Brackets in a prefix that are tried as the start of JSON. Each try may read the whole line.
const MAX_TRIES: usize = 8;
const LEVELS: [&str; 7] = ["trace", "debug", "log", "info", "warn", "warning", "error"];

/// What the text before a message says, as in `TIME [NAME] [info] Message from client: `.
#[derive(Default)]
pub(super) struct Prefix {
    pub(super) time: Option<SystemTime>,
    pub(super) server: Option<String>,
    pub(super) from: Option<Side>,
}

impl Prefix {
    fn read(text: &str) -> Self {
        let first = text.split_whitespace().next().unwrap_or_default();
        let from = [("Message from client", Side::Client), ("Message from server", Side::Server)]
            .into_iter()
            .find_map(|(words, side)| text.contains(words).then_some(side));
        let time = |text: &str| humantime::parse_rfc3339(text.trim_matches(['[', ']'])).ok();
        let mut tags = text.split('[').skip(1).filter_map(|it| Some(it.split_once(']')?.0));
        let name = tags.find(|tag| !LEVELS.contains(&&*tag.to_lowercase()) && time(tag).is_none());
        // In other logs a bracket may hold a thread or a direction, which isn't a server's name.
        Self { time: time(first), server: name.filter(|_| from.is_some()).map(Into::into), from }
    }
}

/// The message, batch or record in a line that holds other text too.
pub(super) fn embedded(line: &str) -> Option<(Prefix, Raw)> {
    for (start, _) in line.match_indices(['{', '[']).take(MAX_TRIES) {
        let (before, rest) = line.split_at(start);
        // The bracket is inside some JSON that was cut short.
        if before.contains("\":") {
            return None;
        }
        if let Some((json, _)) = leading_json(rest)
            && (json.contains("\"jsonrpc\"") || json.starts_with(RECORD_START))
        {
            return Some((Prefix::read(before), Raw::parse(json).ok()?));
        }
    }
    None
}

/// The JSON value at the start of a text, and what follows it.
pub(super) fn leading_json(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let value = values.next()?.ok()?;
    Some((value.get(), text.get(values.byte_offset()..)?))
}
