//! What is left of a rule once the caller and the target are known: tests of the arguments, and
//! once those are known too, whatever is in doubt.

use std::sync::Arc;

use super::comparison::Comparison;
use super::possible::Possible;

/// It follows Cedar's order of evaluation, so an error counts only where it would be reached.
#[derive(Clone)]
pub(super) enum Residue {
    Known(bool),
    Error,
    Doubtful(Arc<Doubt>),
    Test(Arc<Comparison>),
    All(Vec<Residue>),
    Not(Box<Residue>),
    If(Box<[Residue; 3]>),
}

/// A test that may come out either way: a server may read a value otherwise than Cedar does, or the
/// caller's groups aren't known.
pub(super) struct Doubt {
    /// What Cedar makes of it.
    pub(super) as_sent: bool,
    /// Equal for the same test in two rules, which can only come out alike.
    pub(super) test: String,
    /// For the caller.
    pub(super) why: String,
}

pub(super) fn unknown_groups() -> String {
    "The caller's token doesn't list their groups, so a rule that restricts a group holds for them. \
     The operator can have the provider send the claim that `groups_claim` names."
        .into()
}

impl Residue {
    pub(super) fn doubtful(as_sent: bool, test: String, why: String) -> Self {
        Self::Doubtful(Doubt { as_sent, test, why }.into())
    }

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

    /// `part` makes the test, the `then` and the `else`, by their numbers.
    pub(super) fn choice(part: impl Fn(usize) -> Self) -> Self {
        match part(0) {
            Self::Known(holds) => part(if holds { 1 } else { 2 }),
            Self::Error => Self::Error,
            test => Self::If([test, part(1), part(2)].into()),
        }
    }

    /// With each test that can be reached replaced.
    pub(super) fn with_tests(&self, replace: &impl Fn(&Arc<Comparison>) -> Self) -> Self {
        match self {
            Self::Test(test) => replace(test),
            Self::All(parts) => Self::all(parts.iter().map(|part| part.with_tests(replace))),
            Self::Not(inner) => inner.with_tests(replace).negated(),
            Self::If(parts) => Self::choice(|index| parts[index].with_tests(replace)),
            Self::Known(_) | Self::Error | Self::Doubtful(_) => self.clone(),
        }
    }

    /// Its results, if each doubt has those that `settle` gives.
    pub(super) fn possible(&self, settle: &impl Fn(&Doubt) -> Possible) -> Possible {
        match self {
            Self::Known(known) => (*known).into(),
            Self::Error => Possible::ERROR,
            Self::Doubtful(doubt) => settle(doubt),
            Self::Test(_) => Possible::ANYTHING,
            Self::All(parts) => Possible::all(parts.iter().map(|part| part.possible(settle))),
            Self::Not(inner) => inner.possible(settle).negated(),
            Self::If(parts) => Possible::choice(|index| parts[index].possible(settle)),
        }
    }

    /// Every test, also one that can only fail the rule with an error.
    pub(super) fn tests(&self) -> Vec<&Arc<Comparison>> {
        self.leaves(true).into_iter().filter_map(Self::as_test).collect()
    }

    /// The tests that can change whether the rule holds.
    pub(super) fn deciding_tests(&self) -> Vec<&Arc<Comparison>> {
        self.leaves(false).into_iter().filter_map(Self::as_test).collect()
    }

    pub(super) fn doubts(&self) -> Vec<&Doubt> {
        let leaves = self.leaves(true).into_iter();
        leaves
            .filter_map(|it| if let Self::Doubtful(it) = it { Some(&**it) } else { None })
            .collect()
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
