//! A request's result.

use std::ops::{Deref, DerefMut};

use serde::Serialize;

use super::{Object, Raw};
use crate::model::{Ask, ToolOutput};
use crate::{Error, Outcome, Result};

const COMPLETE: Raw = Raw::literal("\"complete\"");
/// In one round. Each is a question to a person or a model.
const MAX_ASKS: usize = 100;

/// A result: complete, asking for input, or of an extension's type. It derefs to its members.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Reply(pub(crate) Object);

impl Reply {
    /// A complete result with these members.
    pub fn complete(members: impl Into<Object>) -> Self {
        let mut members = members.into();
        members.insert_default("resultType", COMPLETE);
        Self(members)
    }

    /// Asks the client to answer `asks` and to retry with the answers and `state`.
    pub fn input_required<K: AsRef<str>>(
        asks: impl IntoIterator<Item = (K, Ask)>,
        state: Option<&str>,
    ) -> Self {
        let mut members = Object::new().with("resultType", "input_required");
        let asks = Object::from_iter(asks);
        if !asks.is_empty() {
            members.insert("inputRequests", asks);
        }
        if let Some(state) = state {
            members.insert("requestState", state);
        }
        Self(members)
    }

    /// Whether this is the final result.
    pub fn is_complete(&self) -> bool {
        self.text("resultType").is_none_or(|kind| kind == "complete")
    }

    /// Whether the server needs answers before it can finish.
    pub fn needs_input(&self) -> bool {
        self.text("resultType").is_some_and(|kind| kind == "input_required")
    }

    /// The asks of a result that needs input, by their keys.
    pub fn asks(&self) -> Result<Vec<(String, Ask)>> {
        let Some(asks) = self.get("inputRequests") else { return Ok(Vec::new()) };
        let malformed = || Error::protocol("the server's inputRequests is not a map of requests");
        let asks = asks.object().ok_or_else(malformed)?;
        if asks.iter().count() > MAX_ASKS {
            return Err(Error::protocol(format!(
                "the server asks more at once than the limit of {MAX_ASKS} inputRequests"
            )));
        }
        asks.iter()
            .map(|(key, ask)| Ok((key.to_owned(), Ask::read(ask).ok_or_else(malformed)?)))
            .collect()
    }

    /// What this result means for the call.
    pub fn outcome(&self) -> Outcome {
        if self.needs_input() { Outcome::InputRequired } else { ToolOutput::outcome_of(self) }
    }
}

impl From<Reply> for Object {
    fn from(reply: Reply) -> Self {
        reply.0
    }
}

impl Deref for Reply {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl DerefMut for Reply {
    fn deref_mut(&mut self) -> &mut Object {
        &mut self.0
    }
}
