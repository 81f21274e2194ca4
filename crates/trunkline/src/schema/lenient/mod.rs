//! Validation against another program's schema, as far as that schema is usable.
//!
//! Real servers list schemas that break the meta-schema, and real clients send `"5"` for 5 and
//! `null` for what they leave out. They tolerate each other, so a proxy between them must too.

mod keywords;
mod mend;
mod mend_hints;
mod patterns;
mod repair;
mod rewrite;
mod unchecked;

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::Value;

pub use self::mend::Mended;
pub(super) use self::patterns::Patterns;
use self::repair::{Findings, repair};
pub use self::unchecked::Unchecked;
use super::plain::{Plain, is_draft_7};
use super::{faults, invalid, limits};
use crate::wire::Raw;
use crate::work::{self, Cache};
use crate::{Limits, Result};

const CACHE_BYTES: usize = 16 << 20;

/// By [`LenientSchema::id`].
static COMPILED: LazyLock<Cache<Compiled>> = LazyLock::new(|| Cache::new(CACHE_BYTES));

/// A schema that always compiles: what can't be used is skipped, and the rest is checked.
///
/// Skipping never makes a value invalid. Patterns are matched as JavaScript matches them.
///
/// Making one costs nothing. It is compiled when a value is checked, into a cache of 16 MiB that the
/// whole process shares.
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
    id: u64,
    source: Raw,
    is_for_arguments: bool,
    nesting: usize,
    report: OnceLock<Report>,
    usable: OnceLock<Raw>,
}

#[derive(Debug)]
struct Report {
    faults: Option<Box<str>>,
    is_portable: bool,
}

struct Compiled {
    id: u64,
    validator: Plain,
    usable: Raw,
    unchecked: Unchecked,
}

/// The usable part of a schema.
enum Usable {
    Whole(Plain, Raw),
    Repaired(Value),
}

impl LenientSchema {
    /// For what can be used of `source`.
    pub fn new(source: &Raw, limits: &Limits) -> Self {
        Self {
            id: work::unique_id(),
            source: source.clone(),
            is_for_arguments: false,
            nesting: limits.nesting.min(Limits::MAX_NESTING),
            report: OnceLock::new(),
            usable: OnceLock::new(),
        }
    }

    /// For a tool's `inputSchema`. Arguments are an object, whatever type its root names.
    pub fn for_arguments(source: &Raw, limits: &Limits) -> Self {
        let mut schema = Self::new(source, limits);
        schema.is_for_arguments = true;
        schema
    }

    /// What was skipped or read as an older draft, in one line. It may quote the schema.
    pub fn faults(&self) -> Option<&str> {
        self.report().faults.as_deref()
    }

    /// The valid schema that values are checked against.
    pub fn usable(&self) -> &Raw {
        self.usable.get_or_init(|| match self.read().0 {
            Usable::Whole(_, source) => source,
            Usable::Repaired(schema) => schema.into(),
        })
    }

    /// Whether the source, as it is, compiles in Ajv, the official TypeScript client's validator,
    /// whatever other schemas that has compiled.
    pub fn is_portable(&self) -> bool {
        self.report().is_portable
    }

    /// As [`Schema::check`](super::Schema::check).
    pub fn check(&self, value: &Raw) -> Result<()> {
        self.compiled()?.validator.check(value.json()).map(drop).map_err(invalid)
    }

    fn report(&self) -> &Report {
        self.report.get_or_init(|| {
            let Findings { faults, is_unportable, .. } = self.read().1;
            let faults = (!faults.is_empty()).then(|| faults::list(faults.into_iter()).into());
            Report { faults, is_portable: !is_unportable }
        })
    }

    /// It fails only if it is interrupted, and then before it starts.
    fn compiled(&self) -> Result<Arc<Compiled>> {
        let compiled = COMPILED.get(self.id, |it| it.id == self.id).or_else(|| {
            limits::spend_on_compiling(&self.source).ok()?;
            let compiled = Compiled::new(self.id, self.read());
            let bytes = limits::decoded_bytes(&compiled.usable) + compiled.usable.json().len();
            Some(COMPILED.insert(self.id, compiled, bytes))
        });
        compiled.ok_or_else(|| invalid("the check was interrupted".into()))
    }

    fn read(&self) -> (Usable, Findings) {
        self.try_read().unwrap_or_else(|reason| {
            let faults = vec![format!("all of it is unusable: {reason}")];
            let found =
                Findings { faults, is_unportable: true, unchecked: Unchecked::everything() };
            (Usable::Whole(Plain::anything(), Raw::EMPTY_OBJECT), found)
        })
    }

    fn try_read(&self) -> Result<(Usable, Findings), String> {
        let mut root = limits::decode(&self.source, self.nesting)?;
        let is_no_object = |kind: &Value| !kind.to_string().to_lowercase().contains("object");
        let is_mistyped = self.is_for_arguments && root.get("type").is_some_and(is_no_object);
        if let Some(keywords) = root.as_object_mut().filter(|_| is_mistyped) {
            keywords.retain(|keyword, _| keyword != "type");
        }
        let (usable, mut found) = match Plain::compile(&root) {
            Ok(plain) if !keywords::has_contradiction(&root) => {
                let source = if is_mistyped { Raw::from(&root) } else { self.source.clone() };
                (Usable::Whole(plain, source), Findings::default())
            }
            _ => {
                let (schema, found) = repair(&root, Patterns::default())?;
                (Usable::Repaired(schema), found)
            }
        };
        if is_mistyped {
            found.faults.insert(0, "`type` isn't \"object\"".into());
            found.unchecked = Unchecked::everything();
        }
        Ok((usable, found))
    }
}

impl Drop for LenientSchema {
    fn drop(&mut self) {
        COMPILED.remove(self.id);
    }
}

impl Compiled {
    fn new(id: u64, (usable, Findings { unchecked, .. }): (Usable, Findings)) -> Self {
        let schema = match usable {
            Usable::Whole(validator, usable) => return Self { id, validator, usable, unchecked },
            Usable::Repaired(schema) => schema,
        };
        let compiled = Plain::compile_rewritten(&schema);
        debug_assert!(compiled.is_ok(), "repairing left {compiled:?} in {schema}");
        let Ok(mut validator) = compiled else {
            let (usable, unchecked) = (Raw::EMPTY_OBJECT, Unchecked::everything());
            return Self { id, validator: Plain::anything(), usable, unchecked };
        };
        validator.allows_utf16 = true;
        Self { id, validator, usable: schema.into(), unchecked }
    }
}

/// For a strict check of a schema that isn't plain. `None` unless the schema is valid, and means
/// just the same when it is rewritten. `root` is `source`, decoded.
pub(super) fn compile_exactly(root: &Value, source: &Raw) -> Option<Plain> {
    let count = |keyword: &str| source.json().matches(&format!("\"{keyword}\"")).count();
    // What these mean depends on the draft, or on the way that led to them.
    let differs = count("$schema") > usize::from(root.get("$schema").is_some())
        || count("$dynamicRef") + count("$recursiveRef") > 0
        || is_draft_7(root)? && count("contentEncoding") + count("contentMediaType") > 0;
    if differs || jsonschema::meta::options().validate(root).is_err() {
        return None;
    }
    let (schema, found) = repair(root, Patterns::strict()).ok()?;
    let is_exact = found.faults.is_empty() && !found.unchecked.has_arguments();
    is_exact.then(|| Plain::compile_rewritten(&schema).ok())?
}
