//! What a rule may come to while only the caller, or only the target, is known.

use super::condition::Condition;
use super::residual::{Residual, Results};
use super::rule_set::set_bits;
use super::scope::Scope;

/// A set of [`Results`]: one for each way that the unknown tests may come out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Possible(u8);

impl Possible {
    /// `of_test` gives the possibilities of each test that reads no argument, if it can be reached.
    pub(super) fn of(condition: &Condition, of_test: &mut impl FnMut(&Condition) -> Self) -> Self {
        match condition {
            Condition::All(parts) => Self::all(parts.iter().map(|it| Self::of(it, of_test))),
            Condition::Any(parts) => {
                Self::all(parts.iter().map(|it| Self::of(it, of_test).negated())).negated()
            }
            Condition::Not(inner) => Self::of(inner, of_test).negated(),
            Condition::If(parts) => {
                let [test, then, otherwise] = parts.each_ref().map(|it| Self::of(it, of_test));
                let with = |a, b| {
                    otherwise.iter().map(move |c| Results::if_then_else(|index| [a, b, c][index]))
                };
                test.iter().flat_map(|a| then.iter().flat_map(move |b| with(a, b))).collect()
            }
            Condition::Arguments(_) | Condition::Unknown => Results::ANYTHING.into(),
            test => of_test(test),
        }
    }

    /// For a test that needs only what `scope` has right.
    pub(super) fn known(test: &Condition, scope: &Scope<'_>) -> Self {
        match test.residual(scope) {
            Residual::Known(holds) => Results::from(holds).into(),
            Residual::Error => Results::ERROR.into(),
            _ => Self::unknown(test),
        }
    }

    pub(super) fn unknown(test: &Condition) -> Self {
        let may_err =
            matches!(test, Condition::ForCedar { .. } | Condition::Like { is_uri: true, .. });
        [true.into(), false.into()].into_iter().chain(may_err.then_some(Results::ERROR)).collect()
    }

    /// Whether it is false, and never an error, whatever is unknown.
    pub(super) fn is_false(self) -> bool {
        self == Results::from(false).into()
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Results> {
        set_bits(self.0.into()).map(|bits| Results::from_bits(bits as u8))
    }

    fn all(parts: impl Iterator<Item = Self>) -> Self {
        let mut all = Self::from(Results::from(true));
        for part in parts {
            let and = |a| part.iter().map(move |b| Results::all([a, b].into_iter()));
            all = all.iter().flat_map(and).collect();
            if !all.iter().any(|it| it.holds) {
                break;
            }
        }
        all
    }

    fn negated(self) -> Self {
        self.iter().map(Results::negated).collect()
    }
}

impl From<Results> for Possible {
    fn from(results: Results) -> Self {
        Self(1 << results.bits())
    }
}

impl FromIterator<Results> for Possible {
    fn from_iter<I: IntoIterator<Item = Results>>(all: I) -> Self {
        Self(all.into_iter().fold(0, |set, results| set | Self::from(results).0))
    }
}
