//! Keys that two JSON readers would take differently.
//!
//! Some readers keep the first of two equal keys and some the last, and some ignore case. A message
//! with `name` twice, or with `name` and `Name`, could say one thing to a proxy and another to the
//! peer behind it. Requests are checked as they are parsed. A proxy checks whatever else it reads.
//!
//! ```
//! use trunkline::wire::keys;
//!
//! assert!(keys::check(["uri", "cursor"], &["uri"]).is_ok());
//! assert!(keys::check(["URI"], &["uri"]).is_err());
//! ```

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use super::cursor::Cursor;
use super::{Raw, excerpt};
use crate::Limits;

/// To serde_json, `{"$serde_json::private::RawValue": "7"}` is the number 7.
pub const WRAPPER: &str = "$serde_json::private::";
/// Up to this many keys, comparing each pair is cheaper than hashing.
const FEW_KEYS: usize = 8;

/// Why readers may disagree about some JSON. It displays as a sentence.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ambiguity {
    /// This key is repeated, or differs from another only in case.
    Key(String),
    /// A key starts with [`WRAPPER`].
    Wrapper,
    /// A string has half of a surrogate pair.
    Surrogate,
    /// It nests deeper than [`Limits::MAX_NESTING`], so it wasn't read to its end.
    Depth,
}

/// Checks the keys of one object. `known` are the keys that have a meaning there: another spelling
/// of one is ambiguous even alone. They must be ASCII, and at most 64.
pub fn check<'a>(keys: impl IntoIterator<Item = &'a str>, known: &[&str]) -> Result<(), Ambiguity> {
    let (mut seen_known, mut others) = (0_u64, SeenKeys::default());
    for key in keys {
        let is_new = match known.iter().take(64).position(|known| *known == key) {
            Some(index) => {
                let is_new = seen_known >> index & 1 == 0;
                seen_known |= 1 << index;
                is_new
            }
            None => !is_case_variant(key, known) && others.insert(key, are_alike, fold_case),
        };
        if !is_new {
            return Err(Ambiguity::of(key));
        }
    }
    Ok(())
}

/// Refuses only exact repeats. A tool's own arguments may differ only in case, as long as no rule
/// reads them.
pub(super) fn check_exact<'a>(keys: impl Iterator<Item = &'a str>) -> Result<(), Ambiguity> {
    let mut seen = SeenKeys::default();
    keys.into_iter().try_for_each(|key| match key.starts_with(WRAPPER) {
        true => Err(Ambiguity::Wrapper),
        false if seen.insert(key, str::eq, str::to_owned) => Ok(()),
        false => Err(Ambiguity::of(key)),
    })
}

/// Checks every object in a value, and its strings.
pub fn check_all(value: &Raw) -> Result<(), Ambiguity> {
    // Scanned as text, since a decoder would fail on a number that is too large for it.
    let (mut rest, mut open) = (value.json(), Vec::<Vec<Cow<'_, str>>>::new());
    while let Some(start) =
        rest.bytes().position(|it| matches!(it, b'"' | b'{' | b'}' | b'[' | b']'))
    {
        rest = &rest[start..];
        let mut length = 1;
        match rest.as_bytes()[0] {
            b'{' | b'[' if open.len() >= Limits::MAX_NESTING => return Err(Ambiguity::Depth),
            b'{' | b'[' => open.push(Vec::new()),
            b'}' | b']' => check(open.pop().unwrap_or_default().iter().map(|key| &**key), &[])?,
            _ => {
                length = Cursor::new(rest).value().map_or(rest.len(), str::len);
                let text = decode(&rest[..length])?;
                if rest[length..].trim_start().starts_with(':') {
                    if text.starts_with(WRAPPER) {
                        return Err(Ambiguity::Wrapper);
                    }
                    open.last_mut().into_iter().for_each(|keys| keys.push(text.clone()));
                }
            }
        }
        rest = &rest[length..];
    }
    Ok(())
}

/// Whether a reader that ignores case could take one for the other.
pub fn are_alike(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => fold_case(a) == fold_case(b),
    }
}

/// One spelling, in upper case, for all the texts that [`are_alike`].
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    // Going through both cases also catches `ſ` for `s` and `ẞ` for `ß`.
    let folded = text.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    // `İ` is `i` to some readers, and `i` with a combining dot to others.
    String::from_iter(folded).replace("I\u{307}", "I")
}

/// Whether a key that isn't in `known` differs from one of them only in case.
pub(super) fn is_case_variant(key: &str, known: &[&str]) -> bool {
    let key = if key.is_ascii() { Cow::Borrowed(key) } else { fold_case(key).into() };
    known.iter().any(|known| known.eq_ignore_ascii_case(&key))
}

/// The keys of one object so far. A small object needs no allocation.
#[derive(Default)]
struct SeenKeys<'a> {
    first: [&'a str; FEW_KEYS],
    count: usize,
    /// Their normalised forms, once there are more than [`FEW_KEYS`].
    all: Option<HashSet<String>>,
}

impl<'a> SeenKeys<'a> {
    /// False if it `is_same` as an earlier key. `identity` must agree with that.
    fn insert(
        &mut self,
        key: &'a str,
        is_same: impl Fn(&str, &str) -> bool,
        identity: impl Fn(&str) -> String,
    ) -> bool {
        let Some(free) = self.first.get_mut(self.count) else {
            let all = self.all.get_or_insert_with(|| self.first.map(&identity).into());
            return all.insert(identity(key));
        };
        (*free, self.count) = (key, self.count + 1);
        !self.first[..self.count - 1].iter().any(|earlier| is_same(earlier, key))
    }
}

impl Ambiguity {
    pub(super) fn of(key: &str) -> Self {
        Self::Key(excerpt(key).into_owned())
    }
}

impl fmt::Display for Ambiguity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => {
                write!(f, "The key {key:?} is repeated, or differs from another only in case.")
            }
            Self::Wrapper => {
                write!(f, "A key starts with {WRAPPER:?}, which JSON readers disagree about.")
            }
            Self::Surrogate => f.write_str("A string has half of a surrogate pair."),
            Self::Depth => write!(f, "The value nests over {} levels.", Limits::MAX_NESTING),
        }
    }
}

impl std::error::Error for Ambiguity {}

fn decode(string: &str) -> Result<Cow<'_, str>, Ambiguity> {
    if !string.contains('\\') {
        return Ok(string.trim_matches('"').into());
    }
    serde_json::from_str::<String>(string).map(Cow::Owned).map_err(|_| Ambiguity::Surrogate)
}
