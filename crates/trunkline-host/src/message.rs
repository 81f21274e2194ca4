//! The messages of a conversation, independent of any provider's format.

use std::ops::AddAssign;

use serde_json::{Value, json};
use trunkline::wire::Raw;

use crate::model::Reasoning;

#[derive(Debug, Clone)]
pub(crate) enum Message {
    User(Vec<Part>),
    Assistant(Reply),
    /// One for each proposal of the reply before it, in the same order.
    Results(Vec<CallResult>),
}

impl Message {
    /// A message that a server wrote. No provider takes an image from the assistant.
    pub(crate) fn of(is_assistant: bool, parts: Vec<Part>) -> Self {
        if is_assistant {
            Self::Assistant(Reply { text: Part::text_of(&parts), ..Reply::default() })
        } else {
            Self::User(parts)
        }
    }
}

/// Content that the provider is known to accept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    Text(String),
    Image { media_type: &'static str, base64: String },
}

impl Part {
    pub(crate) fn text_of(parts: &[Self]) -> String {
        let text = |part: &Self| match part {
            Self::Text(text) => text.clone(),
            Self::Image { media_type, .. } => format!("[An image, {media_type}]"),
        };
        parts.iter().map(text).collect::<Vec<_>>().join("\n")
    }
}

/// One whole reply of the model.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) proposals: Vec<ProposedCall>,
    pub(crate) usage: Usage,
    /// The model stopped at its limit on output tokens.
    pub(crate) is_truncated: bool,
    pub(crate) reasoning: Reasoning,
}

/// A call that the model would like made.
#[derive(Debug, Clone)]
pub(crate) struct ProposedCall {
    pub(crate) id: String,
    /// The name under which the tool was offered, if the model got that right.
    pub(crate) name: String,
    /// As the model wrote them, which may not be JSON.
    pub(crate) arguments: String,
}

impl ProposedCall {
    /// Its arguments if they are JSON, and otherwise a string of them.
    pub(crate) fn written(&self) -> Raw {
        Raw::parse(&self.arguments).unwrap_or_else(|_| self.arguments.as_str().into())
    }
}

/// The result of one proposed call, as it is sent to the model.
#[derive(Debug, Clone)]
pub(crate) struct CallResult {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) is_error: bool,
    pub(crate) parts: Vec<Part>,
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// A name that every provider accepts.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The schema of its arguments, in the provider's dialect.
    pub parameters: Value,
}

impl ToolSpec {
    /// The tool as JSON, with its schema under the key that the provider uses.
    pub(crate) fn declaration(&self, schema_key: &str) -> Value {
        json!({ "name": self.name, "description": self.description, schema_key: self.parameters })
    }
}

/// Tokens, as the provider counted them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// All that the model read, cached or not.
    pub input: u64,
    /// The part of `input` that came from the provider's prompt cache.
    pub cached: u64,
    /// What the model wrote.
    pub output: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.output = self.output.saturating_add(other.output);
    }
}
