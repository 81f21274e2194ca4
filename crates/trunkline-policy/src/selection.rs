//! Selects the rules that apply to one caller and one target, and evaluates them under each reading
//! of the arguments.

use std::sync::Arc;

use cedar_policy::Context;
use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::schema::Shape;
use trunkline::wire::Raw;
use trunkline_redact::escape;

use super::arguments::{Arguments, Converted, Reading};
use super::comparison::{Comparison, Inputs};
use super::judgement::Judgement;
use super::residual::{Residual, Results};
use super::rule::Rule;
use super::scope::{CedarRequest, Scope};
use super::unchecked::Unvalidated;
use super::used_arguments::UsedArguments;
use super::{Question, types};

const WRONG_TYPE: &str = "A rule of the policy compares an argument of this call with a value of \
    another type, so it can't be decided. The operator can find it with `trunkline policy check`.";
/// A schema's branches may each give an argument a default.
const MAX_DEFAULTS: usize = 16;

pub(super) struct Selection {
    pub(super) could_allow: bool,
    evaluation: Evaluation,
}

enum Evaluation {
    Fixed(Judgement),
    ByArguments(Box<ArgumentRules>),
}

/// The rules of a selection whose verdict depends on the arguments.
struct ArgumentRules {
    /// In the order of the file.
    rules: Vec<(Arc<Rule>, Residual)>,
    request: CedarRequest,
    reads: UsedArguments,
    /// Cached for the schema that the tool had at its last call.
    type_checked: Mutex<Option<Arc<TypeChecked>>>,
}

/// The residuals, type-checked against one schema.
struct TypeChecked {
    source: Option<Raw>,
    schema: Option<Value>,
    /// One for each rule, or the denial of every call.
    residuals: Result<Vec<Residual>, Judgement>,
}

/// Whether some arguments could get the request allowed, confirmed or approved.
pub(super) fn could_allow(rules: &[Arc<Rule>], scope: &Scope<'_>) -> bool {
    if scope.principal.all_groups().is_some() {
        return could_permit(rules, scope);
    }
    // With unknown groups: what a caller in no group gets, less what any group is forbidden.
    let member = |groups| Principal::new(scope.principal.name(), groups);
    let forbids_a_group = |rule: &Arc<Rule>| {
        let mut members = rule.memberships().into_iter().map(member);
        members.any(|it| !rule.condition.results(&scope.for_another(&it)).fails)
    };
    could_permit(rules, &scope.for_another(&member(Vec::new())))
        && !rules.iter().filter(|rule| rule.forbids()).any(forbids_a_group)
}

/// Each rule is considered alone, so two forbids that only together deny everything go unnoticed.
fn could_permit(rules: &[Arc<Rule>], scope: &Scope<'_>) -> bool {
    let mut is_permitted = false;
    for rule in rules {
        let Results { holds, fails, .. } = rule.condition.results(scope);
        let permits = holds && !rule.forbids();
        if !(permits || fails) {
            return false;
        }
        is_permitted |= permits;
    }
    is_permitted
}

impl Selection {
    pub(super) fn new(rules: &[Arc<Rule>], scope: &Scope<'_>) -> Self {
        let residuals = rules.iter().map(|rule| (rule, rule.condition.residual(scope)));
        let relevant = residuals.filter(|(_, it)| !matches!(it, Residual::Known(false)));
        let relevant: Vec<_> = relevant.map(|(rule, residual)| (rule.clone(), residual)).collect();
        let could_allow =
            could_allow(&Vec::from_iter(relevant.iter().map(|it| it.0.clone())), scope);
        Self { could_allow, evaluation: Evaluation::new(relevant, scope) }
    }

    pub(super) fn judge(&self, question: &Question<'_>) -> Judgement {
        match &self.evaluation {
            Evaluation::Fixed(judgement) => judgement.clone(),
            Evaluation::ByArguments(it) => it.judge(question).unwrap_or_else(Judgement::refusal),
        }
    }
}

impl Evaluation {
    fn new(rules: Vec<(Arc<Rule>, Residual)>, scope: &Scope<'_>) -> Self {
        let mut reads = UsedArguments::default();
        rules.iter().flat_map(|(_, residual)| residual.tests()).for_each(|it| reads.add(&it.expr));
        if reads.context.is_none() {
            let rules: Vec<_> = rules.iter().map(|(rule, it)| (rule, it.clone())).collect();
            let error_in = |rule: &Rule| scope.request()?.error_in(rule, Context::empty());
            return Self::Fixed(Judgement::of(&rules, error_in));
        }
        let Some(request) = scope.request().cloned() else {
            return Self::Fixed(Judgement::undecidable());
        };
        let type_checked = Mutex::new(None);
        Self::ByArguments(ArgumentRules { rules, request, reads, type_checked }.into())
    }
}

