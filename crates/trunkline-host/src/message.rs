//! A conversation in no provider's format.

use std::ops::AddAssign;

use serde_json::Value;

use crate::model::Thoughts;

#[derive(Debug, Clone)]
pub(crate) enum Message {
    User(Vec<Part>),
    Assistant(Reply),
    /// One for each proposal of the reply before it, in the same order.
    Results(Vec<Told>),
}

/// Content that the provider is known to accept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    Text(String),
    Image { media_type: &'static str, base64: String },
}

/// One whole reply of the model.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) proposals: Vec<Proposal>,
    pub(crate) usage: Usage,
    /// The model stopped at its limit on output, not at the end of what it had to say.
    pub(crate) is_cut_short: bool,
    pub(crate) thoughts: Thoughts,
}

/// A call that the model would like made.
#[derive(Debug, Clone)]
pub(crate) struct Proposal {
    pub(crate) id: String,
    /// The name under which the tool was offered, if the model got that right.
    pub(crate) name: String,
    /// As the model wrote them, which may not be JSON.
    pub(crate) arguments: String,
}

/// What the model is told of one proposal.
#[derive(Debug, Clone)]
pub(crate) struct Told {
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
