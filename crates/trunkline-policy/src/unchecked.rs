//! Arguments whose type validation didn't check.
//!
//! Validation refuses `"yes"` for a boolean. Where the schema was skipped it doesn't, and a server
//! may well take that for `true`, while to Cedar the two are only unequal.

use cedar_policy::pst::{BinaryOp, Expr, UnaryOp, Var};
use serde_json::Value;
use trunkline::schema::{Shape, Unchecked};
use trunkline::wire::Raw;

use super::budget;
use super::syntax::{children, constant, context_path};
use super::types::schema_types;
use super::value::{CedarValue, Type};

/// Which of the arguments weren't validated, under one reading.
#[derive(Clone, Copy)]
pub(super) struct Unvalidated<'a> {
    pub(super) schema: Option<&'a Value>,
    pub(super) unchecked: Option<&'a Unchecked>,
    /// The arguments in which a default was filled in. Defaults are never validated.
    pub(super) filled: &'a [String],
}

/// The schema of a value that wasn't validated.
pub(super) struct UncheckedSchema<'a> {
    shape: Shape<'a>,
    /// Whether validation skipped a part of it. That part may have narrowed a list of types.
    is_skipped: bool,
}

impl<'a> Unvalidated<'a> {
    pub(super) fn has_unmatched_text(&self, value: &CedarValue) -> bool {
        let Some(texts) = self.unchecked.map(Unchecked::texts).filter(|it| !it.is_empty()) else {
            return false;
        };
        let is_unmatched = |it: &CedarValue| {
            let CedarValue::Text(text) = it else { return false };
            budget::spend(text.as_str().len() / 16).is_err() || texts.contains(text.as_str())
        };
        value.find_scalar(&mut |it| is_unmatched(it).then_some(())).is_some()
    }

    /// `keys` is a path from `context`. `None` if the value there was validated.
    pub(super) fn at(&self, keys: &[String]) -> Option<UncheckedSchema<'a>> {
        let name = keys.get(1);
        let is_skipped = (self.unchecked)
            .is_some_and(|it| name.map_or(it.has_arguments(), |name| it.has_argument(name)));
        let is_filled = self.filled.iter().any(|it| name.is_none_or(|name| name == it));
        let arguments = Shape::of(self.schema.filter(|_| is_skipped || is_filled)?);
        let shape = keys.iter().skip(1).fold(arguments, |shape, key| shape.member(key));
        Some(UncheckedSchema { shape, is_skipped })
    }
}

impl UncheckedSchema<'_> {
    /// Whether the schema allows the value's type, so that the server won't convert it.
    fn declares(&self, value: &CedarValue) -> bool {
        let types = schema_types(&self.shape);
        (!self.is_skipped || types.len() == 1) && types.contains(&value.kind())
    }
}

/// The types that one test compares arguments with.
pub(super) struct ExpectedTypes {
    /// The types of its scalar literals, at any depth.
    scalars: Vec<Type>,
    /// If it asks for equality with a set or a record.
    whole: Option<Type>,
    /// For each argument's path, how deeply the value that it is compared with nests.
    levels: Vec<(Vec<String>, usize)>,
}

impl ExpectedTypes {
    pub(super) fn by(test: &Expr) -> Self {
        let whole = match test {
            Expr::BinaryOp { op: BinaryOp::Eq | BinaryOp::NotEq, left, right } => {
                [left, right].into_iter().find_map(|side| match **side {
                    Expr::Set(_) => Some(Type::Set),
                    Expr::Record(_) => Some(Type::Record),
                    _ => None,
                })
            }
            _ => None,
        };
        let (mut scalars, mut levels) = (Vec::new(), Vec::new());
        gather_scalars(test, &mut scalars);
        scalars.extend(scalars.contains(&Type::Decimal).then_some(Type::Integer));
        gather_levels(test, 0, &mut levels);
        Self { scalars, whole, levels }
    }

