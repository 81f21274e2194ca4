//! The host's own record of one question, which holds whatever the model says.

use trunkline::wire::Raw;
use trunkline::{Outcome, Result};

use crate::Usage;

/// What came of one question.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Turn {
    /// The model's last words, or why there are none.
    pub answer: Result<String>,
    /// How many replies the model was asked for, without retries and servers' sampling.
    pub model_calls: usize,
    /// The calls that the model proposed, in its order, but for those of a reply that met a limit.
    pub calls: Vec<CallRecord>,
    /// The tokens of those replies, and of servers' sampling.
    pub usage: Usage,
}

impl Turn {
    /// The calls that failed and were not put right. Show them with the answer.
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
    /// It failed, and a call that the model made after hearing so succeeded in its place.
    pub is_put_right: bool,
}

impl CallRecord {
    pub(crate) fn is_failure(&self) -> bool {
        self.outcome != Outcome::Ok && !self.is_put_right
    }
}
