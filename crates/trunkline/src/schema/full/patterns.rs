//! Matching names against the keys of `patternProperties`, as the validator does.

use std::collections::HashMap;

use antidote::Mutex;
use jsonschema::{PatternOptions, Validator};
use serde_json::json;

/// Compiling one takes far longer than the rest of a walk.
const MAX_PATTERNS: usize = 32;

#[derive(Debug, Default)]
pub(in crate::schema) struct Patterns(Mutex<HashMap<String, Option<Validator>>>);

impl Patterns {
    /// `None` for a pattern that is invalid, may take more than linear time, or is one too many.
    pub(in crate::schema) fn matches(&self, pattern: &str, name: &str) -> Option<bool> {
        let mut compiled = self.0.lock();
        if compiled.len() < MAX_PATTERNS && !compiled.contains_key(pattern) {
            let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
            compiled.insert(pattern.into(), options.build(&json!({ "pattern": pattern })).ok());
        }
        Some(compiled.get(pattern)?.as_ref()?.is_valid(&name.into()))
    }
}
