//! One rule of the file: its annotations, its normalised URIs and its condition.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cedar_policy::pst::{self, BinaryOp, Expr, Literal};
use cedar_policy::{
    ActionConstraint, Effect, EntityUid, Policy, PrincipalConstraint, ResourceConstraint,
};

use super::condition::Condition;
use super::glob::Glob;
use super::needs::Slots;
use super::parse::{Finding, did_you_mean};
use super::residual::{Residual, Results};
use super::syntax::{clauses, descendants, resource_attribute};
use super::{Verdict, budget, scope, uri};

const ANNOTATIONS: [&str; 4] = ["id", "confirm", "approval", "reason"];

pub(super) struct Rule {
    /// Its `@id`, or else its file and line.
    pub(super) name: Arc<str>,
    pub(super) line: usize,
    pub(super) text: Arc<str>,
    /// The verdict when it matches.
    pub(super) verdict: Verdict,
    pub(super) cedar: Policy,
    pub(super) syntax: pst::Template,
    pub(super) condition: Condition,
    /// Whether a URI in it has a query or a fragment.
    pub(super) names_a_query: bool,
    /// Its first residual that has a test. Most rules leave the same for all whom they apply to.
    residual: OnceLock<Arc<Residual>>,
}

impl Rule {
    pub(super) fn matches_everything(&self) -> bool {
        self.cedar.principal_constraint() == PrincipalConstraint::Any
            && self.cedar.action_constraint() == ActionConstraint::Any
            && self.cedar.resource_constraint() == ResourceConstraint::Any
            && !self.cedar.has_non_scope_constraint()
    }

    pub(super) fn new(
        written: &Policy,
        file: &str,
        line: usize,
        slots: &mut Slots,
    ) -> Result<Self, Finding> {
        let at_line = |(message, help): Fault| Finding { line: Some(line), message, help };
        let verdict = verdict(written).map_err(at_line)?;
        let cedar = with_normal_uris(written).map_err(at_line)?;
        let syntax = cedar.to_pst().map_err(unreadable).map_err(at_line)?.body().clone();

        let patterns: Vec<_> = clauses(&syntax).flat_map(descendants).flat_map(uris_in).collect();
        patterns.iter().try_for_each(refuse_abnormal).map_err(at_line)?;
        let resources = cedar.entity_literals().into_iter().filter(is_resource);
        let names_a_query = (resources.map(|it| it.id().unescaped().to_owned()))
            .chain(patterns.iter().map(Glob::text))
            .any(|uri| uri.contains(['?', '#']));

        let name = written.annotation("id").map_or_else(|| format!("{file}:{line}"), Into::into);
        let (name, text, mut condition) =
            (name.into(), written.to_string().into(), Condition::of(&syntax));
        condition.assign(slots);
        let residual = OnceLock::new();
        Ok(Self { name, line, text, verdict, cedar, syntax, condition, names_a_query, residual })
    }

    pub(super) fn forbids(&self) -> bool {
        matches!(self.verdict, Verdict::Deny(_))
    }

    /// Whether it may permit, if its condition has these results.
    pub(super) fn permits_with(&self, results: Results) -> bool {
        results.holds && !self.forbids()
    }

    /// Whether it denies for certain, if its condition has these results.
    pub(super) fn blocks_with(&self, results: Results) -> bool {
        !(self.permits_with(results) || results.fails)
    }

    /// Gives the rule's own copy of a residual, if it has an equal one.
    pub(super) fn share(&self, residual: Residual) -> Arc<Residual> {
        match self.residual.get() {
            Some(own) if **own == residual => own.clone(),
            None if residual.tests().next().is_some() && !budget::is_spent() => {
                let residual = Arc::new(residual);
                let _another_thread_was_first = self.residual.set(residual.clone());
                residual
            }
            _ => residual.into(),
        }
    }

    pub(super) fn holds_on_to(&self, residual: &Arc<Residual>) -> bool {
        self.residual.get().is_some_and(|own| Arc::ptr_eq(own, residual))
    }

    /// The ids of the entities of one type that it names.
    pub(super) fn named(&self, kind: &str) -> Vec<String> {
        let entities = self.cedar.entity_literals().into_iter();
        let of_kind = entities.filter(|it| it.type_name().to_string() == kind);
        of_kind.map(|it| it.id().unescaped().into()).collect()
    }

