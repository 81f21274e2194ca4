//! Wildcard patterns, from Cedar's `like` and from URI templates.

use cedar_policy::pst::PatternElem;

use super::budget;

/// Matching is counted after each so many characters.
const CHUNK: usize = 1024;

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

    /// As it is written in a rule.
    pub(super) fn text(&self) -> String {
        self.text_with('*')
    }

    pub(super) fn text_with(&self, wildcard: char) -> String {
        self.0.iter().map(|piece| piece.unwrap_or(wildcard)).collect()
    }

    pub(super) fn is_exact(&self) -> bool {
        !self.0.contains(&None)
    }

    /// Whether this matches every text that `other` matches.
    pub(super) fn covers(&self, other: &Self) -> bool {
        fits(&self.0, other.0.iter().copied())
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        budget::count(1 + self.0.len() / 8);
        // The ending is compared from the end, so that a long text isn't searched for it.
        let ending = self.0.iter().rposition(Option::is_none).map_or(0, |wildcard| wildcard + 1);
        let ((start, ending), mut rest) = (self.0.split_at(ending), text.chars());
        ending.iter().rev().all(|piece| *piece == rest.next_back()) && fits(start, rest.map(Some))
    }

    /// Whether some text matches both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        budget::count((self.0.len() + other.0.len()) / 8);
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

fn fits(pattern: &[Option<char>], mut text: impl Iterator<Item = Option<char>> + Clone) -> bool {
    let (mut at, mut last_wildcard) = (0, None);
    let mut tried = 0;
    let fits = loop {
        tried += 1;
        if tried % CHUNK == 0 && budget::spend(CHUNK / 6).is_err() {
            break false;
        }
        let mut rest = text.clone();
        let Some(next) = rest.next() else { break pattern[at..].iter().all(Option::is_none) };
        match (pattern.get(at), &mut last_wildcard) {
            (Some(None), _) if at + 1 == pattern.len() => break true,
            (Some(None), _) => {
                at += 1;
                last_wildcard = Some((at, text.clone()));
            }
            (Some(piece), _) if *piece == next => (at, text) = (at + 1, rest),
            (_, Some((after, untaken))) => {
                untaken.next();
                (at, text) = (*after, untaken.clone());
            }
            (_, None) => break false,
        }
    };
    budget::count(tried % CHUNK / 6);
    fits
}
