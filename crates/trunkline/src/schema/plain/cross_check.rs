//! In debug builds, compares verdicts of the built-in validator with those of `jsonschema`.

use std::sync::OnceLock;

use serde_json::Value;

use crate::schema::full::{Check, KeyPatterns, can_list_faults, options};
use crate::schema::limits::budget_for;

/// Larger values and schemas would make tests slow.
const MAX_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct CrossCheck {
    json: Option<String>,
    /// Compiled at the first check, since most listed tools are never called.
    reference: OnceLock<Option<(Value, jsonschema::Validator)>>,
}

impl CrossCheck {
    pub(super) fn new(schema: &Value) -> Self {
        let json = Some(schema.to_string()).filter(|it| it.len() <= MAX_BYTES);
        Self { json, reference: OnceLock::new() }
    }

    /// Skips a value that might take `jsonschema` long.
    pub(super) fn assert_agrees(&self, json: &str, fits: bool) {
        let Some(source) = self.json.as_ref().filter(|_| json.len() <= MAX_BYTES) else { return };
        let reference = self.reference.get_or_init(|| {
            let schema = serde_json::from_str(source).ok()?;
            KeyPatterns::of(&schema).ok()?;
            let validator = options(|_| Ok(())).build(&schema).ok()?;
            Some((schema, validator))
        });
        let (Some((schema, reference)), Ok(value)) = (reference, serde_json::from_str(json)) else {
            return;
        };
        if can_list_faults(schema, &value, json.len()) {
            let check = Check::start(budget_for(json));
            let agrees = reference.is_valid(&value) == fits || check.within_limits().is_err();
            assert!(agrees, "`jsonschema` differs on a value for {schema}");
        }
    }
}
