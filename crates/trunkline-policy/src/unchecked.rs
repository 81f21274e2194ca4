//! Arguments whose type nothing has checked.
//!
//! Validation refuses `"yes"` for a boolean. Where the schema was skipped it doesn't, and a server
//! may well take that for `true`, while to Cedar the two are only unequal.

use cedar_policy::pst::{BinaryOp, Expr, UnaryOp, Var};
use serde_json::Value;
use trunkline::schema::{Shape, Unchecked};
use trunkline::wire::Raw;

use super::datum::Datum;
use super::native::constant;
use super::reads::{children, context_path};
use super::types;

/// What validation didn't see of one reading of the arguments.
#[derive(Clone, Copy)]
pub(super) struct Gaps<'a> {
    pub(super) schema: Option<&'a Value>,
    pub(super) unchecked: Option<&'a Unchecked>,
    /// The arguments that have a default in them, which nothing holds to its own schema.
    pub(super) filled: &'a [String],
}

/// A place in the arguments whose value wasn't checked.
pub(super) struct Place<'a> {
    shape: Shape<'a>,
    /// Of several types, the skipped part may have allowed one for only a few values.
    is_skipped: bool,
}

impl<'a> Gaps<'a> {
    pub(super) fn has_unmatched_text(&self, value: &Datum) -> bool {
        let Some(texts) = self.unchecked.map(Unchecked::texts).filter(|it| !it.is_empty()) else {
            return false;
        };
        let is_unmatched =
            |it: &Datum| matches!(it, Datum::Text(it) if texts.contains(it.as_str()));
        value.find_scalar(&mut |it| is_unmatched(it).then_some(())).is_some()
    }

    /// `keys` lead from `context` down. `None` if what is there was checked.
    pub(super) fn at(&self, keys: &[String]) -> Option<Place<'a>> {
        let name = keys.get(1);
        let is_skipped = (self.unchecked)
            .is_some_and(|it| name.map_or(it.has_arguments(), |name| it.has_argument(name)));
        let is_filled = self.filled.iter().any(|it| name.is_none_or(|name| name == it));
        let arguments = Shape::of(self.schema.filter(|_| is_skipped || is_filled)?);
        let shape = keys.iter().skip(1).fold(arguments, |shape, key| shape.member(key));
        Some(Place { shape, is_skipped })
    }
}

impl Place<'_> {
    /// Whether the server takes the value as it is, by its own account.
    fn declares(&self, value: &Datum) -> bool {
        types::is_declared(value, &self.shape, self.is_skipped)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Integer,
    Decimal,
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
    /// By an argument's keys, the levels of sets and records in what it is compared with.
    levels: Vec<(Vec<String>, usize)>,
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
        let (mut scalars, mut levels) = (Vec::new(), Vec::new());
        gather_scalars(test, &mut scalars);
        scalars.extend(scalars.contains(&Kind::Decimal).then_some(Kind::Integer));
        gather_levels(test, 0, &mut levels);
        Self { scalars, whole, levels }
    }

    /// Whether a server may convert the `value` at `keys` to what the test looks for. `first` is the
    /// test's first argument.
    pub(super) fn is_missed_by(
        &self,
        keys: &[String],
        value: &Datum,
        place: &Place<'_>,
        first: &Datum,
    ) -> bool {
        let levels = self.levels.iter().find(|(own, _)| own == keys).map_or(0, |it| it.1);
        (self.whole.is_some_and(|whole| Kind::of(value) != whole) && !place.declares(value))
            || self.has_stray_part(value, place, levels, first)
    }

    fn has_stray_part(
        &self,
        value: &Datum,
        place: &Place<'_>,
        levels: usize,
        first: &Datum,
    ) -> bool {
        let (shape, inner) = (&place.shape, levels.saturating_sub(1));
        match value {
            Datum::Set(_) | Datum::Record(_) if levels == 0 && !place.declares(value) => true,
            Datum::Set(items) => {
                // A set has no positions to tell a tuple's items by.
                let shape = if shape.positions() == 0 { shape.item(0) } else { Shape::default() };
                let place = Place { shape, ..*place };
                items.iter().any(|item| self.has_stray_part(item, &place, inner, first))
            }
            Datum::Record(members) => members.iter().any(|(key, it)| {
                self.has_stray_part(it, &Place { shape: shape.member(key), ..*place }, inner, first)
            }),
            _ if place.declares(value) => false,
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
            Datum::Long(_) => Self::Integer,
            Datum::Decimal(_) => Self::Decimal,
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

fn spells_json(text: &str) -> bool {
    text.trim_start().starts_with(['[', '{', '"']) && Raw::parse(text).is_ok()
}
