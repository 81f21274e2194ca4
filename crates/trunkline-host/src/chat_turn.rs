//! The host's record of one question and its calls. It doesn't rely on what the model reports.

use trunkline::wire::Raw;
use trunkline::{Outcome, Result};

use crate::Usage;

/// The outcome of one question: the answer, and every call made for it.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct ChatTurn {
    /// The model's final answer, or the error that ended the turn.
    pub answer: Result<String>,
    /// How many replies the model was asked for, without retries and servers' sampling.
    pub model_calls: usize,
    /// The calls that the model proposed, in its order, except those of a reply that hit a limit.
    pub calls: Vec<CallRecord>,
    /// The tokens of those replies, and of servers' sampling.
    pub usage: Usage,
}

impl ChatTurn {
    /// The calls that failed and were not corrected. Show them with the answer.
    pub fn failures(&self) -> impl Iterator<Item = &CallRecord> {
        self.calls.iter().filter(|record| record.is_failure())
    }
}

/// A call that the model proposed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What the user calls the server. It is empty if there is no such tool.
    pub server: String,
    /// The tool's name as listed or, if there is no such tool, as the model wrote it.
    pub tool: String,
    /// What is sent. If the model's arguments weren't JSON, a string of what it wrote.
    pub arguments: Raw,
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallRecord {
    /// Which call.
    pub call: Call,
    /// The layer that ended it.
    pub outcome: Outcome,
    /// What went wrong, if anything did.
    pub detail: String,
    /// The call failed, and the model then made a successful call in its place.
    pub is_corrected: bool,
}

impl CallRecord {
    pub(crate) fn is_failure(&self) -> bool {
        self.outcome != Outcome::Ok && !self.is_corrected
    }
}
