//! The JSON-RPC envelope.

use super::{Notification, Raw, Reply, Request, code};
use crate::{Error, Result};

/// A request id as it was written: a string or an integer.
pub(crate) type Id = Raw;

/// A JSON-RPC message, for a tool that reads the traffic of others. An endpoint never sees one.
/// Each id is the JSON that was written.
#[derive(Debug)]
pub enum Message {
    /// A request from either side, after its id.
    Request(Raw, Request),
    /// A notification.
    Notification(Notification),
    /// A response. An error may have no id, if the request's couldn't be read.
    Response(Option<Raw>, Result<Reply>),
    /// A batch, which only revision 2025-03-26 allows.
    Batch(Vec<Result<Message, Malformed>>),
}

/// What could be learned from input that isn't a valid [`Message`].
#[derive(Debug)]
pub struct Malformed {
    /// Its id, if that could be read.
    pub id: Option<Raw>,
    /// What is wrong, as the error to answer it with.
    pub error: Error,
    /// It had a `method`, so its id is the sender's own and not one that it is answering.
    pub has_method: bool,
    /// It had a `result` or an `error` and no method. Answering it could start an endless exchange.
    pub is_response: bool,
    pub(super) has_jsonrpc: bool,
}

impl Malformed {
    /// Whether it is JSON that was never meant as a message, such as a line of a structured log.
    pub fn is_foreign(&self) -> bool {
        let answers_a_call = self.is_response && self.id.is_some();
        self.error.code() != Some(code::PARSE_ERROR) && !self.has_jsonrpc && !answers_a_call
    }
}

impl Message {
    /// Parses a message or a batch, with the checks that this crate's transports apply.
    pub fn parse(json: &str) -> Result<Self, Malformed> {
        super::parse(json.to_owned().into())
    }

    /// The approximate length of its JSON text.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Request(_, request) => request.params().size(),
            Self::Notification(notification) => notification.params().size(),
            Self::Response(_, result) => result_size(result),
            Self::Batch(messages) => messages.iter().flatten().map(Self::size).sum(),
        }
    }

    /// Whether nothing follows this on the stream of the request that it answers.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Response(..) | Self::Batch(_))
    }
}

pub(crate) fn count_requests(message: &Result<Message, Malformed>) -> usize {
    match message {
        Ok(Message::Batch(messages)) => messages.iter().map(count_requests).sum(),
        other => matches!(other, Ok(Message::Request(..))).into(),
    }
}

/// The approximate length of a result or an error as JSON.
pub(crate) fn result_size(result: &Result<Reply>) -> usize {
    match result {
        Ok(reply) => reply.size(),
        Err(error) => error.message().len() + error.data().map_or(0, |data| data.json().len()),
    }
}
