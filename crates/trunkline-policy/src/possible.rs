//! Logic for conditions whose result isn't certain.

use super::glob::Glob;

/// Which results are possible.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Possible {
    pub(super) holds: bool,
    pub(super) fails: bool,
    pub(super) errs: bool,
}

impl Possible {
    pub(super) const ERROR: Self = Self { holds: false, fails: false, errs: true };
    pub(super) const EITHER: Self = Self { holds: true, fails: true, errs: false };
    pub(super) const ANYTHING: Self = Self { holds: true, fails: true, errs: true };

    /// Whether the rule can be left out, since it neither matches nor breaks.
    pub(super) fn is_irrelevant(self) -> bool {
        !self.holds && !self.errs
    }

    pub(super) fn is_certain(self) -> bool {
        self == true.into()
    }

    /// That one of `names` fits `pattern`.
    pub(super) fn that(names: &Glob, pattern: &Glob) -> Self {
        let always = pattern.covers(names);
        let holds = always || (!names.is_exact() && pattern.overlaps(names));
        Self { holds, fails: !always, errs: false }
    }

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

    /// `part` gives the test, the `then` and the `else`, by their numbers.
    pub(super) fn choice(part: impl Fn(usize) -> Self) -> Self {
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

impl From<bool> for Possible {
    fn from(holds: bool) -> Self {
        Self { holds, fails: !holds, errs: false }
    }
}
