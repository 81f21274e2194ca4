//! Patterns with lookarounds or backreferences, matched within a budget.
//!
//! They may take exponential time. A text that the budget doesn't cover passes, so the keyword is
//! only sound where passing can't make a value invalid.

use std::cell::Cell;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

/// Stands in place of `pattern`.
pub(in crate::schema) const KEYWORD: &str = "backtrackingPattern";

const MAX_BACKTRACKS: usize = 10_000;
/// For one value. Each step back may read the rest of its text again.
const MAX_BYTES: usize = 4096;
/// What a match is charged beside its text, which bounds their number.
const BYTES_PER_MATCH: usize = 16;

thread_local! {
    /// The validator hands a keyword no state, and checks a value on one thread.
    static BYTES_LEFT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn renew_budget() {
    BYTES_LEFT.set(MAX_BYTES);
}

pub(in crate::schema) struct BacktrackingPattern(Validator);

impl BacktrackingPattern {
    pub(in crate::schema) fn compile(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let engine = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let options = jsonschema::options().with_pattern_options(engine);
        options.build(&json!({ "pattern": pattern })).map(Self)
    }
}

impl<'i> Keyword<'i> for BacktrackingPattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let cost = value.as_str().map(|text| text.len() + BYTES_PER_MATCH);
        let Some(left) = cost.and_then(|cost| BYTES_LEFT.get().checked_sub(cost)) else {
            return Ok(());
        };
        BYTES_LEFT.set(left);
        match self.0.validate(value).as_ref().map_err(ValidationError::kind) {
            Err(ValidationErrorKind::Pattern { pattern }) => {
                Err(ValidationError::custom(format!("the text does not match \"{pattern}\"")))
            }
            _ => Ok(()),
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.validate(value).is_ok()
    }
}
