//! Matches `pattern` as JavaScript would, with or without the `u` flag, and within a budget where
//! it needs backtracking.
//!
//! A text that exceeds the budget passes, and is recorded as unchecked. So such a pattern is only
//! sound where passing can't make a value invalid.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use antidote::Mutex;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

use crate::schema::walk::{address, parts};

/// The custom keyword that replaces a `pattern` with a lookaround or a backreference.
pub(in crate::schema) const BACKTRACKING: &str = "backtrackingPattern";

const MAX_BACKTRACKS: usize = 10_000;
/// Each step back may read the rest of its text again.
const BYTES_PER_ARGUMENT: usize = 4 << 10;
const BYTES_PER_CALL: usize = 16 << 10;
/// What a match is charged beside its text, which bounds their number.
const BYTES_PER_MATCH: usize = 16;
/// Compiling a key of `patternProperties` takes far longer than the rest of a walk.
const MAX_PATTERNS: usize = 32;
/// Stands for a surrogate pair, which a Rust string can't hold. U+FFFF is no letter either, and is
/// in the ranges that span the surrogates.
const SURROGATE_PAIR: &str = "\u{ffff}\u{ffff}";

thread_local! {
    /// `jsonschema` passes no state to a custom keyword, and validates a value on one thread.
    static STATE: RefCell<MatchState> = RefCell::default();
}

/// The state of one validation.
#[derive(Default)]
pub(super) struct MatchState {
    /// Whether a character beyond U+FFFF counts as two, as it does without the `u` flag.
    is_utf16: bool,
    /// By the address of a text, the argument that it is in.
    arguments: HashMap<usize, usize>,
    spent_by_argument: HashMap<Option<usize>, usize>,
    spent: usize,
    /// Whether a pattern met a character beyond U+FFFF.
    pub(super) depends_on_the_flag: bool,
    /// The texts that passed only because matching them cost too much.
    pub(super) unmatched: BTreeSet<String>,
}

impl MatchState {
    /// `budgeted` is the value, if its schema has a pattern that backtracks.
    pub(super) fn new(budgeted: Option<&Value>, is_utf16: bool) -> Self {
        let mut unread = Vec::from_iter(budgeted.into_iter().flat_map(parts).enumerate());
        let mut arguments = HashMap::new();
        while let Some((argument, value)) = unread.pop() {
            arguments.extend(value.is_string().then(|| (address(value), argument)));
            unread.extend(parts(value).map(|part| (argument, part)));
        }
        Self { is_utf16, arguments, ..Self::default() }
    }

    pub(super) fn run<T>(self, validate: impl FnOnce() -> T) -> (T, Self) {
        STATE.set(self);
        (validate(), STATE.take())
    }

    fn spend(&mut self, value: &Value, length: usize) -> bool {
        let argument = self.arguments.get(&address(value)).copied();
        let (own, cost) =
            (self.spent_by_argument.entry(argument).or_default(), length + BYTES_PER_MATCH);
        let is_covered = *own + cost <= BYTES_PER_ARGUMENT && self.spent + cost <= BYTES_PER_CALL;
        if is_covered {
            *own += cost;
            self.spent += cost;
        }
        is_covered
    }
}

pub(in crate::schema) struct Matcher {
    validator: Validator,
    pattern: String,
    backtracks: bool,
    /// Whether it was clearly written for the `u` flag.
    needs_the_flag: bool,
}

impl Matcher {
    /// `engine` must take linear time.
    pub(in crate::schema) fn linear(
        pattern: &Value,
        engine: &ValidationOptions<'_>,
    ) -> Result<Self, ValidationError<'static>> {
        let validator = engine.build(&json!({ "pattern": pattern }))?;
        let pattern = pattern.as_str().unwrap_or_default().to_owned();
        let needs_the_flag = pattern.contains(is_two_units)
            || [r"\p{", r"\P{", r"\u{"].iter().any(|it| pattern.contains(it));
        Ok(Self { validator, pattern, backtracks: false, needs_the_flag })
    }

    pub(in crate::schema) fn backtracking(
        pattern: &Value,
    ) -> Result<Self, ValidationError<'static>> {
        let engine = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let matcher = Self::linear(pattern, &jsonschema::options().with_pattern_options(engine))?;
        Ok(Self { backtracks: true, ..matcher })
    }

    /// `None` if it costs too much to find out.
    fn matches(&self, value: &Value, text: &str, state: &mut MatchState) -> Option<bool> {
        if self.backtracks && !state.spend(value, text.len()) {
            return None;
        }
        let depends = !self.needs_the_flag && !text.is_ascii() && text.contains(is_two_units);
        state.depends_on_the_flag |= depends;
        let in_units: Option<Value> =
            (depends && state.is_utf16).then(|| text.replace(is_two_units, SURROGATE_PAIR).into());
        match self.validator.validate(in_units.as_ref().unwrap_or(value)) {
            Ok(()) => Some(true),
            Err(error) => {
                matches!(error.kind(), ValidationErrorKind::Pattern { .. }).then_some(false)
            }
        }
    }
}

impl<'i> Keyword<'i> for Matcher {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("the text does not match \"{}\"", self.pattern)))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(text) = value.as_str() else { return true };
        STATE.with_borrow_mut(|state| {
            let matches = self.matches(value, text, state);
            if matches.is_none() && !state.unmatched.contains(text) {
                state.unmatched.insert(text.into());
            }
            matches != Some(false)
        })
    }
}

/// Matches names against the keys of `patternProperties`, as the validator does.
#[derive(Debug, Default)]
pub(in crate::schema) struct NamePatterns(Mutex<HashMap<String, Option<Validator>>>);

impl NamePatterns {
    /// `None` for a pattern that is invalid, may take more than linear time, or is one too many.
    pub(in crate::schema) fn matches(&self, pattern: &str, name: &str) -> Option<bool> {
        let mut compiled = self.0.lock();
        if compiled.len() < MAX_PATTERNS && !compiled.contains_key(pattern) {
            let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
            compiled.insert(pattern.into(), options.build(&json!({ "pattern": pattern })).ok());
        }
        Some(compiled.get(pattern)?.as_ref()?.is_valid(&name.into()))
    }
}

fn is_two_units(character: char) -> bool {
    character.len_utf16() == 2
}
