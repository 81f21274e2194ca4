//! Boolean logic on sets of results (true, false, error), for conditions that can't be evaluated
//! yet.

use super::glob::Glob;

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
        let taken =
            [(test.holds, 1), (test.fails, 2)].into_iter().filter(|(is_taken, _)| *is_taken);
        taken
            .map(|(_, index)| part(index))
            .fold(Self { errs: test.errs, ..Self::default() }, Self::or)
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
