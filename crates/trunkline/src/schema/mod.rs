//! JSON Schema: checking values against one, and making one from a Rust type.
//!
//! A schema without `$schema` is read as draft 2020-12. Drafts 4, 6, 7 and 2019-09 are read as they
//! declare. A `$ref` never reaches the network or the disk, and `format` is only an annotation.

pub(crate) mod derive;
pub(crate) mod mirror;
mod typing;

use std::fmt::Write;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

pub use mirror::MirroredArguments;
pub use typing::typed_argument;

use crate::wire::{Raw, excerpt};
use crate::{Error, Limits, Outcome, Result};

/// Faults named in one message. The rest would bury them.
const FAULTS_SHOWN: usize = 10;

/// A compiled JSON Schema.
#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// Compiles a schema, or says why it can't be used.
    pub fn compile(schema: &Raw, limits: &Limits) -> Result<Self> {
        let unusable =
            |reason: &str| Error::protocol(format!("the schema is unusable: {}", excerpt(reason)));
        if schema.nests_deeper_than(limits.nesting) {
            return Err(unusable(&format!("it nests past the limit of {} levels", limits.nesting)));
        }
        let schema: Value = schema.decode().map_err(|error| unusable(&error.to_string()))?;
        let options = jsonschema::options().offline().should_validate_formats(false);
        options.build(&schema).map(Self).map_err(|error| unusable(&describe(&error)))
    }

    /// Decodes a value that fits. One that doesn't is [`Outcome::InvalidArguments`], with a message
    /// that names each wrong field and repeats none of the values.
    pub fn check(&self, value: &Raw) -> Result<Value> {
        let value = value.decode().map_err(|error| invalid(error.to_string()))?;
        if self.0.is_valid(&value) {
            return Ok(value);
        }
        let mut faults = self.0.iter_errors(&value);
        let shown: Vec<_> = faults.by_ref().take(FAULTS_SHOWN).map(|it| describe(&it)).collect();
        let more = if faults.next().is_some() { "; and more" } else { "" };
        Err(invalid(shown.join("; ") + more))
    }
}

fn invalid(message: String) -> Error {
    Error::new(Outcome::InvalidArguments, message)
}

fn describe(error: &ValidationError<'_>) -> String {
    let mut field = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let fault = match error.kind() {
        ValidationErrorKind::Required { property } => {
            let dot = if field.is_empty() { "" } else { "." };
            let _ = write!(field, "{dot}{}", property.as_str().unwrap_or_default());
            format!("`{field}` is required")
        }
        _ if field.is_empty() => error.masked_with("the value").to_string(),
        ValidationErrorKind::AdditionalProperties { .. } | ValidationErrorKind::Constant { .. } => {
            format!("`{field}`: {}", error.masked())
        }
        _ => {
            let quoted = format!("`{field}`");
            let fault = error.masked_with(quoted.as_str()).to_string();
            if fault.contains(&quoted) { fault } else { format!("{quoted}: {fault}") }
        }
    };
    excerpt(&fault).into_owned()
}
