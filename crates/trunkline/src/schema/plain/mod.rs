//! The built-in validator. It works on the JSON text, and counts its steps.
//!
//! Plain schemas are what Rust types and elicitation forms give, and nearly all that real servers
//! list. Policy trusts validation, so a schema is plain only if every keyword in it is understood,
//! is valid, and means the same in the draft that it declares.
//!
//! Any other schema is first rewritten by `lenient`. What that gives is valid, is of one draft, and
//! may have the [`Extended`] keywords too.

mod branches;
mod check;
mod compile;
#[cfg(all(debug_assertions, feature = "full-schema"))]
mod cross_check;
#[cfg(feature = "full-schema")]
mod decimal;
mod explain;
#[cfg(feature = "full-schema")]
mod extended;
mod keywords;
mod value;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::branches::Branches;
use self::check::Checker;
#[cfg(feature = "full-schema")]
pub(super) use self::compile::is_draft_7;
#[cfg(feature = "full-schema")]
use self::extended::Extended;
pub(super) use self::value::JsonType;
use self::value::{Canonical, Number};
use super::limits::{budget_for, out_of_steps};
use crate::wire::Tree;

/// A schema and its subschemas, each as the rules that it sets. The root is the first.
#[derive(Debug)]
pub(super) struct Plain {
    schemas: Vec<Vec<Rule>>,
    /// Whether references may lead in a circle at one level of a value.
    may_loop: bool,
    /// Whether a value may also fit as JavaScript matches patterns without the `u` flag.
    #[cfg(feature = "full-schema")]
    pub(super) allows_utf16: bool,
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
    Listed {
        choices: BTreeSet<Canonical<'static>>,
        composites: Vec<Value>,
        fault: String,
    },
    Bound {
        limit: Number,
        allowed: fn(Ordering) -> bool,
        fault: String,
    },
    Size {
        of: JsonType,
        limit: u64,
        allowed: fn(Ordering) -> bool,
        fault: String,
    },
    Required(Required),
    Unique,
    Members(Members),
    Items {
        first: Vec<SchemaId>,
        rest: Option<SchemaId>,
    },
    AllOf(Vec<SchemaId>),
    AnyOf(Branches),
    OneOf(Branches),
    Not(SchemaId),
    Ref(SchemaId),
    #[cfg(feature = "full-schema")]
    Extended(Box<Extended>),
}

#[derive(Debug)]
struct Required {
    in_order: Vec<String>,
    names: BTreeSet<String>,
}

#[derive(Debug, Default)]
struct Members {
    named: BTreeMap<String, SchemaId>,
    /// For a map with integer keys: the sign that a key may start with, and the values' schema.
    numbered: Option<(&'static str, SchemaId)>,
    #[cfg(feature = "full-schema")]
    patterns: Vec<(super::pattern::Pattern, SchemaId)>,
    others: Option<SchemaId>,
}

/// For a value that fits, the texts in it that cost too much to match against a pattern.
type Unmatched = BTreeSet<String>;

impl Plain {
    fn new(schemas: Vec<Vec<Rule>>, _source: &Value) -> Self {
        Self {
            schemas,
            may_loop: false,
            #[cfg(feature = "full-schema")]
            allows_utf16: false,
            #[cfg(all(debug_assertions, feature = "full-schema"))]
            cross_check: cross_check::CrossCheck::new(_source),
        }
    }

    #[cfg(feature = "full-schema")]
    pub(super) fn anything() -> Self {
        Self::new(vec![Vec::new()], &Value::Bool(true))
    }

    /// Says why valid JSON doesn't fit, if it doesn't.
    pub(super) fn check(&self, json: &str) -> Result<Unmatched, String> {
        self.run(json, true)?.ok_or_else(String::new)
    }

    /// Like [`Plain::check`], but a value that only doesn't fit is `None`, which is quicker.
    #[cfg(feature = "full-schema")]
    pub(super) fn fits(&self, json: &str) -> Result<Option<Unmatched>, String> {
        self.run(json, false)
    }

    fn run(&self, json: &str, explains: bool) -> Result<Option<Unmatched>, String> {
        let budget = budget_for(json);
        let tree = Tree::of(json, &budget)?;
        let mut checker = Checker::new(self, &budget);
        let fits = checker.fits(ROOT, tree.root());
        #[cfg(all(debug_assertions, feature = "full-schema"))]
        if !budget.is_stopped() && checker.matcher.unmatched.is_empty() {
            self.cross_check.assert_agrees(json, fits);
        }
        #[cfg(feature = "full-schema")]
        let fits = fits || self.allows_utf16 && checker.fits_as_utf16(tree.root());
        if budget.is_stopped() {
            let limit = checker.too_deep();
            #[cfg(feature = "full-schema")]
            let limit = limit.or_else(|| checker.matcher.passed_limit());
            return Err(limit.unwrap_or_else(|| out_of_steps(&budget)));
        }
        match (fits, explains) {
            #[cfg(feature = "full-schema")]
            (true, _) => Ok(Some(checker.matcher.unmatched)),
            #[cfg(not(feature = "full-schema"))]
            (true, _) => Ok(Some(Unmatched::new())),
            (false, true) => Err(explain::faults(checker, tree.root())),
            (false, false) => Ok(None),
        }
    }
}

impl Rule {
    /// The subschemas that it applies to the value itself, and not to a part of it.
    fn branches(&self) -> &[SchemaId] {
        match self {
            Self::AllOf(ids) => ids,
            Self::AnyOf(branches) | Self::OneOf(branches) => &branches.all,
            Self::Not(id) | Self::Ref(id) => std::slice::from_ref(id),
            _ => &[],
        }
    }
}

impl Members {
    /// By `properties`, or as an integer.
    fn schema_of(&self, key: &str) -> Option<SchemaId> {
        let numbered = |&(sign, id): &(&str, SchemaId)| {
            let digits = key.strip_prefix(sign).unwrap_or(key);
            (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some(id)
        };
        self.named.get(key).copied().or_else(|| numbered(self.numbered.as_ref()?))
    }
}
