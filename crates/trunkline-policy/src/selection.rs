//! Selects the rules that apply to one caller and one target.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use cedar_policy::Context;

use super::cache::{CallerKey, MAX_NAME_LENGTH, fill};
use super::candidates::may_go_on;
use super::evaluation::{ArgumentRules, Selected};
use super::judgement::Judgement;
use super::residual::Residual;
use super::rule::Rule;
use super::scope::{CedarRequest, Scope};
use super::{Action, Policy, Question, budget};

/// Cedar's entities for one request, without the names in them.
const REQUEST_BYTES: usize = 2048;

pub(super) struct Selection {
    caller: CallerKey,
    target: (Action, Box<str>, Box<str>),
    /// False for a read, where it depends on every reading of the URI.
    pub(super) could_allow: bool,
    evaluation: Evaluation,
}

enum Evaluation {
    Fixed(Judgement),
    /// The rules belong to their own cache, which counts them once for all who share them.
    ByArguments(Weak<ArgumentRules>, Box<CedarRequest>),
}

impl Selection {
    pub(super) fn cached(policy: &Policy, question: &Question<'_>) -> Option<Arc<Self>> {
        let Question { principal, action, server, name, .. } = *question;
        let has_key = |Self { caller, target, .. }: &Self| {
            caller.is(principal) && (target.0, &*target.1, &*target.2) == (action, server, name)
        };
        (name.len() <= MAX_NAME_LENGTH)
            .then(|| policy.caches.selections.get(key(question), has_key))?
    }

    /// With `explains`, Cedar is asked why a rule fails to evaluate.
    pub(super) fn judge(policy: &Policy, question: &Question<'_>, explains: bool) -> Judgement {
        let judge = |selection: &Self| match &selection.evaluation {
            Evaluation::Fixed(judgement) => Some(judgement.clone()),
            Evaluation::ByArguments(rules, request) => {
                let judged = rules.upgrade()?.judge(question, request, &policy.caches, explains);
                Some(judged.unwrap_or_else(Judgement::refusal))
            }
        };
        if let Some(judgement) = Self::cached(policy, question).and_then(|it| judge(&it)) {
            return judgement;
        }
        // Held here, since their cache may not keep them.
        let mut rules = None;
        let mut make = || Self::new(policy, question, &mut rules);
        let selection = match question.name.len() <= MAX_NAME_LENGTH {
            true => fill(&policy.caches.selections, key(question), make),
            false => Arc::new(make().0),
        };
        judge(&selection).unwrap_or_else(Judgement::undecidable)
    }

    /// Also returns the bytes that it holds.
    fn new(
        policy: &Policy,
        question: &Question<'_>,
        shared: &mut Option<Arc<ArgumentRules>>,
    ) -> (Self, usize) {
        let Question { principal, action, server, name, .. } = *question;
        let access = policy.access(principal, action, server);
        let evaluation = access.with_rules_for(name, |rules, scope| {
            let rules = residuals(&rules, scope);
            if rules.iter().all(|(_, residual)| residual.tests().next().is_none()) {
                let rules = Vec::from_iter(rules.iter().map(|(rule, it)| (rule, (**it).clone())));
                let error_in = |rule: &Rule| scope.request()?.error_in(rule, Context::empty());
                return Evaluation::Fixed(Judgement::of(&rules, error_in));
            }
            let Some(request) = scope.request().filter(|_| !budget::is_spent()) else {
                return Evaluation::Fixed(Judgement::undecidable());
            };
            let rules = shared.insert(ArgumentRules::shared(&rules, &policy.caches));
            Evaluation::ByArguments(Arc::downgrade(rules), request.clone().into())
        });
        let could_allow = action != Action::Read && access.could_allow(name);
        let caller = CallerKey::new(principal);
        let key_bytes = caller.bytes() + server.len() + name.len();
        let bytes = match &evaluation {
            Evaluation::Fixed(judgement) => key_bytes + judgement.bytes(),
            Evaluation::ByArguments(..) => 5 * key_bytes + REQUEST_BYTES,
        };
        let target = (action, server.into(), name.into());
        (Self { caller, target, could_allow, evaluation }, bytes)
    }
}

fn key<'a>(question: &Question<'a>) -> impl Hash + use<'a> {
    let Question { principal, action, server, name, .. } = *question;
    (principal.name(), principal.all_groups(), action, server, name)
}

fn residuals(rules: &[&Arc<Rule>], scope: &Scope<'_>) -> Vec<Selected> {
    let rules = rules.iter().take_while(|_| may_go_on());
    let residuals = rules.map(|&rule| (rule, rule.condition.residual(scope)));
    let relevant = residuals.filter(|(_, it)| !matches!(it, Residual::Known(false)));
    relevant.map(|(rule, residual)| (rule.clone(), rule.share(residual))).collect()
}