impl ArgumentRules {
    /// The strictest verdict of all readings. The error is safe to show the caller.
    fn judge(&self, question: &Question<'_>) -> Result<Judgement, String> {
        let Question { arguments, schema, unchecked, .. } = *question;
        let checked = self.type_checked(schema);
        let residuals = match &checked.residuals {
            Ok(residuals) => residuals,
            Err(denial) => return Ok(denial.clone()),
        };
        let arguments = Arguments::new(&self.reads, arguments, checked.schema.as_ref())?;
        let unvalidated = Unvalidated { schema: checked.schema.as_ref(), unchecked, filled: &[] };
        let judge = |reading: Reading| {
            let plain = arguments.read(reading)?;
            let mut judgement = self.judge_reading(residuals, &plain, None, unvalidated);
            let (mut choice, mut choices) = (0, usize::from(plain.lacks_something));
            while choice < choices && !judgement.is_denial() {
                let filled = arguments.read(Reading { default: Some(choice), ..reading })?;
                choices = filled.defaults.min(MAX_DEFAULTS);
                if choice < choices {
                    let with_defaults =
                        self.judge_reading(residuals, &plain, Some(&filled), unvalidated);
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

    /// A rule that only tests whether an argument was sent doesn't see its default.
    fn judge_reading(
        &self,
        residuals: &[Residual],
        plain: &Converted,
        filled: Option<&Converted>,
        unvalidated: Unvalidated<'_>,
    ) -> Judgement {
        let inputs = Inputs::new(&self.request, &plain.context, unvalidated);
        let filled = filled.map(|Converted { context, filled, .. }| {
            (Inputs::new(&self.request, context, Unvalidated { filled, ..unvalidated }), filled)
        });
        let evaluate = |residual: &Residual| {
            let reads_a_default = |(_, names): &&(_, &Vec<String>)| {
                residual.tests().any(|test| names.iter().any(|name| test.reads(name)))
            };
            let inputs = filled.as_ref().filter(reads_a_default).map_or(&inputs, |it| &it.0);
            residual.with_tests(&|test| test.evaluate(inputs))
        };
        let rules = self.rules.iter().zip(residuals).map(|((rule, _), it)| (rule, evaluate(it)));
        let latest = filled.as_ref().map_or(&inputs, |it| &it.0);
        Judgement::of(&Vec::from_iter(rules), |it| {
            self.request.error_in(it, latest.cedar_context()?)
        })
    }

    fn type_checked(&self, source: Option<&Raw>) -> Arc<TypeChecked> {
        let is_current = |it: &&Arc<TypeChecked>| it.source.as_ref() == source;
        if let Some(checked) = self.type_checked.lock().as_ref().filter(is_current) {
            return checked.clone();
        }
        // One that can't be read may say anything, like the target of a broken reference.
        let schema = source.map(|it| it.decode().unwrap_or_else(|_| json!({ "$ref": null })));
        let shape = schema.as_ref().map_or_else(Shape::default, Shape::of);
        let residuals = self.rules.iter().map(|(rule, it)| type_check(rule, it, &shape)).collect();
        let checked = Arc::new(TypeChecked { source: source.cloned(), schema, residuals });
        *self.type_checked.lock() = Some(checked.clone());
        checked
    }
}

/// Catches comparisons of different types. To Cedar `"7" == 7` is just false, but the rule's author
/// meant it to hold sometimes.
fn type_check(
    rule: &Arc<Rule>,
    residual: &Residual,
    shape: &Shape<'_>,
) -> Result<Residual, Judgement> {
    let fault = |test: &Arc<Comparison>| types::silent_mismatch(&test.expr, shape);
    if let Some(fault) = residual.deciding_tests().find_map(fault)
        && rule.forbids()
    {
        return Err(Judgement::faulty(rule, WRONG_TYPE, fault));
    }
    Ok(residual.with_tests(&|test| match fault(test) {
        Some(_) => Residual::doubtful(false, test.expr.to_string(), WRONG_TYPE.into()),
        None => Residual::Test(test.clone()),
    }))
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
