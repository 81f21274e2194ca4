//! Schemas that aren't plain, which the `jsonschema` crate checks on a decoded value.

mod error_cost;
pub(super) mod matching;

use std::collections::BTreeSet;
use std::fmt::Write;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, ValidationOptions, Validator};
use serde_json::Value;

pub(super) use self::error_cost::can_list_faults;
use self::matching::MatchState;
use super::faults::{self, UNEXPLAINED};
use crate::wire::Raw;

#[derive(Debug)]
pub(super) struct Full {
    validator: Validator,
    source: Raw,
    backtracks: bool,
}

impl Full {
    /// `schema` is `source`, decoded.
    pub(super) fn compile(
        options: ValidationOptions<'_>,
        schema: &Value,
        source: &Raw,
    ) -> Result<Self, String> {
        let options = options.offline().should_validate_formats(false);
        let validator = options.build(schema).map_err(|error| describe(&error))?;
        let backtracks = source.json().contains(matching::BACKTRACKING);
        Ok(Self { validator, source: source.clone(), backtracks })
    }

    /// Says why a value doesn't fit. If it does, gives the texts that a pattern left unmatched.
    pub(super) fn check(&self, value: &Raw) -> Result<BTreeSet<String>, String> {
        let size = value.json().len();
        let value: Value = value.decode().map_err(|error| error.to_string())?;
        let state = |is_utf16| MatchState::new(self.backtracks.then_some(&value), is_utf16);
        for is_utf16 in [false, true] {
            match state(is_utf16).run(|| self.validator.is_valid(&value)) {
                (true, done) => return Ok(done.unmatched),
                (false, done) if done.depends_on_the_flag => {}
                _ => break,
            }
        }
        let (why, _) = state(false).run(|| self.explain(&value, size));
        Err(if why.is_empty() { UNEXPLAINED.into() } else { why })
    }

    fn explain(&self, value: &Value, size: usize) -> String {
        if self.source.decode().is_ok_and(|schema| can_list_faults(&schema, value, size)) {
            return faults::list(self.validator.iter_errors(value).map(|it| describe(&it)));
        }
        // Without branches, finding the first fault costs no more than checking did.
        let branches = ["\"anyOf\"", "\"oneOf\""].iter().any(|it| self.source.json().contains(it));
        match (!branches).then(|| self.validator.validate(value)) {
            Some(Err(first)) => faults::list(std::iter::once(describe(&first))),
            _ => UNEXPLAINED.into(),
        }
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let mut field = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            let dot = if field.is_empty() { "" } else { "." };
            let _ = write!(field, "{dot}{}", property.as_str().unwrap_or_default());
            format!("`{field}` is required")
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }
            if !context.is_empty() =>
        {
            faults::alternatives(context.iter().filter_map(|faults| faults.first()).map(describe))
        }
        _ if field.is_empty() => error.masked_with("the value").to_string(),
        ValidationErrorKind::Constant { expected_value } => {
            format!("`{field}` must be {expected_value}")
        }
        ValidationErrorKind::Enum { options } => format!("`{field}` must be one of {options}"),
        ValidationErrorKind::AdditionalProperties { .. } => {
            format!("`{field}`: {}", error.masked())
        }
        _ => {
            let quoted = format!("`{field}`");
            let fault = error.masked_with(quoted.as_str()).to_string();
            if fault.contains(&quoted) { fault } else { format!("{quoted}: {fault}") }
        }
    }
}