    /// Whether a server may convert the `value` at `keys` to what the test looks for. `first` is the
    /// test's first argument.
    pub(super) fn is_mistyped(
        &self,
        keys: &[String],
        value: &CedarValue,
        unchecked: &UncheckedSchema<'_>,
        first: &CedarValue,
    ) -> bool {
        let levels = self.levels.iter().find(|(own, _)| own == keys).map_or(0, |it| it.1);
        (self.whole.is_some_and(|whole| value.kind() != whole) && !unchecked.declares(value))
            || self.has_mistyped_part(value, unchecked, levels, first)
    }

    fn has_mistyped_part(
        &self,
        value: &CedarValue,
        unchecked: &UncheckedSchema<'_>,
        levels: usize,
        first: &CedarValue,
    ) -> bool {
        let (shape, inner) = (&unchecked.shape, levels.saturating_sub(1));
        match value {
            _ if budget::spend(5).is_err() => true,
            CedarValue::Set(_) | CedarValue::Record(_)
                if levels == 0 && !unchecked.declares(value) =>
            {
                true
            }
            CedarValue::Set(items) => {
                // A set has no positions to tell a tuple's items by.
                let shape = if shape.positions() == 0 { shape.item(0) } else { Shape::default() };
                let unchecked = UncheckedSchema { shape, ..*unchecked };
                items.iter().any(|item| self.has_mistyped_part(item, &unchecked, inner, first))
            }
            CedarValue::Record(members) => members.iter().any(|(key, it)| {
                let unchecked = UncheckedSchema { shape: shape.member(key), ..*unchecked };
                self.has_mistyped_part(it, &unchecked, inner, first)
            }),
            _ if unchecked.declares(value) => false,
            CedarValue::Text(text) if is_json(text.as_str()) => true,
            _ if self.scalars.is_empty() => {
                first.find_scalar(&mut Some).is_some_and(|it| it.kind() != value.kind())
            }
            _ => !self.scalars.contains(&value.kind()),
        }
    }
}

fn gather_scalars(expr: &Expr, found: &mut Vec<Type>) {
    let kind = match expr {
        Expr::Like { .. } => Some(Type::String),
        Expr::GetAttr { expr, .. } if **expr == Expr::Var(Var::Principal) => Some(Type::String),
        _ => constant(expr).as_ref().map(CedarValue::kind),
    };
    match kind.filter(|it| !matches!(it, Type::Set | Type::Record)) {
        Some(kind) if found.contains(&kind) => {}
        Some(kind) => found.push(kind),
        None => children(expr).into_iter().for_each(|child| gather_scalars(child, found)),
    }
}

/// `levels` is how deep a value in the place of `expr` is expected to nest.
fn gather_levels(expr: &Expr, levels: usize, found: &mut Vec<(Vec<String>, usize)>) {
    use BinaryOp::{Contains, ContainsAll, ContainsAny};
    if let Some(keys) = context_path(expr) {
        return found.push((keys.into_iter().map(String::from).collect(), levels));
    }
    let inner = match expr {
        Expr::BinaryOp { op: Contains, left, right } => {
            let levels = nesting(left).max(nesting(right) + 1);
            gather_levels(left, levels, found);
            return gather_levels(right, levels - 1, found);
        }
        Expr::BinaryOp { op, left, right } => {
            let of_sets = usize::from(matches!(op, ContainsAll | ContainsAny));
            nesting(left).max(nesting(right)).max(of_sets)
        }
        Expr::Set(_) | Expr::Record(_) => levels.saturating_sub(1),
        Expr::HasAttr { expr, .. } if context_path(expr).is_some() => return,
        Expr::UnaryOp { op: UnaryOp::IsEmpty, .. } | Expr::GetAttr { .. } => usize::MAX,
        _ => levels,
    };
    children(expr).into_iter().for_each(|child| gather_levels(child, inner, found));
}

/// The levels of sets and records that are written out in `expr`.
fn nesting(expr: &Expr) -> usize {
    let inner = children(expr).into_iter().map(|child| nesting(child)).max().unwrap_or(0);
    inner + usize::from(matches!(expr, Expr::Set(_) | Expr::Record(_)))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['[', '{', '"'])
        && (budget::spend(text.len() / 4).is_err() || Raw::parse(text).is_ok())
}
