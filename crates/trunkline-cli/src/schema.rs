//! Helpers for a server's schema, which may be missing or unusable.

use serde_json::Value;
use trunkline::Limits;
use trunkline::schema::Schema;
use trunkline::wire::Raw;

/// A missing or unreadable schema becomes `null`, which has no fields.
pub(crate) fn decode(schema: Option<&Raw>) -> Value {
    schema.and_then(|schema| schema.decode().ok()).unwrap_or_default()
}

/// A value whose schema is missing or unusable is left for its server to judge.
pub(crate) fn check(schema: Option<&Raw>, value: &Raw) -> trunkline::Result<()> {
    let schema = schema.and_then(|schema| Schema::compile(schema, &Limits::default()).ok());
    schema.map_or(Ok(()), |schema| schema.check(value))
}
