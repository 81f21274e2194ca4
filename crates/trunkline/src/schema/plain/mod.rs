//! Plain schemas, which are checked on the JSON text and need no general validator.
//!
//! They are what Rust types and the protocol's forms give, and nearly all that real servers list.
//! Policy trusts validation, so a schema is plain only if every keyword in it is understood, is
//! valid, and means the same in the draft that it declares.

mod check;
mod compile;
mod explain;
mod keywords;
mod value;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use self::check::Checker;
pub(super) use self::value::Kind;
use self::value::{Canonical, Number};
use crate::wire::Node;

/// A schema and its subschemas, each as the rules that it sets. The root is the first.
#[derive(Debug)]
pub(super) struct Plain(Vec<Vec<Rule>>);

/// A subschema's place in a [`Plain`].
type Id = usize;

const ROOT: Id = 0;

/// What a keyword demands. A `fault` is what to say of a value that breaks it, after its name.
#[derive(Debug)]
enum Rule {
    Never,
    Type(Vec<Kind>),
    Listed { choices: BTreeSet<Canonical<'static>>, fault: String },
    Bound { limit: Number, allowed: fn(Ordering) -> bool, fault: String },
    Size { of: Kind, limit: u64, allowed: fn(Ordering) -> bool, fault: String },
    Required { in_order: Vec<String>, names: BTreeSet<String> },
    Unique,
    Members(Members),
    Items { first: Vec<Id>, rest: Option<Id> },
    AllOf(Vec<Id>),
    AnyOf(Vec<Id>),
    OneOf(Vec<Id>),
    Not(Id),
    Ref(Id),
}

#[derive(Debug, Default)]
struct Members {
    named: BTreeMap<String, Id>,
    /// For a map with integer keys: the sign that a key may start with, and the values' schema.
    numbered: Option<(&'static str, Id)>,
    others: Option<Id>,
}

impl Plain {
    #[cfg(feature = "full-schema")]
    pub(super) fn anything() -> Self {
        Self(vec![Vec::new()])
    }

    /// Says why a value doesn't fit, if it doesn't. `size` is the length of its text.
    pub(super) fn check(&self, value: Node<'_>, size: usize) -> Result<(), String> {
        let mut checker = Checker::new(self);
        let fits = checker.fits(ROOT, value);
        match checker.gave_up() {
            true => Err("the value is too large to check against this schema".into()),
            false if fits => Ok(()),
            false => Err(explain::faults(checker, value, size)),
        }
    }
}

impl Rule {
    /// The subschemas that it applies to the value itself, and not to a part of it.
    fn branches(&self) -> &[Id] {
        match self {
            Self::AllOf(ids) | Self::AnyOf(ids) | Self::OneOf(ids) => ids,
            Self::Not(id) | Self::Ref(id) => std::slice::from_ref(id),
            _ => &[],
        }
    }
}

impl Members {
    fn schema_of(&self, key: &str) -> Option<Id> {
        let numbered = |&(sign, id): &(&str, Id)| {
            let digits = key.strip_prefix(sign).unwrap_or(key);
            (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some(id)
        };
        self.named.get(key).copied().or_else(|| numbered(self.numbered.as_ref()?)).or(self.others)
    }
}
