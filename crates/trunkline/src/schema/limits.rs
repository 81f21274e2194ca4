//! The limits on checking a value, and on decoding a schema.

use serde_json::Value;

use crate::wire::Raw;
use crate::work::{self, Budget, Interrupted};

/// A check may take these steps, and more for each byte.
const BASE_STEPS: usize = 20_000_000;
const STEPS_PER_BYTE: usize = 32;

/// What compiling a schema costs for each byte. One with a pattern also has that parsed.
const COMPILE_STEPS: usize = 8;
const COMPILE_STEPS_WITH_PATTERNS: usize = 100;

/// The memory that a decoded schema may take. That is about a megabyte of ordinary text.
pub(super) const MAX_SCHEMA_BYTES: usize = 32 << 20;

/// What a decoded item or member takes.
pub(super) const BYTES_PER_PART: usize = 144;

pub(super) fn budget_for(json: &str) -> Budget {
    Budget::new(json.len().saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS))
}

/// Comes before compiling, most of which can't be interrupted.
pub(super) fn spend_on_compiling(schema: &Raw) -> Result<(), Interrupted> {
    let json = schema.json();
    work::spend(json.len().saturating_mul(COMPILE_STEPS))?;
    let steps = if json.contains("\"pattern") { COMPILE_STEPS_WITH_PATTERNS } else { 0 };
    work::spend(json.len().saturating_mul(steps))
}

pub(super) fn out_of_steps(budget: &Budget) -> String {
    format!(
        "checking the value takes more than the limit of {} steps; \
         send less at once, or simplify the schema",
        budget.limit()
    )
}

pub(super) fn too_large() -> String {
    format!("it takes more than the limit of {} MiB of memory", MAX_SCHEMA_BYTES >> 20)
}

pub(super) fn decode(schema: &Raw, nesting: usize) -> Result<Value, String> {
    if schema.nests_deeper_than(nesting) {
        return Err(format!("it nests past the limit of {nesting} levels"));
    }
    if decoded_bytes(schema) > MAX_SCHEMA_BYTES {
        return Err(too_large());
    }
    schema.decode().map_err(|error| error.to_string())
}

/// About the memory that it takes as a [`Value`].
pub(super) fn decoded_bytes(value: &Raw) -> usize {
    let bytes = |mark| match mark {
        b'{' | b'[' => 3 * BYTES_PER_PART,
        b',' => BYTES_PER_PART,
        _ => 0,
    };
    value.punctuation().map(bytes).fold(value.json().len(), usize::saturating_add)
}
