//! Evaluates the rules that read the arguments, under each reading of those.

use std::sync::Arc;

use trunkline::schema::Shape;
use trunkline::work::unique_id;
use trunkline_redact::escape;

use super::arguments::{Arguments, Converted, Reading};
use super::cache::{Caches, get_or_fill};
use super::comparison::{Comparison, Inputs};
use super::judgement::Judgement;
use super::residual::Residual;
use super::rule::Rule;
use super::schema::Schema;
use super::scope::CedarRequest;
use super::unchecked::Unvalidated;
use super::used_arguments::UsedArguments;
use super::{Question, budget, types};

const WRONG_TYPE: &str = "A rule of the policy compares an argument of this call with a value of \
    another type, so it can't be decided. The operator can find it with `trunkline policy check`.";
/// A schema's branches may each give an argument a default.
const MAX_DEFAULTS: usize = 16;

/// A rule, and what is left of it for one caller and target.
pub(super) type Selected = (Arc<Rule>, Arc<Residual>);

/// Rules whose verdict depends on the arguments. All callers and targets that select the same share
/// one.
pub(super) struct ArgumentRules {
    id: u64,
    /// In the order of the file.
    rules: Box<[Selected]>,
    reads: UsedArguments,
}

/// [`ArgumentRules`], type-checked against one schema.
pub(super) struct TypeChecked {
    /// The ids of both.
    key: (u64, Option<u64>),
    /// The rules if the check changes any, or the denial of every call.
    changed: Result<Option<Vec<Selected>>, Judgement>,
}

impl ArgumentRules {
    pub(super) fn shared(rules: &[Selected], caches: &Caches) -> Arc<Self> {
        let key = Vec::from_iter(rules.iter().map(|(rule, it)| (Arc::as_ptr(rule), it)));
        let has_key = |it: &Self| {
            it.rules.iter().map(|(rule, it)| (Arc::as_ptr(rule), it)).eq(key.iter().copied())
        };
        get_or_fill(&caches.argument_rules, &key, has_key, || {
            let mut reads = UsedArguments::default();
            let tests = rules.iter().flat_map(|(_, residual)| residual.tests());
            let tests = tests.take_while(|it| budget::spend(5 * it.size).is_ok());
            tests.for_each(|it| reads.add(&it.expr));
            let bytes = bytes_of(rules) + reads.bytes();
            (Self { id: unique_id(), rules: rules.into(), reads }, bytes)
        })
    }

    /// The strictest verdict of all readings. The error is safe to show the caller. With `explains`,
    /// Cedar is asked why a rule fails to evaluate.
    pub(super) fn judge(
        &self,
        question: &Question<'_>,
        request: &CedarRequest,
        caches: &Caches,
        explains: bool,
    ) -> Result<Judgement, String> {
        let schema = question.schema.map(|it| Schema::of(it, caches)).transpose()?;
        let checked = self.type_checked(schema.as_deref(), caches);
        let rules = match &checked.changed {
            Ok(changed) => changed.as_deref().unwrap_or(&self.rules),
            Err(denial) => return Ok(denial.clone()),
        };
        let schema = schema.as_ref().map(|it| &it.value);
        let arguments = Arguments::new(&self.reads, question.arguments, schema)?;
        let unvalidated = Unvalidated { schema, unchecked: question.unchecked, filled: &[] };
        let judge_reading = |plain: &Converted, filled: Option<&Converted>| {
            judge_reading(rules, request, plain, filled, unvalidated, explains)
        };
        let judge = |reading: Reading| {
            let plain = arguments.read(reading)?;
            let mut judgement = judge_reading(&plain, None);
            let (mut choice, mut choices) = (0, usize::from(plain.lacks_something));
            while choice < choices && !judgement.is_denial() {
                let filled = arguments.read(Reading { default: Some(choice), ..reading })?;
                choices = filled.defaults.min(MAX_DEFAULTS);
                if choice < choices {
                    let with_defaults = judge_reading(&plain, Some(&filled));
                    judgement =
                        judgement.and(with_defaults.because(|| explain_defaults(&filled.filled)));
                }
                choice += 1;
            }
            Ok::<_, String>((judgement, plain.undeclared))
        };
        Ok(match judge(Reading::default())? {
            (as_sent, Some(name)) if !as_sent.is_denial() => {
                let (without, _) = judge(Reading { only_declared: true, default: None })?;
                as_sent.and(without.because(|| explain_undeclared(&name)))
            }
            (as_sent, _) => as_sent,
        })
    }

