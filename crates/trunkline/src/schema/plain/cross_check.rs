//! In debug builds, compares each verdict of the plain validator with that of `jsonschema`.

use std::sync::OnceLock;

use serde_json::Value;

use crate::schema::full::can_list_faults;
use crate::wire::Raw;

#[derive(Debug)]
pub(super) struct CrossCheck {
    schema: Value,
    /// Compiled at the first check, since most listed tools are never called.
    reference: OnceLock<Option<jsonschema::Validator>>,
}

impl CrossCheck {
    pub(super) fn new(schema: &Value) -> Self {
        Self { schema: schema.clone(), reference: OnceLock::new() }
    }

    /// Skips a value that might take `jsonschema` exponential time, as it doesn't memoise.
    pub(super) fn assert_agrees(&self, value: &Raw, fits: bool) {
        let Self { schema, reference } = self;
        let is_affordable = |it: &Value| can_list_faults(schema, it, value.json().len());
        let Some(value) = value.decode().ok().filter(is_affordable) else { return };
        let options = || jsonschema::options().offline().should_validate_formats(false);
        let reference = reference.get_or_init(|| options().build(schema).ok());
        let expected = reference.as_ref().map(|it| it.is_valid(&value));
        assert_eq!(Some(fits), expected, "`jsonschema` differs on a value for {schema}");
    }
}
