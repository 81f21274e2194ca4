//! Regular expressions that are cheap to compile, and count their steps as they match.
//!
//! The usual engines work on bytes, and write a class out for each repetition. That makes
//! `\p{L}{0,150}` cost megabytes, and none of them can be stopped in the middle of a text. So they
//! only parse here, and a small machine that works on characters does the matching.

mod backtrack;
mod program;
mod run;
mod syntax;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use antidote::Mutex;

use self::backtrack::MAX_CHOICES;
use self::program::Program;
use self::run::Scratch;
pub(super) use self::syntax::{Syntax, is_property};
use crate::work::{self, Budget, Cache};

/// The keyword for a `pattern` with a lookaround or a backreference, in a repaired schema. A text
/// that costs too much passes it, so it is only sound where passing can't make a value invalid.
pub(super) const BACKTRACKING: &str = "backtrackingPattern";

/// What such a pattern may take for one text, and for each of its bytes.
const STEPS_PER_TEXT: usize = 100_000;
const STEPS_PER_BYTE: usize = 16;

/// Stands for a surrogate pair, which a Rust string can't hold. U+FFFF is no letter either, and is
/// in the ranges that span the surrogates.
const SURROGATE_PAIR: &str = "\u{ffff}\u{ffff}";

const CACHE_BYTES: usize = 8 << 20;

static PROGRAMS: LazyLock<Cache<Compiled>> = LazyLock::new(|| Cache::new(CACHE_BYTES));

/// A pattern's source, and its program.
type Compiled = (Arc<str>, Program);

/// Counts steps, and says whether to go on.
type Spend<'a> = &'a dyn Fn(usize) -> bool;

/// A pattern that [`Syntax`] accepts. It is compiled when a text first meets it.
#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) source: Arc<str>,
    /// Whether it stood under [`BACKTRACKING`].
    may_give_up: bool,
    /// Whether it was clearly written for JavaScript's `u` flag.
    needs_the_flag: bool,
}

impl Pattern {
    pub(super) fn new(source: &str, may_give_up: bool) -> Self {
        let needs_the_flag = source.contains(is_two_units)
            || [r"\p{", r"\P{", r"\u{"].iter().any(|it| source.contains(it));
        Self { source: source.into(), may_give_up, needs_the_flag }
    }
}

/// Matches the texts of one value.
#[derive(Default)]
pub(super) struct Matcher {
    /// By the pattern's address. They are held, so that an eviction can't slow a check down.
    programs: BTreeMap<usize, Arc<Compiled>>,
    scratch: Scratch,
    /// Whether the limit on backtracking's memory stopped the check.
    is_full: bool,
    /// Whether a character beyond U+FFFF counts as two, as it does without the `u` flag.
    pub(super) is_utf16: bool,
    /// Whether a pattern met such a character.
    pub(super) depends_on_the_flag: bool,
    /// The texts that passed only because matching them cost too much.
    pub(super) unmatched: BTreeSet<String>,
}

impl Matcher {
    /// For the keyword `pattern`.
    pub(super) fn allows(&mut self, pattern: &Pattern, text: &str, budget: &Budget) -> bool {
        let depends = !pattern.needs_the_flag && !text.is_ascii() && text.contains(is_two_units);
        self.depends_on_the_flag |= depends;
        let read = match depends && self.is_utf16 {
            true => text.replace(is_two_units, SURROGATE_PAIR).into(),
            false => Cow::Borrowed(text),
        };
        if !pattern.may_give_up {
            return self.matches(pattern, &read, budget);
        }
        let until = budget.spent() + STEPS_PER_TEXT + STEPS_PER_BYTE * text.len();
        let matches =
            self.run(pattern, &read, &|steps| budget.spend(steps) && budget.spent() < until);
        if matches.is_none() && budget.spend(STEPS_PER_TEXT) {
            self.unmatched.insert(text.into());
        }
        matches != Some(false)
    }

    /// With the `u` flag. It stops the budget if it can't find out.
    pub(super) fn matches(&mut self, pattern: &Pattern, text: &str, budget: &Budget) -> bool {
        self.run(pattern, text, &|steps| budget.spend(steps)).unwrap_or_else(|| {
            self.is_full |= self.scratch.is_full && !budget.is_stopped();
            budget.stop();
            false
        })
    }

    /// Says which limit stopped the check, if it was one of its own.
    pub(super) fn passed_limit(&self) -> Option<String> {
        self.is_full.then(|| {
            format!(
                "matching a pattern passes the limit of {MAX_CHOICES} places to backtrack to; \
                 send a shorter text, or simplify the pattern"
            )
        })
    }

    fn run(&mut self, pattern: &Pattern, text: &str, spend: Spend<'_>) -> Option<bool> {
        self.scratch.is_full = false;
        spend(0).then_some(())?;
        let address = std::ptr::from_ref(pattern).addr();
        if !self.programs.contains_key(&address) {
            self.programs.insert(address, self.program(pattern)?);
        }
        self.programs.get(&address)?.1.matches(text, &mut self.scratch, spend)
    }

    /// Compiling isn't charged to the check's budget, or the cache would decide who passes it.
    fn program(&self, pattern: &Pattern) -> Option<Arc<Compiled>> {
        let spend = |steps| work::spend(steps).is_ok();
        PROGRAMS.get(&pattern.source, |it| it.0 == pattern.source).or_else(|| {
            spend(syntax::STEPS_PER_BYTE * pattern.source.len()).then_some(())?;
            let syntax = Syntax::parse(&pattern.source)?;
            let compiled = (pattern.source.clone(), Program::compile(&syntax, &spend)?);
            Some(PROGRAMS.insert(&pattern.source, compiled, syntax.bytes))
        })
    }
}

/// Matches names against the keys of `patternProperties`, for a walk through a schema.
#[derive(Default)]
pub(super) struct NamePatterns(Mutex<(HashMap<String, Option<Program>>, Scratch)>);

impl NamePatterns {
    const MAX_PATTERNS: usize = 32;
    const MAX_SOURCE_BYTES: usize = 1 << 10;
    const MAX_PROGRAM_BYTES: usize = 64 << 10;
    const MAX_STEPS: usize = 20_000;

    /// `None` for a pattern that is invalid, is too costly, or is one too many.
    ///
    /// Its steps are counted, but it is never interrupted: what a walk finds may be kept.
    pub(super) fn matches(&self, pattern: &str, name: &str) -> Option<bool> {
        let (programs, scratch) = &mut *self.0.lock();
        let count = |steps| {
            let _ = work::spend(steps);
            true
        };
        if pattern.len() > Self::MAX_SOURCE_BYTES {
            return None;
        }
        if programs.len() < Self::MAX_PATTERNS && !programs.contains_key(pattern) {
            count(syntax::STEPS_PER_BYTE * pattern.len());
            let syntax = Syntax::parse(pattern).filter(|it| it.bytes <= Self::MAX_PROGRAM_BYTES);
            programs.insert(pattern.into(), syntax.and_then(|it| Program::compile(&it, &count)));
        }
        let spent = Cell::new(0);
        programs.get(pattern)?.as_ref()?.matches(name, scratch, &|steps| {
            spent.set(spent.get() + steps);
            count(steps) && spent.get() < Self::MAX_STEPS
        })
    }
}

impl std::fmt::Debug for NamePatterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NamePatterns").finish_non_exhaustive()
    }
}

fn is_two_units(character: char) -> bool {
    character.len_utf16() == 2
}