    /// Group memberships to try it with: each group that it names, none, and all.
    pub(super) fn memberships(&self) -> Vec<Vec<String>> {
        let groups = self.named("Group");
        let mut memberships: Vec<_> = groups.iter().map(|group| vec![group.clone()]).collect();
        memberships.extend([Vec::new(), groups]);
        memberships
    }
}

/// A message and its help.
pub(super) type Fault = (String, String);

/// Cedar takes any annotation, so a misspelt `@confirm` would leave a plain permit.
fn verdict(rule: &Policy) -> Result<Verdict, Fault> {
    let forbids = rule.effect() == Effect::Forbid;
    for (key, value) in rule.annotations() {
        let (problem, help) = match key {
            _ if !ANNOTATIONS.contains(&key) => {
                let known = "the annotations are @id, @confirm, @approval and @reason";
                let help = did_you_mean(key, ANNOTATIONS, |it| format!("@{it}"));
                ("is not an annotation", help.unwrap_or_else(|| known.into()))
            }
            "confirm" | "approval" if forbids => {
                ("can't stand on a forbid", "a forbid always denies; put it on a permit".into())
            }
            "confirm" if !value.is_empty() => ("takes no value", "write @confirm alone".into()),
            "approval" if value.is_empty() || value.trim() != value => {
                ("needs a group's name", r#"write it as @approval("security")"#.into())
            }
            "id" | "reason" if value.trim().is_empty() => {
                ("needs a text", format!(r#"write it as @{key}("…")"#))
            }
            _ => continue,
        };
        return Err((format!("@{key} {problem}"), help));
    }
    Ok(match rule.annotation("approval") {
        _ if forbids => {
            Verdict::Deny(rule.annotation("reason").unwrap_or("The policy forbids this.").into())
        }
        Some(group) => Verdict::Approval(vec![group.into()]),
        None if rule.annotation("confirm").is_some() => Verdict::Confirm,
        None => Verdict::Allow,
    })
}

/// Normalises the URIs of the resources that a rule names, as those of requests are.
fn with_normal_uris(rule: &Policy) -> Result<Policy, Fault> {
    let mut changes = BTreeMap::new();
    for written in rule.entity_literals().into_iter().filter(is_resource) {
        let Some((server, uri)) = written.id().unescaped().split_once('/') else { continue };
        let normal = normal_form(uri)?;
        if normal != uri {
            let normal = scope::uid("Resource", &format!("{server}/{normal}"));
            changes.extend(normal.map(|normal| (written.clone(), normal)));
        }
    }
    if changes.is_empty() {
        return Ok(rule.clone());
    }
    Ok(rule.sub_entity_literals(changes).map_err(unreadable)?.new_id(rule.id().clone()))
}

fn is_resource(entity: &EntityUid) -> bool {
    entity.type_name().to_string() == "Resource"
}

/// The patterns and texts that `expr` itself compares with `resource.uri`.
fn uris_in(expr: &Expr) -> Vec<Glob> {
    let is_uri = |expr: &Expr| resource_attribute(expr) == Some("uri");
    let text = |expr: &Arc<Expr>| match &**expr {
        Expr::Literal(Literal::String(text)) => Some(Glob::exactly(text)),
        _ => None,
    };
    match expr {
        Expr::Like { expr, pattern } if is_uri(expr) => vec![Glob::of_pattern(pattern)],
        Expr::BinaryOp { op, left, right } if is_uri(left) || is_uri(right) => match &**left {
            Expr::Set(items) if *op == BinaryOp::Contains => {
                items.iter().filter_map(text).collect()
            }
            _ => [left, right].into_iter().filter_map(text).collect(),
        },
        _ => Vec::new(),
    }
}

/// Refuses a pattern that no normalised URI can match. A forbid with it would forbid nothing.
fn refuse_abnormal(pattern: &Glob) -> Result<(), Fault> {
    let text = pattern.text();
    let normal =
        if pattern.is_exact() { normal_form(&text)? } else { uri::normal_pattern(&text, '*') };
    if normal == text {
        return Ok(());
    }
    Err((format!("{text:?} can't match, since URIs are normalised"), format!("write {normal:?}")))
}

fn normal_form(uri: &str) -> Result<String, Fault> {
    let help = "such a URI is always denied; write it plainly, or remove it";
    (uri::read(uri).map(|readings| readings.normal))
        .map_err(|doubt| (format!("the URI {uri:?} {doubt}"), help.into()))
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    (format!("this rule can't be used: {error}"), "write it in a simpler way".into())
}
