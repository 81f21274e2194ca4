//! Translates JavaScript patterns for regex engines whose running time is bounded.
//!
//! `regress` knows JavaScript's syntax, but nothing limits its backtracking. So `jsonschema`'s
//! engines do the matching, and they take only syntax that is valid under the `u` flag.

use std::collections::{HashMap, HashSet};

use jsonschema::{PatternCache, PatternOptions, ValidationOptions};
use serde_json::json;

use super::backtracking;
use crate::schema::full::matching::{self, Matcher};

/// Compiling takes more than linear time.
const MAX_BYTES: usize = 16 << 10;
/// The validator writes out counted groups before it applies its own limit on size.
const MAX_REPEATS: usize = 10_000;

/// The engines' own `\b` counts letters beyond ASCII, and their `\w` doesn't.
const BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
const NO_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";

#[derive(Clone)]
pub(super) enum Pattern {
    Linear(String),
    Backtracking(String),
    Unbounded,
    Unusable,
}

/// The patterns of one schema.
#[derive(Default)]
pub(super) struct Patterns {
    known: HashMap<String, Pattern>,
    compiled: PatternCache,
}

impl Patterns {
    pub(super) fn read(&mut self, written: &str) -> Pattern {
        if let Some(pattern) = self.known.get(written) {
            return pattern.clone();
        }
        let is_usable = |it: &String| is_valid(it) && repeats(it) <= MAX_REPEATS;
        let pattern = match to_unicode_syntax(written).filter(is_usable) {
            Some(it) if Matcher::linear(&json!(it), &self.linear_engine()).is_ok() => {
                Pattern::Linear(it)
            }
            Some(it) if Matcher::backtracking(&json!(it)).is_err() => Pattern::Unusable,
            Some(it) if backtracking::is_bounded(written) => Pattern::Backtracking(it),
            Some(_) => Pattern::Unbounded,
            None => Pattern::Unusable,
        };
        self.known.insert(written.into(), pattern.clone());
        pattern
    }

    /// For a validator of the schema that has these patterns.
    pub(super) fn options(&self) -> ValidationOptions<'static> {
        let engine = self.linear_engine();
        self.linear_engine()
            .with_keyword("pattern", move |_, pattern, _| {
                Ok(Box::new(Matcher::linear(pattern, &engine)?))
            })
            .with_keyword(matching::BACKTRACKING, |_, pattern, _| {
                Ok(Box::new(Matcher::backtracking(pattern)?))
            })
    }

    fn linear_engine(&self) -> ValidationOptions<'static> {
        jsonschema::options()
            .with_pattern_options(PatternOptions::regex())
            .with_pattern_cache(self.compiled.clone())
    }
}

/// Ajv compiles with the `u` flag, and Node 22 has no modifiers such as `(?i:`.
pub(super) fn is_portable(pattern: &str) -> bool {
    is_valid(pattern) && !pattern.split("(?").skip(1).any(|it| it.starts_with(['i', 'm', 's', '-']))
}

fn is_valid(pattern: &str) -> bool {
    // The optimiser unrolls counts, and nested ones multiply.
    let flags = regress::Flags { unicode: true, no_opt: true, ..regress::Flags::default() };
    pattern.len() <= MAX_BYTES
        && has_distinct_names(pattern)
        && regress::Regex::with_flags(pattern, flags).is_ok()
}

/// Only the newest JavaScript lets two groups share a name, which an escape may hide.
fn has_distinct_names(pattern: &str) -> bool {
    let named = pattern.split("(?<").skip(1).filter(|it| !it.starts_with(['=', '!']));
    let mut seen = HashSet::new();
    named.filter_map(|it| it.split('>').next()).all(|it| !it.contains('\\') && seen.insert(it))
}

/// Escapes what only JavaScript without the `u` flag takes as a literal, as in `[\w-.]` or `{id}`.
///
/// `None` for what it would take too, though its author wrote another language: `[[:alpha:]]`,
/// `[]a]` and `a{,3}`. An escape such as `\Z` stays, and is invalid under the flag.
fn to_unicode_syntax(pattern: &str) -> Option<String> {
    let is_class_escape = |text: &str| {
        text.strip_prefix('\\').is_some_and(|it| it.starts_with(['d', 'D', 's', 'S', 'w', 'W']))
    };
    let (mut spelt, mut rest, mut previous) = (String::new(), pattern, "");
    let (mut in_class, mut has_odd_class) = (false, false);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest, in_class)?);
        has_odd_class |= token == "[^]" || (in_class && token == "[");
        spelt += match (token, in_class) {
            ("[]", _) => return None,
            ("[^]", _) => r"[\s\S]",
            ("[", _) | ("]", true) => {
                in_class = token == "[";
                token
            }
            ("]", false) if has_odd_class => return None,
            ("{", false) if rest.starts_with(',') => return None,
            ("]", false) => r"\]",
            ("{", false) => r"\{",
            ("}", false) => r"\}",
            ("-", true) if is_class_escape(previous) || is_class_escape(rest) => r"\-",
            (r"\-", true) => token,
            (r"\b", false) => BOUNDARY,
            (r"\B", false) => NO_BOUNDARY,
            _ => {
                let has_meaning =
                    |it: char| it.is_ascii_alphanumeric() || r"^$\.*+?()[]{}|/".contains(it);
                token.strip_prefix('\\').filter(|it| !it.starts_with(has_meaning)).unwrap_or(token)
            }
        };
        previous = token;
    }
    Some(spelt)
}

/// How often the counts on nested groups repeat the innermost, as 6 for `((a){2}){3}`.
fn repeats(pattern: &str) -> usize {
    let (mut outer, mut most, mut rest, mut in_class) = (Vec::new(), 1_usize, pattern, false);
    while let Some(length) = token_length(rest, in_class) {
        let token;
        (token, rest) = rest.split_at(length);
        match token {
            "[" | "]" => in_class = token == "[",
            "(" if !in_class => outer.push(std::mem::replace(&mut most, 1)),
            ")" if !in_class => {
                let count = backtracking::min_count(rest).unwrap_or(1);
                most = most.saturating_mul(count.max(1)).max(outer.pop().unwrap_or(1));
            }
            _ => {}
        }
    }
    most
}

/// The length of the escape, count, empty class or character that `text` starts with.
pub(super) fn token_length(text: &str, in_class: bool) -> Option<usize> {
    let mut characters = text.chars();
    Some(match (characters.next()?, characters.next(), characters.next()) {
        ('\\', Some('p' | 'P' | 'u'), Some('{')) => text.find('}')? + 1,
        ('\\', escaped, _) => 1 + escaped?.len_utf8(),
        ('[', Some(']'), _) if !in_class => 2,
        ('[', Some('^'), Some(']')) if !in_class => 3,
        ('{', Some('0'..='9'), _) if !in_class => {
            let after = text[1..].trim_start_matches(|it: char| it.is_ascii_digit() || it == ',');
            if after.starts_with('}') { text.len() - after.len() + 1 } else { 1 }
        }
        (other, ..) => other.len_utf8(),
    })
}
