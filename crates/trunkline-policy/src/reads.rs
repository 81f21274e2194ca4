//! Which arguments a rule looks at, so that only those are converted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cedar_policy::pst::{Expr, Var};

#[derive(Default)]
pub(super) struct Reads {
    /// From `context` down.
    pub(super) context: Option<Part>,
    /// Keys that may be looked for anywhere inside a part that is read whole, as in `== {a: 1}`.
    pub(super) loose_keys: BTreeSet<String>,
}

/// A part with no members that isn't read whole is only tested with `has`.
#[derive(Default)]
pub(super) struct Part {
    pub(super) is_whole: bool,
    pub(super) members: BTreeMap<String, Part>,
}

impl Reads {
    pub(super) fn add(&mut self, expr: &Expr) {
        if let Some(path) = context_path(expr) {
            self.part(path).is_whole = true;
            return;
        }
        match expr {
            Expr::HasAttr { expr, attrs } => {
                let keys = attrs.iter().map(|key| key.as_str());
                if let Some(path) = context_path(expr) {
                    self.part(path.into_iter().chain(keys));
                    return;
                }
                self.loose_keys.extend(keys.map(String::from));
            }
            Expr::GetAttr { expr, attr } if !matches!(**expr, Expr::Var(_)) => {
                self.loose_keys.insert(attr.to_string());
            }
            Expr::Record(members) => self.loose_keys.extend(members.keys().cloned()),
            _ => {}
        }
        children(expr).into_iter().for_each(|child| self.add(child));
    }

    fn part<'a>(&mut self, path: impl IntoIterator<Item = &'a str>) -> &mut Part {
        let context = self.context.get_or_insert_default();
        path.into_iter().fold(context, |part, key| part.members.entry(key.into()).or_default())
    }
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

pub(super) fn mentions(expr: &Expr, var: &Var) -> bool {
    let is_it = |expr: &Expr| matches!(expr, Expr::Var(found) if found == var).then_some(true);
    expr.reduce(&is_it, &|a, b| a || b, false)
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
