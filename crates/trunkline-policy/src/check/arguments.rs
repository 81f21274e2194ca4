//! Finds arguments that no schema declares, and comparisons with the wrong type.

use std::collections::BTreeSet;

use cedar_policy::pst::Expr;

use super::Target;
use crate::parse::did_you_mean;
use crate::rule::{Fault, Rule};
use crate::syntax::{clauses, context_path, descendants};
use crate::types;

/// `targets` are those that the rule may apply to.
pub(super) fn faults(rule: &Rule, targets: &[&Target]) -> BTreeSet<Fault> {
    let all: Vec<_> = clauses(&rule.syntax).flat_map(descendants).collect();
    let tested: Vec<_> = all.iter().filter_map(|expr| tested_path(expr)).collect();
    let read = all.iter().filter_map(|expr| context_path(expr)).chain(tested.clone());
    let mut faults: BTreeSet<_> =
        read.filter_map(|path| path_fault(&path, &tested, targets)).collect();
    for expr in all {
        faults.extend(targets.iter().find_map(|target| {
            let (message, help) = types::mismatch(expr, &target.shape())?;
            Some((format!("{message}, on {}", target.label), help))
        }));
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
    let lacking: Vec<_> =
        targets.iter().filter_map(|it| Some((it, first_undeclared(it, keys)?))).collect();
    let (target, (depth, own)) = lacking.first()?;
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
        let help = format!(
            "name the tools that have it, as in `[\"a\", \"b\"].contains(resource.name) &&`, and \
             give each other tool a rule on its own arguments; this one has {own:?}"
        );
        (message, help)
    })
}

/// The first key that the target's schema lacks, and the keys that it has there.
fn first_undeclared<'a>(target: &'a Target, keys: &[&str]) -> Option<(usize, Vec<&'a str>)> {
    let mut shape = target.schema.as_ref().map(|_| target.shape())?;
    for (depth, key) in keys.iter().enumerate() {
        if !types::declares(&shape, key, depth == 0) || !types::may_be_a_record(&shape) {
            return Some((depth, shape.declared().collect()));
        }
        shape = shape.member(key);
    }
    None
}
