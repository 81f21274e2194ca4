//! Strict checks with the few schemas that can't be rewritten exactly, such as those of draft 4.
//! The `jsonschema` crate does them on a decoded value, and can't be interrupted.

mod error_cost;

use std::fmt::Write;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::Value;

pub(super) use self::error_cost::can_list_faults;
use super::faults::{self, UNEXPLAINED};
use super::limits::{BYTES_PER_PART, budget_for, decoded_bytes, out_of_steps};
use super::pattern::{BACKTRACKING, Matcher, Pattern, Syntax};
use crate::wire::{Raw, Tree};

/// The memory that a decoded value may take.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Full {
    validator: Validator,
    source: Raw,
    subschemas: usize,
}

impl Full {
    /// `schema` is `source`, decoded.
    pub(super) fn compile(schema: &Value, source: &Raw) -> Result<Self, String> {
        let validator = options().build(schema).map_err(|error| describe(&error))?;
        Ok(Self {
            validator,
            source: source.clone(),
            subschemas: source.json().matches('{').count(),
        })
    }

    /// Says why a value doesn't fit, if it doesn't.
    pub(super) fn check(&self, value: &Raw) -> Result<(), String> {
        let (json, budget) = (value.json(), budget_for(value.json()));
        Tree::of(json, &budget)?;
        let bytes = decoded_bytes(value);
        if bytes > MAX_BYTES {
            return Err(format!(
                "checking the value takes more than the limit of {} MiB of memory; \
                 send less at once, or write the schema in draft 2020-12",
                MAX_BYTES >> 20
            ));
        }
        // It remembers what references lead to, so no subschema meets a part twice.
        if !budget.spend((1 + bytes / BYTES_PER_PART).saturating_mul(self.subschemas)) {
            return Err(out_of_steps(&budget));
        }
        let value: Value = value.decode().map_err(|error| error.to_string())?;
        if self.validator.is_valid(&value) {
            return Ok(());
        }
        let why = budget.spend(error_cost::STEPS).then(|| self.explain(&value, json.len()));
        Err(why.filter(|it| !it.is_empty()).unwrap_or_else(|| UNEXPLAINED.into()))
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

/// Patterns are matched as the built-in validator matches them.
pub(super) fn options() -> ValidationOptions<'static> {
    let options = jsonschema::options().offline().should_validate_formats(false);
    ["pattern", BACKTRACKING].into_iter().fold(options, |options, keyword| {
        options.with_keyword(keyword, |_, source, _| {
            match source.as_str().filter(|it| Syntax::parse_strictly(it).is_some()) {
                Some(source) => Ok(Box::new(Pattern::new(source, false))),
                None => Err(ValidationError::custom(format!("{source} is not a usable pattern"))),
            }
        })
    })
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let fault = || format!("the text does not match \"{}\"", self.source);
        self.is_valid(value).then_some(()).ok_or_else(|| ValidationError::custom(fault()))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        value.as_str().is_none_or(|text| Matcher::default().matches(self, text, &budget_for(text)))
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
