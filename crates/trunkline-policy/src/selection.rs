//! The rules that bear on one caller and one target, and what they decide under each reading of
//! the arguments.

use std::sync::Arc;

use cedar_policy::Context;
use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::schema::{Shape, Unchecked};
use trunkline::wire::Raw;
use trunkline_redact::escape;

use super::arguments::{Arguments, Converted, Reading};
use super::comparison::{Comparison, Facts};
use super::judgement::Judgement;
use super::possible::Possible;
use super::reads::Reads;
use super::residue::Residue;
use super::rule::Rule;
use super::subject::{Subject, World};
use super::types;
use super::unchecked::Gaps;

const WRONG_TYPE: &str = "A rule of the policy compares an argument of this call with a value of \
    another type, so it can't be decided. The operator can find it with `trunkline policy check`.";
/// A schema's branches may each give an argument a default.
const MAX_DEFAULTS: usize = 16;

pub(super) struct Selection {
    pub(super) could_allow: bool,
    answer: Answer,
}

enum Answer {
    Fixed(Judgement),
    ByArguments(Box<Selected>),
}

struct Selected {
    /// In the order of the file.
    rules: Vec<(Arc<Rule>, Residue)>,
    world: World,
    reads: Reads,
    /// For the tool's schema as it was last seen.
    typed: Mutex<Option<Arc<Typed>>>,
}

/// The rules as they fit one schema.
struct Typed {
    source: Option<Raw>,
    schema: Option<Value>,
    /// One for each rule, or the denial of every call.
    residues: Result<Vec<Residue>, Judgement>,
}

/// Whether some arguments could get the request allowed, confirmed or approved.
pub(super) fn could_allow(rules: &[Arc<Rule>], subject: &Subject<'_>) -> bool {
    if subject.principal.all_groups().is_some() {
        return could_pass(rules, subject);
    }
    // Unknown groups get what no group has, less what any group is forbidden.
    let member = |groups| Principal::new(subject.principal.name(), groups);
    let forbids_a_group = |rule: &Arc<Rule>| {
        let mut members = rule.memberships().into_iter().map(member);
        members.any(|it| !rule.condition.possible(&subject.for_another(&it)).fails)
    };
    could_pass(rules, &subject.for_another(&member(Vec::new())))
        && !rules.iter().filter(|rule| rule.forbids()).any(forbids_a_group)
}

/// Each rule is taken by itself, so two that only deny everything together go unnoticed.
fn could_pass(rules: &[Arc<Rule>], subject: &Subject<'_>) -> bool {
    let mut is_permitted = false;
    for rule in rules {
        let Possible { holds, fails, .. } = rule.condition.possible(subject);
        let permits = holds && !rule.forbids();
        if !(permits || fails) {
            return false;
        }
        is_permitted |= permits;
    }
    is_permitted
}

impl Selection {
    pub(super) fn new(rules: &[Arc<Rule>], subject: &Subject<'_>) -> Self {
        let residues = rules.iter().map(|rule| (rule, rule.condition.residue(subject)));
        let relevant = residues.filter(|(_, residue)| !matches!(residue, Residue::Known(false)));
        let relevant: Vec<_> = relevant.map(|(rule, residue)| (rule.clone(), residue)).collect();
        let could_allow =
            could_allow(&Vec::from_iter(relevant.iter().map(|it| it.0.clone())), subject);
        Self { could_allow, answer: Answer::new(relevant, subject) }
    }

    pub(super) fn judge(
        &self,
        arguments: Option<&Raw>,
        schema: Option<&Raw>,
        unchecked: Option<&Unchecked>,
    ) -> Judgement {
        match &self.answer {
            Answer::Fixed(judgement) => judgement.clone(),
            Answer::ByArguments(it) => {
                it.judge(arguments, schema, unchecked).unwrap_or_else(Judgement::refusal)
            }
        }
    }
}

impl Answer {
    fn new(rules: Vec<(Arc<Rule>, Residue)>, subject: &Subject<'_>) -> Self {
        let mut reads = Reads::default();
        rules.iter().flat_map(|(_, residue)| residue.tests()).for_each(|it| reads.add(&it.expr));
        if reads.context.is_none() {
            let rules: Vec<_> = rules.iter().map(|(rule, it)| (rule, it.clone())).collect();
            let error_in = |rule: &Rule| subject.world()?.error_in(rule, Context::empty());
            return Self::Fixed(Judgement::of(&rules, error_in));
        }
        match subject.world().cloned() {
            Some(world) => {
                Self::ByArguments(Selected { rules, world, reads, typed: Mutex::new(None) }.into())
            }
            None => Self::Fixed(Judgement::undecidable()),
        }
    }
}

