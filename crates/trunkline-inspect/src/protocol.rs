//! Helpers for reading raw messages and headers.

use trunkline::wire::{Malformed, Message, Object, Raw, method};
use trunkline::{Error, Outcome};

pub(crate) const INITIALIZE: &str = "initialize";

/// Whether a server sends this method to a client: elicitation, sampling or roots.
pub(crate) fn is_ask(name: &str) -> bool {
    [method::ELICIT, method::SAMPLE, method::LIST_ROOTS].contains(&name)
}

/// The messages of a batch, or else the one message.
pub(crate) fn unbatch(json: &Raw) -> Vec<Raw> {
    json.items().unwrap_or_else(|| vec![json.clone()])
}

/// The message, or those of a batch, as the SDK would parse them. JSON that was never meant as a
/// message gives none, and a malformed response counts as an error with no code.
pub(crate) fn parse_messages(json: &Raw) -> Vec<Result<Message, Malformed>> {
    let messages = match Message::parse(json.json()) {
        Ok(Message::Batch(batch)) => batch,
        single => vec![single],
    };
    let normalise = |message: Result<Message, Malformed>| match message {
        Ok(Message::Batch(_)) => None,
        Err(malformed) if malformed.is_foreign() && !malformed.has_method => None,
        Err(Malformed { id, error, is_response: true, .. }) => {
            let error = Error::new(Outcome::Protocol, format!("The answer is malformed: {error}"));
            Some(Ok(Message::Response(id, Err(error))))
        }
        other => Some(other),
    };
    messages.into_iter().filter_map(normalise).collect()
}

pub(crate) fn filter_members(object: &Object, keep: impl Fn(&str, &Raw) -> bool) -> Object {
    object.iter().filter(|(key, it)| keep(key, it)).map(|(key, it)| (key, it.clone())).collect()
}

/// The first value of a header. Names are in lower case.
pub(crate) fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
}
