//! Finds arguments that no schema declares, and comparisons with the wrong type.

use std::collections::BTreeSet;

use cedar_policy::pst::Expr;
use trunkline::schema::Shape;

use crate::parse::did_you_mean;
use crate::rule::{Fault, Rule};
use crate::syntax::{clauses, context_path, descendants};
use crate::types;

/// How many of a schema's names are kept for a fault's help, and how long they may be.
const MAX_NAMES: usize = 256;

/// Checks one rule against each target that it may apply to, so that only one schema at a time has to
/// be decoded.
pub(super) struct ArgumentCheck<'a> {
    tested: Vec<Vec<&'a str>>,
    paths: Vec<PathCheck<'a>>,
    /// The expressions that have no fault so far.
    exprs: Vec<&'a Expr>,
    faults: BTreeSet<Fault>,
}

/// One path from `context` that the rule reads.
struct PathCheck<'a> {
    path: Vec<&'a str>,
    /// The first target that lacks it: its label, at which depth, and the keys that it has there.
    lacking: Option<(String, usize, Vec<String>)>,
    /// The keys that the targets have in its place. `None` once one of them has it.
    others: Option<BTreeSet<String>>,
}

impl<'a> ArgumentCheck<'a> {
    pub(super) fn new(rule: &'a Rule) -> Self {
        let mut exprs: Vec<_> = clauses(&rule.syntax).flat_map(descendants).collect();
        let tested: Vec<_> = exprs.iter().filter_map(|expr| tested_path(expr)).collect();
        let read = exprs.iter().filter_map(|expr| context_path(expr)).chain(tested.clone());
        let read = BTreeSet::from_iter(read.filter(|path| !matches!(path[..], [] | ["arguments"])));
        let check = |path| PathCheck { path, lacking: None, others: Some(BTreeSet::new()) };
        let paths = read.into_iter().map(check).collect();
        exprs.retain(|it| {
            matches!(it, Expr::Like { .. } | Expr::UnaryOp { .. } | Expr::BinaryOp { .. })
        });
        Self { tested, paths, exprs, faults: BTreeSet::new() }
    }

    pub(super) fn reads_arguments(&self) -> bool {
        !self.paths.is_empty()
    }

    /// `shape` is `None` if the target's schema isn't known.
    pub(super) fn add_target(&mut self, label: &str, shape: Option<&Shape<'_>>) {
        self.paths.iter_mut().for_each(|path| path.add_target(label, shape));
        let unknown = Shape::default();
        self.exprs.retain(|expr| {
            let Some((message, help)) = types::mismatch(expr, shape.unwrap_or(&unknown)) else {
                return true;
            };
            self.faults.insert((format!("{message}, on {label}"), help));
            false
        });
    }

    pub(super) fn faults(mut self) -> BTreeSet<Fault> {
        self.faults.extend(self.paths.iter().filter_map(|path| path.fault(&self.tested)));
        self.faults
    }
}

fn tested_path(expr: &Expr) -> Option<Vec<&str>> {
    let Expr::HasAttr { expr, attrs } = expr else { return None };
    Some(context_path(expr)?.into_iter().chain(attrs.iter().map(|key| key.as_str())).collect())
}

impl PathCheck<'_> {
    fn add_target(&mut self, label: &str, shape: Option<&Shape<'_>>) {
        if self.lacking.is_some() && self.others.is_none() {
            return;
        }
        let Some((depth, holder)) = shape.and_then(|it| first_undeclared(it, &self.path[1..]))
        else {
            self.others = None;
            return;
        };
        let own = || holder.declared().filter(|it| it.len() <= MAX_NAMES).map(String::from);
        self.lacking.get_or_insert_with(|| (label.into(), depth, own().take(MAX_NAMES).collect()));
        if let Some(others) = self.others.as_mut().filter(|it| it.len() < MAX_NAMES) {
            others.extend(own().take(MAX_NAMES));
        }
    }

    fn fault(&self, tested: &[Vec<&str>]) -> Option<Fault> {
        let (first, keys) = self.path.split_first()?;
        if *first != "arguments" {
            let help = "a call's arguments are in context.arguments";
            return Some((format!("there is no context.{first}"), help.into()));
        }
        let (label, depth, own) = self.lacking.as_ref()?;
        let name = keys[..=*depth].join(".");
        if let Some(known) = &self.others {
            let help = did_you_mean(keys[*depth], known, |it| format!("{it:?}"));
            let help =
                help.unwrap_or_else(|| "`trunkline list` shows each tool's arguments".into());
            let message = format!("nothing that the rule applies to has the argument {name:?}");
            return Some((message, help));
        }
        let is_guarded = tested.iter().any(|tested| tested.starts_with(&self.path[..depth + 2]));
        (!is_guarded).then(|| {
            let message = format!("{label} has no argument {name:?}, so the rule would deny it");
            let help = format!(
                "name the tools that have it, as in `[\"a\", \"b\"].contains(resource.name) &&`, and \
                 give each other tool a rule on its own arguments; this one has {own:?}"
            );
            (message, help)
        })
    }
}

/// The place of the first key that a schema lacks, and the shape that should have it.
fn first_undeclared<'a>(arguments: &Shape<'a>, keys: &[&str]) -> Option<(usize, Shape<'a>)> {
    let mut shape = arguments.clone();
    for (depth, key) in keys.iter().enumerate() {
        if !types::declares(&shape, key, depth == 0) || !types::may_be_a_record(&shape) {
            return Some((depth, shape));
        }
        shape = shape.member(key);
    }
    None
}
