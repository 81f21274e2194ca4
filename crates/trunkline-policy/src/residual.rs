//! The residual of a rule: what is left to evaluate once the caller and the target are known.
//!
//! At first that is its tests of the arguments. Once those are evaluated, only doubts are left.

use std::sync::Arc;

use super::comparison::Comparison;
use super::glob::Glob;

/// It follows Cedar's order of evaluation, so an error counts only where it would be reached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Residual {
    Known(bool),
    Error,
    Doubtful(Arc<Doubt>),
    Test(Arc<Comparison>),
    All(Vec<Residual>),
    Not(Box<Residual>),
    If(Box<[Residual; 3]>),
}

/// A test that may come out either way: a server may read a value otherwise than Cedar does, or the
/// caller's groups aren't known.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Doubt {
    /// Cedar's result for the request as it was sent.
    pub(super) as_sent: bool,
    /// The test's text. The same test in two rules must get the same result.
    pub(super) test: String,
    /// The explanation for the caller.
    pub(super) why: String,
}

pub(super) fn unknown_groups() -> String {
    "The caller's token doesn't list their groups, so a rule that restricts a group holds for them. \
     The operator can have the provider send the claim that `groups_claim` names."
        .into()
}

impl Residual {
    pub(super) fn doubtful(as_sent: bool, test: String, why: String) -> Self {
        Self::Doubtful(Doubt { as_sent, test, why }.into())
    }

    /// `&&`, simplified as far as its parts are known.
    pub(super) fn all(parts: impl Iterator<Item = Self>) -> Self {
        let mut open = Vec::new();
        for part in parts {
            match part {
                Self::Known(true) => {}
                Self::Known(false) | Self::Error if open.is_empty() => return part,
                Self::Known(false) | Self::Error => {
                    open.push(part);
                    break;
                }
                _ => open.push(part),
            }
        }
        if open.len() > 1 { Self::All(open) } else { open.pop().unwrap_or(Self::Known(true)) }
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Known(known) => Self::Known(!known),
            Self::Error => Self::Error,
            Self::Not(inner) => *inner,
            _ => Self::Not(self.into()),
        }
    }

    /// `if`. `part(0)` is the test, `part(1)` the `then` and `part(2)` the `else`.
    pub(super) fn if_then_else(part: impl Fn(usize) -> Self) -> Self {
        match part(0) {
            Self::Known(holds) => part(if holds { 1 } else { 2 }),
            Self::Error => Self::Error,
            test => Self::If([test, part(1), part(2)].into()),
        }
    }

    /// Replaces each test that can be reached, and simplifies.
    pub(super) fn with_tests(&self, replace: &impl Fn(&Arc<Comparison>) -> Self) -> Self {
        match self {
            Self::Test(test) => replace(test),
            Self::All(parts) => Self::all(parts.iter().map(|part| part.with_tests(replace))),
            Self::Not(inner) => inner.with_tests(replace).negated(),
            Self::If(parts) => Self::if_then_else(|index| parts[index].with_tests(replace)),
            Self::Known(_) | Self::Error | Self::Doubtful(_) => self.clone(),
        }
    }

    /// The possible results, where `settle` gives those of each doubt.
    pub(super) fn results(&self, settle: &impl Fn(&Doubt) -> Results) -> Results {
        match self {
            Self::Known(known) => (*known).into(),
            Self::Error => Results::ERROR,
            Self::Doubtful(doubt) => settle(doubt),
            Self::Test(_) => Results::ANYTHING,
            Self::All(parts) => Results::all(parts.iter().map(|part| part.results(settle))),
            Self::Not(inner) => inner.results(settle).negated(),
            Self::If(parts) => Results::if_then_else(|index| parts[index].results(settle)),
        }
    }

    /// Every test, even one that can't make the rule hold. That can still be an error.
    pub(super) fn tests(&self) -> impl Iterator<Item = &Arc<Comparison>> {
        self.leaves(true).into_iter().filter_map(Self::as_test)
    }

    /// The tests that can change whether the rule holds.
    pub(super) fn deciding_tests(&self) -> impl Iterator<Item = &Arc<Comparison>> {
        self.leaves(false).into_iter().filter_map(Self::as_test)
    }

    pub(super) fn doubts(&self) -> Vec<&Doubt> {
        let leaves = self.leaves(true).into_iter();
        leaves
            .filter_map(|it| if let Self::Doubtful(it) = it { Some(&**it) } else { None })
            .collect()
    }

    /// About how much memory it takes, without its tests.
    pub(super) fn bytes(&self) -> usize {
        let texts = self.doubts().into_iter().map(|it| it.test.len() + it.why.len());
        self.leaves(true).len() * 4 * size_of::<Self>() + texts.sum::<usize>()
    }

    fn as_test(&self) -> Option<&Arc<Comparison>> {
        if let Self::Test(test) = self { Some(test) } else { None }
    }

    fn leaves(&self, with_moot: bool) -> Vec<&Self> {
        let parts = match self {
            Self::All(parts) if !with_moot && matches!(parts.last(), Some(Self::Known(false))) => {
                &[]
            }
            Self::All(parts) => &parts[..],
            Self::If(parts) => &parts[..],
            Self::Not(inner) => std::slice::from_ref(&**inner),
            _ => return vec![self],
        };
        parts.iter().flat_map(|part| part.leaves(with_moot)).collect()
    }
}

