//! Reading other programs' messages by the rules that this crate's own clients and servers apply.
//!
//! This is for debuggers, which watch a conversation and take no part in it.

#[cfg(feature = "http")]
mod review;

#[cfg(feature = "http")]
pub use review::{Finding, Review, Topic};

use bytes::Bytes;

use crate::client::refusals::Suspicion;
use crate::legacy::{RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED};
use crate::model::ToolOutput;
use crate::wire::{self, Malformed, Message, Notification, Object, Raw, Reply, Request, method};
use crate::{Error, Limits, Outcome, Result};

/// One JSON-RPC message, with its id as it was written.
#[derive(Debug)]
pub enum Seen {
    /// A request, from either side.
    Request(Raw, Box<Request>),
    /// A notification.
    Notification(Notification),
    /// A response. One that is malformed counts as an error with no code.
    Response(Option<Raw>, Result<Reply>),
    /// Anything else that was meant as a message, and what is wrong with it.
    Malformed(Option<Raw>, Error),
}

/// The message, or those of a batch. JSON that was never meant as a message gives none.
pub fn messages(json: &Raw) -> Vec<Seen> {
    match wire::parse(Bytes::copy_from_slice(json.json().as_bytes())) {
        Ok(Message::Batch(batch)) => batch.into_iter().filter_map(seen).collect(),
        single => seen(single).into_iter().collect(),
    }
}

fn seen(message: Result<Message, Malformed>) -> Option<Seen> {
    Some(match message {
        Ok(Message::Request(id, request)) => Seen::Request(id, Box::new(request)),
        Ok(Message::Notification(notification)) => Seen::Notification(notification),
        Ok(Message::Response(id, result)) => Seen::Response(id, result),
        Ok(Message::Batch(_)) => return None,
        Err(malformed) if malformed.is_foreign() && !malformed.has_method => return None,
        Err(Malformed { id, error, is_response: true, .. }) => {
            Seen::Response(id, Err(Error::protocol(format!("The answer is malformed: {error}"))))
        }
        Err(Malformed { id, error, .. }) => Seen::Malformed(id, error),
    })
}

/// What a [`Client`](crate::Client) makes of this answer: a failed tool is an error too, and an
/// error has the most exact [`Outcome`] that its wording and the server's `tools` bear out.
pub fn judge(request: &Request, answer: Result<Reply>, tools: Option<&[Raw]>) -> Result<Reply> {
    let reply = answer.map_err(|error| match error.code() {
        _ if !request.may_ask() => error,
        Some(URL_ELICITATION_REQUIRED) => error.with_outcome(Outcome::InputRequired),
        Some(RESOURCE_NOT_FOUND) if request.method() == method::READ_RESOURCE => {
            error.with_outcome(Outcome::UnknownTool)
        }
        _ => error.refined(),
    })?;
    if request.method() != method::CALL_TOOL || !reply.is_true("isError") {
        return Ok(reply);
    }
    let output = ToolOutput::from(Object::from(reply));
    let suspicion = Suspicion::of(request.name(), &output);
    let error = Error::from_output(output);
    let arguments = request.arguments().cloned().unwrap_or(Raw::EMPTY_OBJECT);
    Err(match suspicion.zip(tools) {
        Some((suspicion, tools)) => suspicion.weigh(error, &arguments, tools, &Limits::default()),
        None => error,
    })
}
