//! Comparisons that don't fit the arguments' schema.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Expr, Literal, UnaryOp};
use serde_json::Value;
use trunkline::schema::Shape;

use super::datum::Datum;
use super::reads::{context_path, descendants};
use super::rule::Fault;

const STRING: &str = "a string";
const INTEGER: &str = "an integer";
const DECIMAL: &str = "a decimal";
const BOOLEAN: &str = "a boolean";
const SET: &str = "a set";
const RECORD: &str = "a record";

/// The kinds that a value may have. Empty if that isn't known.
type Kinds = BTreeSet<&'static str>;

/// A [`mismatch`] in `expr` that to Cedar is no error, but only never equal.
pub(super) fn silent_mismatch(expr: &Expr, arguments: &Shape<'_>) -> Option<String> {
    use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq, NotEq};
    let tests_equality = |expr: &&Expr| {
        matches!(expr, Expr::BinaryOp { op: Eq | NotEq | Contains | ContainsAll | ContainsAny, .. })
    };
    let mut comparisons = descendants(expr).into_iter().filter(tests_equality);
    comparisons.find_map(|expr| mismatch(expr, arguments)).map(|(message, _)| message)
}

pub(super) fn may_be_a_record(shape: &Shape<'_>) -> bool {
    let kinds = kinds_of(shape);
    kinds.is_empty() || kinds.contains(RECORD)
}

/// Whether the schema names the kind that this value is of, and if `alone`, no other.
pub(super) fn is_declared(value: &Datum, shape: &Shape<'_>, alone: bool) -> bool {
    let kinds = kinds_of(shape);
    (!alone || kinds.len() == 1)
        && kinds.contains(match value {
            Datum::Bool(_) => BOOLEAN,
            Datum::Long(_) => INTEGER,
            Datum::Decimal(_) => DECIMAL,
            Datum::Text(_) => STRING,
            Datum::Set(_) => SET,
            Datum::Record(_) => RECORD,
        })
}

pub(super) fn mismatch(expr: &Expr, arguments: &Shape<'_>) -> Option<Fault> {
    use BinaryOp as B;
    let (of, only) = (|expr| kinds(expr, arguments), |kind| Kinds::from([kind]));
    let items = |expr| item_kinds(expr, arguments);
    let each = |kind, left, right| vec![(of(left), only(kind)), (of(right), only(kind))];
    let pairs = match expr {
        Expr::Like { expr, .. } => vec![(of(expr), only(STRING))],
        Expr::UnaryOp { op: UnaryOp::Not, expr } => vec![(of(expr), only(BOOLEAN))],
        Expr::UnaryOp { op: UnaryOp::IsEmpty, expr } => vec![(of(expr), only(SET))],
        Expr::BinaryOp { op, left, right } => match op {
            B::Eq | B::NotEq => vec![(of(left), of(right)), (items(left), items(right))],
            B::And | B::Or => each(BOOLEAN, left, right),
            B::Less | B::LessEq | B::Greater | B::GreaterEq | B::Add | B::Sub | B::Mul => {
                each(INTEGER, left, right)
            }
            B::DecimalLessThan | B::DecimalLessEq | B::DecimalGreater | B::DecimalGreaterEq => {
                each(DECIMAL, left, right)
            }
            B::Contains => vec![(of(left), only(SET)), (items(left), of(right))],
            B::ContainsAll | B::ContainsAny => {
                [each(SET, left, right), vec![(items(left), items(right))]].concat()
            }
            B::In => vec![(of(left), only("an entity"))],
            _ => return None,
        },
        _ => return None,
    };
    let clashes = |(a, b): &(Kinds, Kinds)| !a.is_empty() && !b.is_empty() && a.is_disjoint(b);
    let (a, b) = pairs.into_iter().find(clashes)?;
    let help = match a.contains(DECIMAL) || b.contains(DECIMAL) {
        true => {
            r#"a schema's number is a decimal: x == decimal("1.0"), x.lessThan(decimal("1.5"))"#
        }
        false => {
            "compare it with a value of its own type; for one of several, write [a, b].contains(x)"
        }
    };
    let [a, b] = [a, b].map(|kinds| Vec::from_iter(kinds).join(" or "));
    Some((format!("`{expr}` takes {a} for {b}"), help.into()))
}

fn kinds(expr: &Expr, arguments: &Shape<'_>) -> Kinds {
    Kinds::from([match expr {
        Expr::Literal(Literal::String(_)) => STRING,
        Expr::Literal(Literal::Long(_)) => INTEGER,
        Expr::Literal(Literal::Bool(_)) => BOOLEAN,
        Expr::UnaryOp { op: UnaryOp::Decimal, .. } => DECIMAL,
        Expr::Set(_) => SET,
        Expr::Record(_) => RECORD,
        _ if context_path(expr).is_some() => {
            return shape(expr, arguments).map(|it| kinds_of(&it)).unwrap_or_default();
        }
        Expr::Literal(Literal::EntityUID(_)) | Expr::Var(_) => "an entity",
        Expr::GetAttr { expr, .. } if matches!(**expr, Expr::Var(_)) => STRING,
        _ => return Kinds::new(),
    }])
}

fn item_kinds(expr: &Expr, arguments: &Shape<'_>) -> Kinds {
    match (expr, shape(expr, arguments)) {
        (Expr::Set(items), _) => items.iter().flat_map(|item| kinds(item, arguments)).collect(),
        (_, Some(shape)) => {
            (0..=shape.positions()).flat_map(|i| kinds_of(&shape.item(i))).collect()
        }
        _ => Kinds::new(),
    }
}

fn shape<'a>(expr: &Expr, arguments: &Shape<'a>) -> Option<Shape<'a>> {
    let path = context_path(expr)?;
    let keys = path.strip_prefix(&["arguments"])?;
    Some(keys.iter().fold(arguments.clone(), |shape, key| shape.member(key)))
}

fn kinds_of(shape: &Shape<'_>) -> Kinds {
    let lists = |keyword| shape.each(keyword).filter_map(Value::as_array).flatten();
    let takes_anything = |it: &Value| *it == true || it.as_object().is_some_and(|it| it.is_empty());
    if !shape.is_complete() || lists("anyOf").chain(lists("oneOf")).any(takes_anything) {
        return Kinds::new();
    }
    let is_decimal = shape.types().any(|it| it == "number");
    let kind = |name| match name {
        "string" => Some(STRING),
        "integer" | "number" => Some(if is_decimal { DECIMAL } else { INTEGER }),
        "boolean" => Some(BOOLEAN),
        "array" => Some(SET),
        "object" => Some(RECORD),
        _ => None,
    };
    // A branch may give its values and no type.
    let listed = lists("enum").chain(shape.each("const")).filter_map(|value| match value {
        Value::Null => None,
        Value::Bool(_) => Some(BOOLEAN),
        Value::Number(number) => {
            Some(if is_decimal || number.is_f64() { DECIMAL } else { INTEGER })
        }
        Value::String(_) => Some(STRING),
        Value::Array(_) => Some(SET),
        Value::Object(_) => Some(RECORD),
    });
    shape.types().filter_map(kind).chain(listed).collect()
}
