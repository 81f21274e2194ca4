//! Parses the messages in a record, as the SDK's own clients and servers would.

use trunkline::wire::{Malformed, Message, Notification, Raw, Reply, Request};
use trunkline::{Error, Outcome, Result};

pub(super) enum Parsed {
    Request(Raw, Box<Request>),
    Notification(Notification),
    /// A malformed response counts as an error with no code.
    Response(Option<Raw>, Result<Reply>),
    Malformed(Option<Raw>, Error),
}

/// The message, or those of a batch. JSON that was never meant as a message gives none.
pub(super) fn messages(json: &Raw) -> Vec<Parsed> {
    match Message::parse(json.json()) {
        Ok(Message::Batch(batch)) => batch.into_iter().filter_map(parsed).collect(),
        single => parsed(single).into_iter().collect(),
    }
}

fn parsed(message: Result<Message, Malformed>) -> Option<Parsed> {
    Some(match message {
        Ok(Message::Request(id, request)) => Parsed::Request(id, Box::new(request)),
        Ok(Message::Notification(notification)) => Parsed::Notification(notification),
        Ok(Message::Response(id, result)) => Parsed::Response(id, result),
        Ok(Message::Batch(_)) => return None,
        Err(malformed) if malformed.is_foreign() && !malformed.has_method => return None,
        Err(Malformed { id, error, is_response: true, .. }) => {
            let message = format!("The answer is malformed: {error}");
            Parsed::Response(id, Err(Error::new(Outcome::Protocol, message)))
        }
        Err(Malformed { id, error, .. }) => Parsed::Malformed(id, error),
    })
}
