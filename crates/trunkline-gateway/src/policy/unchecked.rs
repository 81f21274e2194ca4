//! Arguments whose type nothing has checked.
//!
//! Validation refuses `"yes"` for a boolean. Where the schema was skipped it doesn't, and a server
//! may well take that for `true`, while to Cedar the two are only unequal.

use cedar_policy::pst::{BinaryOp, Expr, Var};
use trunkline::schema::Shape;
use trunkline::wire::Raw;

use super::datum::Datum;
use super::native::constant;
use super::reads::children;
use super::types;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Number,
    Text,
    Set,
    Record,
}

/// The kinds of value that one test compares arguments with.
pub(super) struct Expected {
    /// Of its literals, and of what is inside them.
    scalars: Vec<Kind>,
    /// If it asks for equality with a set or a record.
    whole: Option<Kind>,
}

impl Expected {
    pub(super) fn by(test: &Expr) -> Self {
        let whole = match test {
            Expr::BinaryOp { op: BinaryOp::Eq | BinaryOp::NotEq, left, right } => {
                [left, right].into_iter().find_map(|side| match **side {
                    Expr::Set(_) => Some(Kind::Set),
                    Expr::Record(_) => Some(Kind::Record),
                    _ => None,
                })
            }
            _ => None,
        };
        let mut scalars = Vec::new();
        gather_scalars(test, &mut scalars);
        Self { scalars, whole }
    }

    /// Whether a server may convert `value` to what the test looks for. `is_single` says that it is
    /// compared as one value, and `first` is the test's first argument.
    pub(super) fn is_missed_by(
        &self,
        value: &Datum,
        shape: &Shape<'_>,
        is_single: bool,
        first: &Datum,
    ) -> bool {
        let (kind, is_declared) = (Kind::of(value), types::is_declared(value, shape));
        let is_misshapen = match self.whole {
            Some(whole) => kind != whole,
            None => is_single && matches!(kind, Kind::Set | Kind::Record),
        };
        (is_misshapen && !is_declared) || self.has_stray_part(value, shape, first)
    }

    fn has_stray_part(&self, value: &Datum, shape: &Shape<'_>, first: &Datum) -> bool {
        match value {
            Datum::Set(items) => {
                let shape = shape.item(shape.positions());
                items.iter().any(|item| self.has_stray_part(item, &shape, first))
            }
            Datum::Record(members) => {
                members.iter().any(|(key, it)| self.has_stray_part(it, &shape.member(key), first))
            }
            _ if types::is_declared(value, shape) => false,
            Datum::Text(text) if spells_json(text.as_str()) => true,
            _ if self.scalars.is_empty() => {
                first.find_scalar(&mut Some).is_some_and(|it| Kind::of(it) != Kind::of(value))
            }
            _ => !self.scalars.contains(&Kind::of(value)),
        }
    }
}

impl Kind {
    fn of(value: &Datum) -> Self {
        match value {
            Datum::Bool(_) => Self::Bool,
            Datum::Long(_) | Datum::Decimal(_) => Self::Number,
            Datum::Text(_) => Self::Text,
            Datum::Set(_) => Self::Set,
            Datum::Record(_) => Self::Record,
        }
    }
}

fn gather_scalars(expr: &Expr, found: &mut Vec<Kind>) {
    let kind = match expr {
        Expr::Like { .. } => Some(Kind::Text),
        Expr::GetAttr { expr, .. } if **expr == Expr::Var(Var::Principal) => Some(Kind::Text),
        _ => constant(expr).as_ref().map(Kind::of),
    };
    match kind.filter(|it| !matches!(it, Kind::Set | Kind::Record)) {
        Some(kind) if found.contains(&kind) => {}
        Some(kind) => found.push(kind),
        None => children(expr).into_iter().for_each(|child| gather_scalars(child, found)),
    }
}

fn spells_json(text: &str) -> bool {
    text.trim_start().starts_with(['[', '{', '"']) && Raw::parse(text).is_ok()
}
