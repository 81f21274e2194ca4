//! Parses the messages in a record, as the SDK's own clients and servers would.

use trunkline::wire::{Malformed, Message, Raw};
use trunkline::{Error, Outcome};

/// The message, or those of a batch. JSON that was never meant as a message gives none, and a
/// malformed response counts as an error with no code.
pub(super) fn messages(json: &Raw) -> Vec<Result<Message, Malformed>> {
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
