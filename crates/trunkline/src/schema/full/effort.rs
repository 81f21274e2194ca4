//! Whether it is affordable to say why a value doesn't fit.
//!
//! Learning that it doesn't is cheap. Listing its faults tries every branch of each `anyOf` and
//! `oneOf` on everything below it, which for a recursive schema doubles with each level, and each
//! fault may copy its part of the value. So the work is counted before it is done.

use serde_json::Value;

use crate::schema::walk::{self, Resolver};

/// Pairs of a subschema and a part of the value that may be tried.
const STEPS: usize = 20_000;

/// Bytes that may be copied if each step copies the whole value.
const BYTES: usize = 64 << 20;

/// Members and items that may be looked at while counting.
const LOOKS: usize = 1_000_000;

/// `size` is the length of the value's text.
pub(super) fn can_list_faults(root: &Value, value: &Value, size: usize) -> bool {
    let (resolver, budget) = (Resolver::new(root), STEPS.min(BYTES / size.max(1)));
    let (mut steps, mut next, mut looks) = (vec![(root, value)], 0, 0);
    while let Some(&(schema, value)) = steps.get(next) {
        next += 1;
        let is_affordable = walk::steps(&resolver, schema, value, |schemas, part| {
            steps.extend(schemas.iter().map(|schema| (*schema, part)));
            looks += 1 + schema["patternProperties"].as_object().map_or(0, |it| it.len());
            steps.len() <= budget && looks <= LOOKS
        });
        if !is_affordable {
            return false;
        }
    }
    true
}
