//! A second look at a failed call, with the server's list at hand.
//!
//! Many servers report a tool that they don't have, or arguments that they refused, as a tool that
//! failed. The user would then look for a fault behind a tool that never ran.

use trunkline::model::Tool;
use trunkline::wire::Raw;
use trunkline::{Error, Outcome};

use crate::schema;

/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const LIKENESS: f64 = 0.7;

pub(super) fn may_improve(error: &Error) -> bool {
    matches!(error.outcome(), Outcome::ToolFailed | Outcome::UnknownTool)
}

/// The outcome changes only where the list and the server's own words agree.
pub(super) fn improve(error: Error, name: &str, arguments: &Raw, tools: &[Tool]) -> Error {
    let message = error.message().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if let Some(tool) = tools.iter().find(|tool| tool.name() == name) {
        let Err(fault) = schema::check(tool.input_schema(), arguments) else { return error };
        let error = error.with_detail("schema", fault.message());
        let was_refused = says(&["validation", "invalid argument", "invalid param"]);
        return if was_refused { error.with_outcome(Outcome::InvalidArguments) } else { error };
    }
    let is_missing = says(&["unknown tool", "not found"]) && says(&[&name.to_lowercase()]);
    let error = if is_missing { error.with_outcome(Outcome::UnknownTool) } else { error };
    match nearest(name, tools).filter(|_| error.outcome() == Outcome::UnknownTool) {
        Some(nearest) => error.with_detail("help", format!("did you mean {nearest:?}?")),
        None => error,
    }
}

/// The likeliest mistake is to leave out a gateway's prefix, and the next a slip of the fingers.
fn nearest(name: &str, tools: &[Tool]) -> Option<String> {
    let likeness = |listed: &str| match listed.strip_suffix(name) {
        Some(prefix) if prefix.ends_with("__") => 1.0,
        _ => strsim::normalized_damerau_levenshtein(name, listed),
    };
    let scored = tools.iter().map(|tool| (likeness(&tool.name()), tool));
    let (best, tool) = scored.max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    (best >= LIKENESS).then(|| tool.name().into_owned())
}
