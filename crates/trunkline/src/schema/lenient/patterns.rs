//! Decides which of a schema's patterns can be used, without compiling any.
//!
//! `regress` knows JavaScript's syntax, but nothing limits its backtracking. So it only judges a
//! pattern. What does the matching takes only syntax that is valid under the `u` flag.

use std::collections::{HashMap, HashSet};

use crate::schema::pattern::{Syntax, is_property};

/// Of one pattern. Judging it takes more than linear time.
const MAX_BYTES: usize = 16 << 10;
/// Of all a schema's patterns, as they are written and when they are compiled.
const MAX_SOURCE_BYTES: usize = 256 << 10;
const MAX_PROGRAM_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) enum Pattern {
    Linear(String),
    Backtracking(String),
    /// JavaScript forgets a group's capture at each round, unlike other languages.
    RepeatsACapture,
    OverBudget,
    Unusable,
}

/// The patterns of one schema.
#[derive(Default)]
pub(in crate::schema) struct Patterns {
    /// Whether they are taken as they are written, and none may leave a text unmatched.
    is_strict: bool,
    /// Each with whether it is portable.
    known: HashMap<String, (Pattern, bool)>,
    source_bytes: usize,
    program_bytes: usize,
}

impl Patterns {
    pub(in crate::schema) fn strict() -> Self {
        Self { is_strict: true, ..Self::default() }
    }

    /// Says why a pattern can't be used, if it can't.
    pub(in crate::schema) fn admit(&mut self, written: &str) -> Result<(), String> {
        match self.read(written).0 {
            Pattern::OverBudget => Err(format!(
                "its patterns together pass the limit of {} KiB, or of {} MiB when compiled",
                MAX_SOURCE_BYTES >> 10,
                MAX_PROGRAM_BYTES >> 20
            )),
            Pattern::Unusable => Err(format!("{written:?} is not a usable pattern")),
            _ => Ok(()),
        }
    }

    /// What to make of a pattern, and whether Ajv can compile it as it is.
    pub(super) fn read(&mut self, written: &str) -> (Pattern, bool) {
        if let Some(known) = self.known.get(written) {
            return known.clone();
        }
        if written.len() > MAX_BYTES {
            return (Pattern::Unusable, false);
        }
        self.source_bytes += written.len();
        if self.source_bytes > MAX_SOURCE_BYTES {
            return (Pattern::OverBudget, false);
        }
        let is_valid_as_written = is_valid(written);
        let is_usable =
            |it: &String| if it == written { is_valid_as_written } else { is_valid(it) };
        let source = match self.is_strict {
            true => Some(written.into()),
            false => to_unicode_syntax(written).filter(is_usable),
        };
        let pattern = source.and_then(|it| self.classify(it)).unwrap_or(Pattern::Unusable);
        // Ajv compiles with the `u` flag, and Node 22 has no modifiers such as `(?i:`.
        let has_modifiers =
            written.split("(?").skip(1).any(|it| it.starts_with(['i', 'm', 's', '-']));
        let known = (pattern, is_valid_as_written && !has_modifiers);
        self.known.insert(written.into(), known.clone());
        known
    }

    fn classify(&mut self, source: String) -> Option<Pattern> {
        let parse = if self.is_strict { Syntax::parse_strictly } else { Syntax::parse };
        let syntax = parse(&source)?;
        if self.program_bytes + syntax.bytes > MAX_PROGRAM_BYTES {
            return Some(Pattern::OverBudget);
        }
        self.program_bytes += syntax.bytes;
        Some(match syntax.has_backreference || syntax.has_lookaround {
            true if self.is_strict => Pattern::Linear(source),
            true if syntax.has_backreference && syntax.repeats_a_capture => {
                Pattern::RepeatsACapture
            }
            true => Pattern::Backtracking(source),
            false => Pattern::Linear(source),
        })
    }
}

fn is_valid(pattern: &str) -> bool {
    // A property stands where `\d` may, and that has no large table to build.
    let (mut cheap, mut rest) = (String::new(), pattern);
    while let Some(length) = token_length(rest, true) {
        let token;
        (token, rest) = rest.split_at(length);
        let is_a_property = token.starts_with(r"\p{") || token.starts_with(r"\P{");
        if is_a_property && !is_property(token) {
            return false;
        }
        cheap += if is_a_property { r"\d" } else { token };
    }
    // The optimiser unrolls counts, and nested ones multiply.
    let flags = regress::Flags { unicode: true, no_opt: true, ..regress::Flags::default() };
    rest.is_empty()
        && has_distinct_names(pattern)
        && regress::Regex::with_flags(&cheap, flags).is_ok()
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

/// The length of the escape, count, empty class or character that `text` starts with.
fn token_length(text: &str, in_class: bool) -> Option<usize> {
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
