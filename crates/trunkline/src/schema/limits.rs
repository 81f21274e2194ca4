//! The limits on checking a value, and on decoding a schema.

use serde_json::Value;

use crate::wire::Raw;
use crate::work::Budget;

/// A check may take these steps, and more for each byte. Real schemas need about two for each.
const BASE_STEPS: usize = 20_000_000;
const STEPS_PER_BYTE: usize = 32;

/// The memory that a decoded schema may take. That is about a megabyte of ordinary text.
pub(super) const MAX_SCHEMA_BYTES: usize = 32 << 20;

pub(super) fn budget_for(json: &str) -> Budget {
    Budget::new(json.len().saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS))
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
    if decoded_bytes(schema.json()) > MAX_SCHEMA_BYTES {
        return Err(too_large());
    }
    schema.decode().map_err(|error| error.to_string())
}

/// About the memory that valid JSON takes as a [`Value`].
pub(super) fn decoded_bytes(json: &str) -> usize {
    let (mut bytes, mut in_string, mut is_escaped) = (json.len(), false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => bytes = bytes.saturating_add(320),
            b',' | b':' => bytes = bytes.saturating_add(96),
            _ => {}
        }
    }
    bytes
}
