//! Arguments that no schema has, and comparisons that don't fit them.
//!
//! To Cedar `==` across types is false with no error, so such a forbid would forbid nothing.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Expr, Literal, UnaryOp};

use super::Target;
use crate::policy::parse::did_you_mean;
use crate::policy::reads::{context_path, descendants};
use crate::policy::rule::{Fault, Rule, clauses};
use crate::policy::shape::Shape;

const STRING: &str = "a string";
const INTEGER: &str = "an integer";
const DECIMAL: &str = "a decimal";
const BOOLEAN: &str = "a boolean";
const SET: &str = "a set";
const RECORD: &str = "a record";

/// The kinds that a value may have. Empty if that isn't known.
type Kinds = BTreeSet<&'static str>;

/// `targets` are those that the rule may apply to.
pub(super) fn faults(rule: &Rule, targets: &[&Target]) -> BTreeSet<Fault> {
    let all: Vec<_> = clauses(&rule.syntax).flat_map(descendants).collect();
    let tested: Vec<_> = all.iter().filter_map(|expr| tested_path(expr)).collect();
    let read = all.iter().filter_map(|expr| context_path(expr)).chain(tested.clone());
    let mut faults: BTreeSet<_> =
        read.filter_map(|path| path_fault(&path, &tested, targets)).collect();
    for expr in all {
        faults.extend(targets.iter().find_map(|target| mismatch(expr, target)));
    }
    faults
}

fn tested_path(expr: &Expr) -> Option<Vec<&str>> {
    let Expr::HasAttr { expr, attrs } = expr else { return None };
    Some(context_path(expr)?.into_iter().chain(attrs.iter().map(|key| key.as_str())).collect())
}

fn path_fault(path: &[&str], tested: &[Vec<&str>], targets: &[&Target]) -> Option<Fault> {
    let (first, keys) = path.split_first()?;
    if *first != "arguments" {
        let help = "a call's arguments are in context.arguments";
        return Some((format!("there is no context.{first}"), help.into()));
    }
    let lacking: Vec<_> = targets.iter().filter_map(|it| Some((it, gap(it, keys)?))).collect();
    let (target, (depth, _)) = lacking.first()?;
    let (name, key, label) = (keys[..=*depth].join("."), keys[*depth], &target.label);
    if lacking.len() == targets.len() {
        let known = lacking.iter().flat_map(|(_, (_, known))| known);
        let help = did_you_mean(key, known, |it| format!("{it:?}"));
        let help = help.unwrap_or_else(|| "`trunkline list` shows each tool's arguments".into());
        return Some((format!("nothing that the rule applies to has the argument {name:?}"), help));
    }
    let is_guarded = tested.iter().any(|tested| tested.starts_with(&path[..depth + 2]));
    (!is_guarded).then(|| {
        let message = format!("{label} has no argument {name:?}, so the rule would deny it");
        (message, format!("narrow the rule, or start with `context.arguments has {name} &&`"))
    })
}

/// The first key that the target's schema lacks, and the keys that it has there.
fn gap<'a>(target: &'a Target, keys: &[&str]) -> Option<(usize, Vec<&'a str>)> {
    let mut shape = Shape::of(target.schema.as_ref());
    for (depth, key) in keys.iter().enumerate() {
        let tables: Vec<_> = shape.each("properties").filter_map(|it| it.as_object()).collect();
        let kinds = kinds_of(&shape);
        let is_free = tables.is_empty() && (kinds.is_empty() || kinds.contains(RECORD));
        let known: Vec<_> = tables.into_iter().flat_map(|it| it.keys()).map(|it| &**it).collect();
        if !is_free && !known.contains(key) && shape.unnamed().is_empty() {
            return Some((depth, known));
        }
        shape = shape.member(key);
    }
    None
}

fn mismatch(expr: &Expr, target: &Target) -> Option<Fault> {
    use BinaryOp as B;
    let (of, only) = (|expr| kinds(expr, target), |kind| Kinds::from([kind]));
    let items = |expr| item_kinds(expr, target);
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
    Some((format!("`{expr}` takes {a} for {b}, on {}", target.label), help.into()))
}

fn kinds(expr: &Expr, target: &Target) -> Kinds {
    Kinds::from([match expr {
        Expr::Literal(Literal::String(_)) => STRING,
        Expr::Literal(Literal::Long(_)) => INTEGER,
        Expr::Literal(Literal::Bool(_)) => BOOLEAN,
        Expr::UnaryOp { op: UnaryOp::Decimal, .. } => DECIMAL,
        Expr::Set(_) => SET,
        Expr::Record(_) => RECORD,
        _ if context_path(expr).is_some() => {
            return shape(expr, target).map(|it| kinds_of(&it)).unwrap_or_default();
        }
        Expr::Literal(Literal::EntityUID(_)) | Expr::Var(_) => "an entity",
        Expr::GetAttr { expr, .. } if matches!(**expr, Expr::Var(_)) => STRING,
        _ => return Kinds::new(),
    }])
}

fn item_kinds(expr: &Expr, target: &Target) -> Kinds {
    match (expr, shape(expr, target)) {
        (Expr::Set(items), _) => items.iter().flat_map(|item| kinds(item, target)).collect(),
        (_, Some(shape)) => {
            (0..=shape.positions()).flat_map(|i| kinds_of(&shape.item(i))).collect()
        }
        _ => Kinds::new(),
    }
}

fn shape<'a>(expr: &Expr, target: &'a Target) -> Option<Shape<'a>> {
    let path = context_path(expr)?;
    let keys = path.strip_prefix(&["arguments"])?;
    Some(keys.iter().fold(Shape::of(target.schema.as_ref()), |shape, key| shape.member(key)))
}

fn kinds_of(shape: &Shape<'_>) -> Kinds {
    let is_decimal = shape.types().any(|it| it == "number");
    let kind = |name| match name {
        "string" => Some(STRING),
        "integer" | "number" => Some(if is_decimal { DECIMAL } else { INTEGER }),
        "boolean" => Some(BOOLEAN),
        "array" => Some(SET),
        "object" => Some(RECORD),
        _ => None,
    };
    shape.types().filter_map(kind).collect()
}
