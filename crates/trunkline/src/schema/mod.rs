//! JSON Schema: checking values against one, reading its [`Shape`], and making one from a Rust type.
//!
//! A schema without `$schema` is read as draft 2020-12. Drafts 4, 6, 7 and 2019-09 are read as they
//! declare. A `$ref` never reaches the network or the disk, and `format` is only an annotation.
//!
//! A schema that isn't [plain](Schema::is_plain) needs the feature `full-schema`. So does
//! `LenientSchema`, which tolerates the faults in other programs' schemas.

pub(crate) mod derive;
mod faults;
mod fields;
#[cfg(feature = "full-schema")]
mod full;
#[cfg(feature = "full-schema")]
mod lenient;
mod limits;
pub(crate) mod mirror;
#[cfg(feature = "full-schema")]
mod pattern;
mod plain;
mod walk;

pub use fields::{Choice, Field, typed_argument};
#[cfg(feature = "full-schema")]
pub use lenient::{LenientSchema, Mended, Unchecked};
pub use mirror::MirroredArguments;
pub use walk::{Reference, Resolver, Shape, Subschemas};

use self::plain::Plain;
use crate::wire::{Raw, excerpt};
use crate::{Error, Limits, Outcome, Result};

const INTERRUPTED: &str = "compiling it was interrupted";

/// A compiled JSON Schema.
#[derive(Debug)]
pub struct Schema(Validator);

#[derive(Debug)]
enum Validator {
    Plain(Plain),
    #[cfg(feature = "full-schema")]
    Rewritten(Plain),
    #[cfg(feature = "full-schema")]
    Full(Box<full::Full>),
}

impl Schema {
    /// Compiles a schema, or says why it can't be used.
    ///
    /// It counts its steps with [`spend`](crate::work::spend), and fails if it is interrupted.
    pub fn compile(source: &Raw, limits: &Limits) -> Result<Self> {
        let unusable =
            |reason: &str| Error::protocol(format!("the schema is unusable: {}", excerpt(reason)));
        limits::spend_on_compiling(source).map_err(|_| unusable(INTERRUPTED))?;
        let schema = limits::decode(source, limits.nesting).map_err(|reason| unusable(&reason))?;
        match Plain::compile(&schema) {
            Ok(plain) => Ok(Self(Validator::Plain(plain))),
            #[cfg(feature = "full-schema")]
            Err(_) => match lenient::compile_exactly(&schema, source) {
                Some(rewritten) => Ok(Self(Validator::Rewritten(rewritten))),
                None => match full::Full::compile(&schema, source) {
                    Ok(full) => Ok(Self(Validator::Full(full.into()))),
                    Err(reason) => Err(unusable(&reason)),
                },
            },
            #[cfg(not(feature = "full-schema"))]
            Err(keyword) => Err(unusable(&format!(
                "its `{keyword}` is invalid, or needs more than a plain schema has; \
                 turn on the feature `full-schema` of the trunkline crate"
            ))),
        }
    }

    /// Whether it works without the feature `full-schema`.
    ///
    /// A plain schema is of draft 2020-12 or 7, and keeps to types, ranges, lengths, `required`,
    /// `properties`, `items`, listed scalars, branches and references within itself.
    pub fn is_plain(&self) -> bool {
        matches!(self.0, Validator::Plain(_))
    }

    /// Checks a value. One that doesn't fit is [`Outcome::InvalidArguments`], with a message that
    /// names each wrong field and repeats none of the values.
    ///
    /// No schema allows what JSON readers disagree on: a repeated key, half of a surrogate pair, or
    /// a number too large for a float.
    ///
    /// A check counts its steps with [`spend`](crate::work::spend). It fails if it is interrupted,
    /// or takes more than 20 million steps and 32 for each byte of the value.
    pub fn check(&self, value: &Raw) -> Result<()> {
        let checked = match &self.0 {
            Validator::Plain(plain) => plain.check(value.json()).map(drop),
            #[cfg(feature = "full-schema")]
            Validator::Rewritten(plain) => plain.check(value.json()).map(drop),
            #[cfg(feature = "full-schema")]
            Validator::Full(full) => full.check(value),
        };
        checked.map_err(invalid)
    }
}

fn invalid(why: String) -> Error {
    Error::new(Outcome::InvalidArguments, why)
}
