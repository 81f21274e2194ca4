//! Estimates the cost of listing a value's validation errors.
//!
//! Finding that a value is invalid is cheap. Listing its errors tries every branch of each `anyOf`
//! and `oneOf` on everything below it. For a recursive schema that doubles with each level, and
//! each error may copy its part of the value.

use serde_json::Value;

use crate::schema::walk::{self, Resolver};

/// Pairs of a subschema and a part of the value that may be tried.
const MAX_STEPS: usize = 20_000;

/// Bytes that may be copied if each step copies the whole value.
const MAX_BYTES: usize = 64 << 20;

/// Members and items that may be looked at while counting.
const MAX_VISITS: usize = 1_000_000;

/// What counting and then listing may cost together.
pub(super) const STEPS: usize = MAX_VISITS;

/// `size` is the length of the value's text.
pub(in crate::schema) fn can_list_faults(root: &Value, value: &Value, size: usize) -> bool {
    let (resolver, budget) = (Resolver::new(root), MAX_STEPS.min(MAX_BYTES / size.max(1)));
    let (mut steps, mut next, mut visits) = (vec![(root, value)], 0, 0);
    while let Some(&(schema, value)) = steps.get(next) {
        next += 1;
        let is_affordable = walk::steps(&resolver, schema, value, |schemas, part| {
            steps.extend(schemas.iter().map(|schema| (*schema, part)));
            visits += 1 + schema["patternProperties"].as_object().map_or(0, |it| it.len());
            steps.len() <= budget && visits <= MAX_VISITS
        });
        if !is_affordable {
            return false;
        }
    }
    true
}