/// Which of true (`holds`), false (`fails`) and an error (`errs`) a condition may evaluate to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Results {
    pub(super) holds: bool,
    pub(super) fails: bool,
    pub(super) errs: bool,
}

impl Results {
    pub(super) const ERROR: Self = Self { holds: false, fails: false, errs: true };
    pub(super) const EITHER: Self = Self { holds: true, fails: true, errs: false };
    pub(super) const ANYTHING: Self = Self { holds: true, fails: true, errs: true };

    /// A number from 1 to 7.
    pub(super) fn bits(self) -> u8 {
        u8::from(self.holds) | u8::from(self.fails) << 1 | u8::from(self.errs) << 2
    }

    pub(super) fn from_bits(bits: u8) -> Self {
        Self { holds: bits & 1 != 0, fails: bits & 2 != 0, errs: bits & 4 != 0 }
    }

    pub(super) fn is_certain(self) -> bool {
        self == true.into()
    }

    /// The results of matching `pattern` against any of `names`.
    pub(super) fn of_match(names: &Glob, pattern: &Glob) -> Self {
        let always = pattern.covers(names);
        let holds = always || (!names.is_exact() && pattern.overlaps(names));
        Self { holds, fails: !always, errs: false }
    }

    /// `&&`, which stops at the first part that can't be true.
    pub(super) fn all(parts: impl Iterator<Item = Self>) -> Self {
        let mut all = Self::from(true);
        for part in parts {
            all = Self { holds: part.holds, ..all.or(part) };
            if !all.holds {
                break;
            }
        }
        all
    }

    /// `if`. `part(0)` is the test, `part(1)` the `then` and `part(2)` the `else`.
    pub(super) fn if_then_else(part: impl Fn(usize) -> Self) -> Self {
        let test = part(0);
        let branches = [(test.holds, 1), (test.fails, 2)].into_iter();
        let taken = branches.filter(|(is_taken, _)| *is_taken).map(|(_, index)| part(index));
        taken.fold(Self { errs: test.errs, ..Self::default() }, Self::or)
    }

    pub(super) fn negated(self) -> Self {
        Self { holds: self.fails, fails: self.holds, errs: self.errs }
    }

    fn or(self, other: Self) -> Self {
        let (holds, fails) = (self.holds || other.holds, self.fails || other.fails);
        Self { holds, fails, errs: self.errs || other.errs }
    }
}

impl From<bool> for Results {
    fn from(holds: bool) -> Self {
        Self { holds, fails: !holds, errs: false }
    }
}
