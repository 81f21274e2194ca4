//! Helpers for reading Cedar's syntax tree.

use std::sync::Arc;

use cedar_policy::pst::{self, Expr, Literal, UnaryOp, Var};

use super::value::{CedarValue, DECIMAL_PLACES, scaled};

pub(super) fn clauses(rule: &pst::Template) -> impl Iterator<Item = &Expr> {
    rule.clauses().iter().map(|(pst::Clause::When(expr) | pst::Clause::Unless(expr))| &**expr)
}

/// `["arguments", "user"]` for `context.arguments.user`.
pub(super) fn context_path(expr: &Expr) -> Option<Vec<&str>> {
    match expr {
        Expr::Var(Var::Context) => Some(Vec::new()),
        Expr::GetAttr { expr, attr } => {
            let mut path = context_path(expr)?;
            path.push(attr);
            Some(path)
        }
        _ => None,
    }
}

pub(super) fn children(expr: &Expr) -> Vec<&Arc<Expr>> {
    match expr {
        Expr::UnaryOp { expr, .. }
        | Expr::GetAttr { expr, .. }
        | Expr::HasAttr { expr, .. }
        | Expr::Like { expr, .. } => vec![expr],
        Expr::BinaryOp { left, right, .. } => vec![left, right],
        Expr::Is { expr, in_expr, .. } => [expr].into_iter().chain(in_expr).collect(),
        Expr::IfThenElse { cond, then_expr, else_expr } => vec![cond, then_expr, else_expr],
        Expr::Set(items) => items.iter().collect(),
        Expr::Record(members) => members.values().collect(),
        Expr::VariadicOp { left, rights, .. } => [left].into_iter().chain(rights).collect(),
        _ => Vec::new(),
    }
}

/// `expr` and everything inside it.
pub(super) fn descendants(expr: &Expr) -> Vec<&Expr> {
    let (mut all, mut next) = (vec![expr], 0);
    while let Some(&expr) = all.get(next) {
        all.extend(children(expr).into_iter().map(|child| &**child));
        next += 1;
    }
    all
}

/// `a` for `resource.a`.
pub(super) fn resource_attribute(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::GetAttr { expr, attr } if **expr == Expr::Var(Var::Resource) => Some(attr),
        _ => None,
    }
}

/// Whether it has an entity literal of this type, such as `Group`.
pub(super) fn names_a(kind: &str, expr: &Expr) -> bool {
    let is_one = |it: &Expr| matches!(it, Expr::Literal(Literal::EntityUID(it)) if it.ty.to_string() == kind);
    descendants(expr).into_iter().any(is_one)
}

/// The value of a literal, or of a set of literals.
pub(super) fn constant(expr: &Expr) -> Option<CedarValue> {
    match expr {
        Expr::Literal(Literal::Bool(value)) => Some(CedarValue::Bool(*value)),
        Expr::Literal(Literal::Long(value)) => Some(CedarValue::Long(*value)),
        Expr::Literal(Literal::String(text)) => Some(CedarValue::Text(text.as_str().into())),
        Expr::Set(items) => {
            items.iter().map(|it| constant(it)).collect::<Option<_>>().map(CedarValue::Set)
        }
        Expr::UnaryOp { op: UnaryOp::Decimal, expr } => {
            let CedarValue::Text(text) = constant(expr)? else { return None };
            let text = text.as_str();
            let (whole, fraction) = text.strip_prefix('-').unwrap_or(text).split_once('.')?;
            let are_digits = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
            let is_valid = are_digits(whole)
                && are_digits(fraction)
                && fraction.len() <= DECIMAL_PLACES as usize;
            scaled(text, DECIMAL_PLACES).filter(|_| is_valid).map(CedarValue::Decimal)
        }
        _ => None,
    }
}
