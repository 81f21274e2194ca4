//! Validation against another program's schema, as far as that schema is usable.
//!
//! Real servers list schemas that break the meta-schema, and real clients send `"5"` for 5 and
//! `null` for what they leave out. They tolerate each other, so a proxy between them must too.

mod backtracking;
mod keywords;
mod mend;
mod patterns;
mod repair;
mod rewrite;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

pub use self::mend::Mended;
use self::patterns::Patterns;
use self::repair::Findings;
use super::full::Full;
use super::plain::Plain;
use super::{Schema, Validator, faults};
use crate::wire::Raw;
use crate::{Limits, Result};

/// A schema that always compiles: what can't be used is skipped, and the rest is checked.
///
/// Skipping never makes a value invalid. Patterns are matched as JavaScript matches them.
///
/// ```
/// use serde_json::json;
/// use trunkline::Limits;
/// use trunkline::schema::LenientSchema;
///
/// let count = json!({ "type": "integer", "required": true });
/// let schema = json!({ "properties": { "count": count } }).into();
/// let schema = LenientSchema::for_arguments(&schema, &Limits::default());
/// assert!(schema.faults().unwrap().contains("properties.count.required"));
///
/// let mended = schema.mend(&json!({ "count": "5" }).into());
/// assert_eq!(mended.converted.unwrap().json(), r#"{"count":5}"#);
/// ```
#[derive(Debug)]
pub struct LenientSchema {
    schema: Schema,
    usable: Raw,
    faults: Option<String>,
    is_portable: bool,
    unchecked: Unchecked,
    nesting: usize,
}

impl LenientSchema {
    /// Compiles what can be used of `source`.
    pub fn new(source: &Raw, limits: &Limits) -> Self {
        Self::compile(source, limits, None)
    }

    /// For a tool's `inputSchema`. Arguments are an object, whatever type its root names.
    pub fn for_arguments(source: &Raw, limits: &Limits) -> Self {
        let mut root = source.object().unwrap_or_default();
        match root.remove("type") {
            Some(kind) if !kind.json().to_lowercase().contains("object") => {
                Self::compile(&root.into(), limits, Some("`type` isn't \"object\"".into()))
            }
            _ => Self::new(source, limits),
        }
    }

    /// What was skipped or read as an older draft, in one line. It may quote the schema.
    pub fn faults(&self) -> Option<&str> {
        self.faults.as_deref()
    }

    /// The valid schema that values are checked against.
    pub fn usable(&self) -> &Raw {
        &self.usable
    }

    /// Whether the source, as it is, compiles in Ajv, the official TypeScript client's validator,
    /// whatever other schemas that has compiled.
    pub fn is_portable(&self) -> bool {
        self.is_portable
    }

    /// As [`Schema::check`].
    pub fn check(&self, value: &Raw) -> Result<()> {
        self.schema.check(value)
    }

    fn compile(source: &Raw, limits: &Limits, fault: Option<String>) -> Self {
        let nesting = limits.nesting.min(Limits::MAX_NESTING);
        let compiled = super::decode(source, limits).and_then(|root| match Plain::compile(&root) {
            Ok(plain) if !keywords::has_contradiction(&root) => {
                Ok((Validator::Plain(plain), source.clone(), Findings::default()))
            }
            _ => repaired(&root),
        });
        let (validator, usable, found) = compiled.unwrap_or_else(|reason| {
            let faults = vec![format!("all of it is unusable: {reason}")];
            let found =
                Findings { faults, is_unportable: true, unchecked: Unchecked::everything() };
            (Validator::Plain(Plain::anything()), json!({}).into(), found)
        });
        let unchecked = if fault.is_some() { Unchecked::everything() } else { found.unchecked };
        let faults = faults::list(fault.into_iter().chain(found.faults));
        let (faults, is_portable) =
            (Some(faults).filter(|it| !it.is_empty()), !found.is_unportable);
        Self { schema: Schema(validator), usable, faults, is_portable, unchecked, nesting }
    }
}

fn repaired(root: &Value) -> Result<(Validator, Raw, Findings), String> {
    let mut patterns = Patterns::default();
    let (schema, found) = repair::repair(root, &mut patterns);
    let usable = Raw::from(&schema);
    let validator = match Plain::compile(&schema) {
        Ok(plain) => Validator::Plain(plain),
        Err(_) => Validator::Full(Full::compile(patterns.options(), &schema, &usable)?.into()),
    };
    Ok((validator, usable, found))
}

/// The arguments that weren't fully validated, because a part of their schema was unusable.
///
/// A policy can distrust them. The default is none.
#[derive(Debug, Clone, Default)]
pub struct Unchecked {
    /// The only arguments that were fully validated. `None` stands for all.
    except: Option<Arc<BTreeSet<String>>>,
    texts: BTreeSet<String>,
}

impl Unchecked {
    /// For arguments that weren't validated at all.
    pub fn everything() -> Self {
        Self { except: Some(Arc::default()), texts: BTreeSet::new() }
    }

    /// Whether any argument's schema was skipped or loosened, in whole or in part.
    pub fn has_arguments(&self) -> bool {
        self.except.is_some()
    }

    /// Whether this argument's schema may have been skipped or loosened.
    pub fn has_argument(&self, name: &str) -> bool {
        self.except.as_ref().is_some_and(|checked| !checked.contains(name))
    }

    /// The strings, at any depth, that cost too much to match against their pattern.
    pub fn texts(&self) -> &BTreeSet<String> {
        &self.texts
    }
}