    fn type_checked(&self, schema: Option<&Schema>, caches: &Caches) -> Arc<TypeChecked> {
        let key = (self.id, schema.map(|it| it.id));
        let make = || {
            let shape = schema.map_or_else(Shape::default, |it| Shape::of(&it.value));
            let rules = self.rules.iter().take_while(|_| !budget::is_spent());
            let checked: Result<Vec<_>, _> = rules.map(|it| type_check(it, &shape)).collect();
            let is_same = |(a, b): (&Selected, &Selected)| Arc::ptr_eq(&a.1, &b.1);
            let differs = |checked: &Vec<_>| !checked.iter().zip(&self.rules).all(is_same);
            let changed = checked.map(|checked| Some(checked).filter(differs));
            let bytes = match &changed {
                Ok(changed) => changed.as_deref().map_or(0, bytes_of),
                Err(denial) => denial.bytes(),
            };
            (TypeChecked { key, changed }, bytes)
        };
        get_or_fill(&caches.type_checks, key, |it| it.key == key, make)
    }
}

/// A rule that only tests whether an argument was sent doesn't see its default.
fn judge_reading(
    rules: &[Selected],
    request: &CedarRequest,
    plain: &Converted,
    filled: Option<&Converted>,
    unvalidated: Unvalidated<'_>,
    explains: bool,
) -> Judgement {
    let inputs = Inputs::new(request, &plain.context, unvalidated);
    let filled = filled.map(|Converted { context, filled, .. }| {
        (Inputs::new(request, context, Unvalidated { filled, ..unvalidated }), filled)
    });
    let evaluate = |residual: &Residual| {
        let reads_a_default = |(_, names): &&(_, &Vec<String>)| {
            budget::spend(10 + names.len()).is_ok()
                && residual.tests().any(|test| names.iter().any(|name| test.reads(name)))
        };
        let inputs = filled.as_ref().filter(reads_a_default).map_or(&inputs, |it| &it.0);
        residual.with_tests(&|test| test.evaluate(inputs))
    };
    let rules = rules.iter().take_while(|_| budget::spend(5).is_ok());
    let rules = Vec::from_iter(rules.map(|(rule, it)| (rule, evaluate(it))));
    let latest = filled.as_ref().map_or(&inputs, |it| &it.0);
    Judgement::of(&rules, |rule| {
        budget::unmetered(|| explains.then(|| request.error_in(rule, latest.cedar_context()?))?)
    })
}

fn bytes_of(rules: &[Selected]) -> usize {
    let own = rules.iter().filter(|(rule, residual)| !rule.holds_on_to(residual));
    size_of_val(rules) + own.map(|(_, residual)| residual.bytes()).sum::<usize>()
}

/// Catches comparisons of different types. To Cedar `"7" == 7` is just false, but the rule's author
/// meant it to hold sometimes.
fn type_check((rule, residual): &Selected, shape: &Shape<'_>) -> Result<Selected, Judgement> {
    let fault = |test: &Arc<Comparison>| {
        budget::spend(15 * test.size).ok()?;
        types::silent_mismatch(&test.expr, shape)
    };
    if residual.tests().find_map(fault).is_none() {
        return Ok((rule.clone(), residual.clone()));
    }
    if let Some(fault) = residual.deciding_tests().find_map(fault)
        && rule.forbids()
    {
        return Err(Judgement::faulty(rule, WRONG_TYPE, fault));
    }
    let checked = residual.with_tests(&|test| match fault(test) {
        Some(_) => Residual::doubtful(false, test.expr.to_string(), WRONG_TYPE.into()),
        None => Residual::Test(test.clone()),
    });
    Ok((rule.clone(), checked.into()))
}

fn explain_defaults(names: &[String]) -> String {
    let names = Vec::from_iter(names.iter().map(|name| escape::quoted(name))).join(", ");
    format!(
        "The server fills in a default for what is left out of {names}. Send the value that you mean."
    )
}

fn explain_undeclared(name: &str) -> String {
    format!(
        "The schema doesn't declare the argument {} for a call like this, so the server may \
         ignore it. Send only the arguments that it lists.",
        escape::quoted(name)
    )
}
