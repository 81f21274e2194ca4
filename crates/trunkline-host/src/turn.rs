//! The host's own record of one question, which holds whatever the model says.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use trunkline::wire::Raw;
use trunkline::{Outcome, Result};

use crate::Usage;

/// How alike two names are, from 0 to 1, when one is taken for a slip of the other.
const ALIKE: f64 = 0.6;

/// What came of one question.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Turn {
    /// The model's last words, or why there are none.
    pub answer: Result<String>,
    /// How many replies the model was asked for, without retries and servers' sampling.
    pub model_calls: usize,
    /// Every call that the model proposed, in its order.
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

    fn is_repeated_by(&self, later: &Call) -> bool {
        // Such a call may now have run twice.
        self.outcome != Outcome::OutcomeUnknown
            && self.call.tool == later.tool
            && changes(&self.call, later).is_some_and(|changes| changes.is_empty())
    }

    fn is_corrected_by(&self, later: &Call) -> bool {
        let (call, detail) = (&self.call, &self.detail);
        match self.outcome {
            Outcome::InvalidArguments => call.tool == later.tool,
            Outcome::UnknownTool => {
                let (wrong, right) = (call.tool.to_lowercase(), later.tool.to_lowercase());
                right.ends_with(&format!("__{wrong}"))
                    || strsim::normalized_damerau_levenshtein(&wrong, &right) >= ALIKE
                    || (members(call).is_some_and(|it| !it.is_empty())
                        && members(call) == members(later))
            }
            // Other arguments may be other work, unless the failure blamed each one that changed.
            Outcome::ToolFailed if call.tool == later.tool => {
                changes(call, later).is_some_and(|changes| {
                    changes.iter().all(|(key, old)| names(detail, key) || names(detail, old))
                })
            }
            _ => false,
        }
    }
}

/// Marks what a successful call puts right, among the calls of each earlier reply. If it repeats a
/// failed call, it is no correction of another. It stands for at most one call of a reply.
pub(crate) fn put_right(earlier: &mut [Vec<CallRecord>], success: &Call) {
    let repeats = |record: &CallRecord| record.is_failure() && record.is_repeated_by(success);
    let is_repeat = earlier.iter().flatten().any(repeats);
    for reply in earlier {
        let mended = reply.iter_mut().filter(|record| match record.outcome {
            _ if is_repeat && repeats(record) => true,
            Outcome::ToolFailed if is_repeat => false,
            _ => record.is_failure() && record.is_corrected_by(success),
        });
        let distance = |record: &&mut CallRecord| {
            changes(&record.call, success).map_or(usize::MAX, |changes| changes.len())
        };
        if let Some(nearest) = mended.min_by_key(distance) {
            nearest.is_put_right = true;
        }
    }
}

fn members(call: &Call) -> Option<Map<String, Value>> {
    call.arguments.decode().ok()
}

/// Each argument that differs, with the text of its earlier value.
fn changes(earlier: &Call, later: &Call) -> Option<BTreeMap<String, String>> {
    let (old, new) = (members(earlier)?, members(later)?);
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Some(changed.map(|key| (key.clone(), old.get(key).map(text).unwrap_or_default())).collect())
}

/// Whether `text` holds `words`, and not as a part of longer ones.
fn names(text: &str, words: &str) -> bool {
    let stands_alone = |(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + words.len()..].starts_with(char::is_alphanumeric)
    };
    !words.is_empty() && text.match_indices(words).any(stands_alone)
}
