//! Strict checks with the few schemas that can't be rewritten exactly, such as those of draft 4.
//! The `jsonschema` crate does them on a decoded value, and can't be interrupted.

mod error_cost;
mod key_patterns;
mod text_patterns;

use std::fmt::Write;

use antidote::Mutex;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

pub(super) use self::error_cost::can_list_faults;
pub(super) use self::key_patterns::KeyPatterns;
pub(super) use self::text_patterns::{Check, options};
use super::INTERRUPTED;
use super::faults::{self, UNEXPLAINED};
use super::lenient::Patterns;
use super::limits::{BYTES_PER_PART, budget_for, decoded_bytes, out_of_steps};
use crate::wire::{Raw, Tree};
use crate::work;

/// The memory that a decoded value may take.
const MAX_BYTES: usize = 64 << 20;

/// What compiling costs at the least. Its first time for a draft takes milliseconds.
const COMPILE_STEPS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Full {
    validator: Validator,
    keys: KeyPatterns,
    source: Raw,
    subschemas: usize,
}

impl Full {
    /// `schema` is `source`, decoded.
    pub(super) fn compile(schema: &Value, source: &Raw) -> Result<Self, String> {
        work::spend(COMPILE_STEPS).map_err(|_| INTERRUPTED)?;
        let (keys, patterns) = (KeyPatterns::of(schema)?, Mutex::new(Patterns::strict()));
        let options = options(move |pattern| patterns.lock().admit(pattern));
        let options = options.with_pattern_options(KeyPatterns::options());
        let validator = options.build(schema).map_err(|error| describe(&error))?;
        Ok(Self {
            validator,
            keys,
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
        let check = Check::start(budget);
        check.with(|matcher, budget| self.keys.spend_on(&value, matcher, budget))?;
        let is_valid = self.validator.is_valid(&value);
        check.within_limits()?;
        if is_valid {
            return Ok(());
        }
        let explains = check.with(|_, budget| _ = budget.spend(error_cost::STEPS)).is_ok();
        let why = explains.then(|| self.explain(&value, json.len()));
        let why = why.filter(|it| !it.is_empty() && check.within_limits().is_ok());
        Err(why.unwrap_or_else(|| UNEXPLAINED.into()))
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