impl Selected {
    /// The strictest verdict of all readings. The error is safe to show the caller.
    fn judge(
        &self,
        arguments: Option<&Raw>,
        schema: Option<&Raw>,
        unchecked: Option<&Unchecked>,
    ) -> Result<Judgement, String> {
        let typed = self.typed(schema);
        let residues = match &typed.residues {
            Ok(residues) => residues,
            Err(denial) => return Ok(denial.clone()),
        };
        let arguments = Arguments::new(&self.reads, arguments, typed.schema.as_ref())?;
        let gaps = Gaps { schema: typed.schema.as_ref(), unchecked, filled: &[] };
        let judge = |reading: Reading| {
            let plain = arguments.read(reading)?;
            let mut judgement = self.judge_reading(residues, &plain, None, gaps);
            let (mut choice, mut choices) = (0, usize::from(plain.lacks_something));
            while choice < choices && !judgement.is_denial() {
                let filled = arguments.read(Reading { default: Some(choice), ..reading })?;
                choices = filled.defaults.min(MAX_DEFAULTS);
                if choice < choices {
                    let with_defaults = self.judge_reading(residues, &plain, Some(&filled), gaps);
                    judgement = judgement.and(with_defaults.because(|| by_default(&filled.filled)));
                }
                choice += 1;
            }
            Ok::<_, String>((judgement, plain.undeclared))
        };
        Ok(match judge(Reading::default())? {
            (as_sent, Some(name)) if !as_sent.is_denial() => {
                let (without, _) = judge(Reading { only_declared: true, default: None })?;
                as_sent.and(without.because(|| undeclared(&name)))
            }
            (as_sent, _) => as_sent,
        })
    }

    /// A rule that only tests whether an argument was sent doesn't see its default.
    fn judge_reading(
        &self,
        residues: &[Residue],
        plain: &Converted,
        filled: Option<&Converted>,
        gaps: Gaps<'_>,
    ) -> Judgement {
        let facts = Facts::new(&self.world, &plain.context, gaps);
        let filled = filled.map(|Converted { context, filled, .. }| {
            (Facts::new(&self.world, context, Gaps { filled, ..gaps }), filled)
        });
        let evaluate = |residue: &Residue| {
            let reads_a_default = |(_, names): &&(_, &Vec<String>)| {
                residue.tests().iter().any(|test| names.iter().any(|name| test.reads(name)))
            };
            let facts = filled.as_ref().filter(reads_a_default).map_or(&facts, |it| &it.0);
            residue.with_tests(&|test| test.evaluate(facts))
        };
        let rules = self.rules.iter().zip(residues).map(|((rule, _), it)| (rule, evaluate(it)));
        let latest = filled.as_ref().map_or(&facts, |it| &it.0);
        Judgement::of(&Vec::from_iter(rules), |it| self.world.error_in(it, latest.cedar_context()?))
    }

    fn typed(&self, source: Option<&Raw>) -> Arc<Typed> {
        if let Some(typed) = self.typed.lock().as_ref().filter(|it| it.source.as_ref() == source) {
            return typed.clone();
        }
        // One that can't be read may say anything, like the target of a broken reference.
        let schema = source.map(|it| it.decode().unwrap_or_else(|_| json!({ "$ref": null })));
        let shape = schema.as_ref().map_or_else(Shape::default, Shape::of);
        let residues = self.rules.iter().map(|(rule, it)| fitted(rule, it, &shape)).collect();
        let typed = Arc::new(Typed { source: source.cloned(), schema, residues });
        *self.typed.lock() = Some(typed.clone());
        typed
    }
}

/// To Cedar `"7" == 7` is false with no error, while the rule's author meant it to hold sometimes.
fn fitted(rule: &Arc<Rule>, residue: &Residue, shape: &Shape<'_>) -> Result<Residue, Judgement> {
    let fault = |test: &Arc<Comparison>| types::silent_mismatch(&test.expr, shape);
    if let Some(fault) = residue.deciding_tests().into_iter().find_map(fault)
        && rule.forbids()
    {
        return Err(Judgement::faulty(rule, WRONG_TYPE, fault));
    }
    Ok(residue.with_tests(&|test| match fault(test) {
        Some(_) => Residue::doubtful(false, test.expr.to_string(), WRONG_TYPE.into()),
        None => Residue::Test(test.clone()),
    }))
}

fn by_default(names: &[String]) -> String {
    let names = Vec::from_iter(names.iter().map(|name| escape::quoted(name))).join(", ");
    format!(
        "The server fills in a default for what is left out of {names}. Send the value that you mean."
    )
}

fn undeclared(name: &str) -> String {
    format!(
        "The schema doesn't declare the argument {} for a call like this, so the server may \
         ignore it. Send only the arguments that it lists.",
        escape::quoted(name)
    )
}
