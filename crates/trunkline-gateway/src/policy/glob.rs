//! Sets of names, as a `like` pattern or a URI template describes them.

use cedar_policy::pst::PatternElem;

/// Characters, with `None` for any run of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Glob(Vec<Option<char>>);

impl Glob {
    pub(super) fn anything() -> Self {
        Self(vec![None])
    }

    pub(super) fn exactly(text: &str) -> Self {
        Self(text.chars().map(Some).collect())
    }

    /// Each `wildcard` in `text` stands for any run of characters.
    pub(super) fn with_wildcard(text: &str, wildcard: char) -> Self {
        Self(text.chars().map(|c| Some(c).filter(|c| *c != wildcard)).collect())
    }

    pub(super) fn of_pattern(pattern: &[PatternElem]) -> Self {
        let piece = |element: &PatternElem| match element {
            PatternElem::Char(c) => Some(*c),
            PatternElem::Wildcard => None,
        };
        Self(pattern.iter().map(piece).collect())
    }

    /// As a rule would have it.
    pub(super) fn text(&self) -> String {
        self.0.iter().map(|piece| piece.unwrap_or('*')).collect()
    }

    pub(super) fn is_exact(&self) -> bool {
        !self.0.contains(&None)
    }

    /// Whether every name of `other` is one of these.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let (pattern, text) = (&self.0, &other.0);
        let (mut at, mut read, mut last_wildcard) = (0, 0, None);
        while read < text.len() {
            match (pattern.get(at), last_wildcard) {
                (Some(None), _) => {
                    at += 1;
                    last_wildcard = Some((at, read));
                }
                (Some(piece), _) if *piece == text[read] => (at, read) = (at + 1, read + 1),
                (_, Some((after, taken))) => {
                    (at, read) = (after, taken + 1);
                    last_wildcard = Some((at, read));
                }
                (_, None) => return false,
            }
        }
        pattern[at..].iter().all(Option::is_none)
    }

    /// Whether some name is in both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        if self.is_exact() || other.is_exact() {
            return self.covers(other) || other.covers(self);
        }
        // With a wildcard in each, only the beginnings and the ends can disagree.
        let agree = |(a, b): (&Option<char>, &Option<char>)| Some((*a)? == (*b)?);
        let mut beginnings = self.0.iter().zip(&other.0).map_while(agree);
        let mut ends = self.0.iter().rev().zip(other.0.iter().rev()).map_while(agree);
        beginnings.all(|same| same) && ends.all(|same| same)
    }
}
