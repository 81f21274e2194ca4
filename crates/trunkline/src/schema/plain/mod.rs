//! The built-in validator for plain schemas. It works on the JSON text, and needs no `jsonschema`.
//!
//! Plain schemas are what Rust types and elicitation forms give, and nearly all that real servers
//! list. Policy trusts validation, so a schema is plain only if every keyword in it is understood,
//! is valid, and means the same in the draft that it declares.

mod check;
mod compile;
#[cfg(all(debug_assertions, feature = "full-schema"))]
mod cross_check;
mod explain;
mod keywords;
mod value;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::check::Checker;
pub(super) use self::value::JsonType;
use self::value::{Canonical, Number};
use crate::wire::{Node, Raw};

/// A schema and its subschemas, each as the rules that it sets. The root is the first.
#[derive(Debug)]
pub(super) struct Plain {
    schemas: Vec<Vec<Rule>>,
    #[cfg(all(debug_assertions, feature = "full-schema"))]
    cross_check: cross_check::CrossCheck,
}

/// A subschema's index in a [`Plain`].
type SchemaId = usize;

const ROOT: SchemaId = 0;

/// What a keyword demands. A `fault` is what to say of a value that breaks it, after its name.
#[derive(Debug)]
enum Rule {
    Never,
    Type(Vec<JsonType>),
    Listed { choices: BTreeSet<Canonical<'static>>, fault: String },
    Bound { limit: Number, allowed: fn(Ordering) -> bool, fault: String },
    Size { of: JsonType, limit: u64, allowed: fn(Ordering) -> bool, fault: String },
    Required { in_order: Vec<String>, names: BTreeSet<String> },
    Unique,
    Members(Members),
    Items { first: Vec<SchemaId>, rest: Option<SchemaId> },
    AllOf(Vec<SchemaId>),
    AnyOf(Vec<SchemaId>),
    OneOf(Vec<SchemaId>),
    Not(SchemaId),
    Ref(SchemaId),
}

#[derive(Debug, Default)]
struct Members {
    named: BTreeMap<String, SchemaId>,
    /// For a map with integer keys: the sign that a key may start with, and the values' schema.
    numbered: Option<(&'static str, SchemaId)>,
    others: Option<SchemaId>,
}

impl Plain {
    fn new(schemas: Vec<Vec<Rule>>, _source: &Value) -> Self {
        Self {
            schemas,
            #[cfg(all(debug_assertions, feature = "full-schema"))]
            cross_check: cross_check::CrossCheck::new(_source),
        }
    }

    #[cfg(feature = "full-schema")]
    pub(super) fn anything() -> Self {
        Self::new(vec![Vec::new()], &Value::Bool(true))
    }

    /// Says why a value doesn't fit, if it doesn't. `value` is `source`, parsed.
    pub(super) fn check(&self, value: Node<'_>, source: &Raw) -> Result<(), String> {
        let mut checker = Checker::new(self);
        let fits = checker.fits(ROOT, value);
        if checker.gave_up() {
            return Err("the value is too large to check against this schema".into());
        }
        #[cfg(all(debug_assertions, feature = "full-schema"))]
        self.cross_check.assert_agrees(source, fits);
        if fits { Ok(()) } else { Err(explain::faults(checker, value, source.json().len())) }
    }
}

impl Rule {
    /// The subschemas that it applies to the value itself, and not to a part of it.
    fn branches(&self) -> &[SchemaId] {
        match self {
            Self::AllOf(ids) | Self::AnyOf(ids) | Self::OneOf(ids) => ids,
            Self::Not(id) | Self::Ref(id) => std::slice::from_ref(id),
            _ => &[],
        }
    }
}

impl Members {
    fn schema_of(&self, key: &str) -> Option<SchemaId> {
        let numbered = |&(sign, id): &(&str, SchemaId)| {
            let digits = key.strip_prefix(sign).unwrap_or(key);
            (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some(id)
        };
        self.named.get(key).copied().or_else(|| numbered(self.numbered.as_ref()?)).or(self.others)
    }
}
