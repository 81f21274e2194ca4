//! Combines the results of all rules into one verdict.
//!
//! A doubt counts against the caller: a forbid or a stricter permit applies if it may hold, and
//! some permit must hold however the doubts come out.

use std::sync::Arc;

use super::residual::{Doubt, Residual, Results};
use super::rule::Rule;
use super::{Decision, Explanation, Verdict, budget};

const NO_PERMIT: &str = "No rule of the policy permits this.";
const BROKEN_RULE: &str = "A rule of the policy can't be evaluated for this request. \
    An argument that it reads may be missing, or of another type.";
/// All combinations of the doubts are tried, so a request with more is denied.
const MAX_DOUBTS: usize = 8;

/// A verdict, and the rule that decided it.
#[derive(Clone)]
pub(super) struct Judgement {
    verdict: Verdict,
    pub(super) rule: Option<Arc<Rule>>,
    error: Option<String>,
}

/// A rule and its result, with every test of the arguments evaluated.
pub(super) type Evaluated<'a> = (&'a Arc<Rule>, Residual);

impl Judgement {
    /// `error_in` gives Cedar's message for a rule that fails to evaluate.
    pub(super) fn of(rules: &[Evaluated<'_>], error_in: impl Fn(&Rule) -> Option<String>) -> Self {
        let matched = rules.iter().filter(|(_, it)| as_sent(it).holds);
        let strictest = matched.map(|(rule, _)| Self::by(rule)).reduce(Self::and);
        // Cedar skips a rule that fails to evaluate, which would turn a broken forbid into a yes.
        let broken = rules.iter().find(|(_, it)| as_sent(it).errs);
        let mut doubtful = rules.iter().filter(|(_, it)| !matches!(it, Residual::Known(_)));
        match (strictest, broken) {
            (Some(forbid), _) if forbid.is_denial() => forbid,
            (_, Some((rule, _))) => Self { error: error_in(rule), ..Self::broken(rule) },
            (None, None) => match doubtful.find(|(rule, it)| !rule.forbids() && either(it).holds) {
                Some((_, near_permit)) => Self::no_permit().because_of(near_permit),
                None => Self::no_permit(),
            },
            (Some(permit), None) if doubtful.clone().next().is_none() => permit,
            (Some(permit), None) => {
                let restrictions = doubtful.filter_map(Self::restriction);
                restrictions.chain(Self::lost_permit(rules)).fold(permit, Self::and)
            }
        }
    }

    pub(super) fn refusal(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Deny(reason.into()), rule: None, error: None }
    }

    /// A denial for a fault in a rule. Only its author is shown `error`.
    pub(super) fn faulty(rule: &Arc<Rule>, reason: &str, error: String) -> Self {
        Self { rule: Some(rule.clone()), error: Some(error), ..Self::refusal(reason) }
    }

    pub(super) fn no_permit() -> Self {
        Self::refusal(NO_PERMIT)
    }

    pub(super) fn undecidable() -> Self {
        Self::refusal(BROKEN_RULE)
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self.verdict, Verdict::Deny(_))
    }

    /// The bytes of its texts.
    pub(super) fn bytes(&self) -> usize {
        let verdict = match &self.verdict {
            Verdict::Deny(reason) => reason.len(),
            Verdict::Approval(groups) => groups.iter().map(|group| 48 + group.len()).sum(),
            Verdict::Allow | Verdict::Confirm => 0,
        };
        verdict + self.error.as_ref().map_or(0, String::len)
    }

    /// Adds a sentence to a denial.
    pub(super) fn because(mut self, why: impl FnOnce() -> String) -> Self {
        if let Verdict::Deny(reason) = &mut self.verdict {
            let stop = if reason.ends_with(char::is_alphanumeric) { "." } else { "" };
            *reason = format!("{reason}{stop} {}", why());
        }
        self
    }

    /// The stricter of the two, or else the first. Approvals add up.
    pub(super) fn and(mut self, other: Self) -> Self {
        if let (Verdict::Approval(groups), Verdict::Approval(more)) =
            (&mut self.verdict, &other.verdict)
        {
            groups.extend(more.iter().cloned());
            budget::count(groups.len());
            groups.sort();
            groups.dedup();
        }
        if other.strictness() > self.strictness() { other } else { self }
    }

    fn by(rule: &Arc<Rule>) -> Self {
        Self { verdict: rule.verdict.clone(), rule: Some(rule.clone()), error: None }
    }

    fn broken(rule: &Arc<Rule>) -> Self {
        Self { rule: Some(rule.clone()), ..Self::undecidable() }
    }

    fn because_of(self, residual: &Residual) -> Self {
        match residual.doubts().first() {
            Some(doubt) => self.because(|| doubt.why.clone()),
            None => self,
        }
    }

    /// The verdict of a forbid or a stricter permit that holds, or fails, if its doubts go against
    /// the caller.
    fn restriction((rule, residual): &Evaluated<'_>) -> Option<Self> {
        let results = Some(either(residual)).filter(|_| rule.verdict != Verdict::Allow)?;
        let results =
            [results.holds.then(|| Self::by(rule)), results.errs.then(|| Self::broken(rule))];
        Some(results.into_iter().flatten().reduce(Self::and)?.because_of(residual))
    }

    /// A denial, if the doubts can come out so that no permit holds.
    fn lost_permit(rules: &[Evaluated<'_>]) -> Option<Self> {
        let permits = || rules.iter().filter(|(rule, _)| !rule.forbids()).map(|(_, it)| it);
        if permits().any(|it| either(it).is_certain()) {
            return None;
        }
        let held: Vec<_> = permits().filter(|it| as_sent(it).holds).collect();
        let mut tests: Vec<_> = held.iter().flat_map(|it| it.doubts()).map(|it| &it.test).collect();
        tests.sort();
        tests.dedup();
        let has_a_permit = |results: u32| {
            let settle = |doubt: &Doubt| match tests.binary_search(&&doubt.test) {
                Ok(index) => Results::from(results >> index & 1 == 1),
                Err(_) => Results::EITHER,
            };
            budget::spend(2 * rules.len()).is_ok()
                && permits().any(|it| it.results(&settle).is_certain())
        };
        if tests.len() <= MAX_DOUBTS && (0..1 << tests.len()).all(has_a_permit) {
            return None;
        }
        Some(held.first().into_iter().fold(Self::no_permit(), |it, held| it.because_of(held)))
    }

    fn strictness(&self) -> u8 {
        match self.verdict {
            Verdict::Allow => 0,
            Verdict::Confirm => 1,
            Verdict::Approval(_) => 2,
            Verdict::Deny(_) => 3,
        }
    }
}

fn as_sent(residual: &Residual) -> Results {
    residual.results(&|doubt| doubt.as_sent.into())
}

fn either(residual: &Residual) -> Results {
    residual.results(&|_| Results::EITHER)
}

impl From<Judgement> for Explanation {
    fn from(Judgement { verdict, rule, error }: Judgement) -> Self {
        let (rule, text) = rule.map(|rule| (rule.name.clone(), rule.text.clone())).unzip();
        Self { decision: Decision { verdict, rule }, text, error }
    }
}
