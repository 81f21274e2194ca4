//! Helpers for reading raw messages and headers.

use trunkline::wire::{Object, Raw, method};

pub(crate) const INITIALIZE: &str = "initialize";

/// Whether a server sends this method to a client: elicitation, sampling or roots.
pub(crate) fn is_ask(name: &str) -> bool {
    [method::ELICIT, method::SAMPLE, method::LIST_ROOTS].contains(&name)
}

/// The messages of a batch, or else the one message.
pub(crate) fn unbatch(json: &Raw) -> Vec<Raw> {
    json.items().unwrap_or_else(|| vec![json.clone()])
}

pub(crate) fn filter_members(object: &Object, keep: impl Fn(&str, &Raw) -> bool) -> Object {
    object.iter().filter(|(key, it)| keep(key, it)).map(|(key, it)| (key, it.clone())).collect()
}

/// The first value of a header. Names are in lower case.
pub(crate) fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
}
