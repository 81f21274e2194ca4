//! Parses a pattern, and finds what it would cost without compiling it.

use std::collections::BTreeSet;

use antidote::Mutex;
use fancy_regex::{Assertion, Error, Expr, ParseError};
use jsonschema_regex::to_rust_regex;

use super::program::{Op, Program};
use crate::work;

/// What parsing costs.
pub(super) const STEPS_PER_BYTE: usize = 100;

const MAX_SOURCE_BYTES: usize = 16 << 10;
const MAX_PROGRAM_BYTES: usize = 2 << 20;
/// Parsing starts again at each `\c`, `\0`, `[\b]` and `(?:)*`.
const MAX_RESTARTS: usize = 64;

/// The ranges of the largest Unicode property.
const PROPERTY_BYTES: usize = 8 << 10;

pub(in crate::schema) struct Syntax {
    pub(super) expr: Expr,
    /// The most that it takes when it is compiled.
    pub(in crate::schema) bytes: usize,
    /// The same, if each copy of a class had its own ranges.
    pub(in crate::schema) unshared_bytes: usize,
    pub(in crate::schema) has_lookaround: bool,
    pub(in crate::schema) has_atomic_group: bool,
    pub(in crate::schema) has_backreference: bool,
    pub(in crate::schema) repeats_a_capture: bool,
    groups: usize,
    last_referred_group: usize,
}

impl Syntax {
    /// `None` if it is invalid or too large, or has something that isn't matched here.
    pub(in crate::schema) fn parse(source: &str) -> Option<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            return None;
        }
        let expr = parse_tree(translate(source)?)?;
        let mut syntax = Self {
            expr: Expr::Empty,
            bytes: source.len(),
            unshared_bytes: source.len(),
            has_lookaround: false,
            has_atomic_group: false,
            has_backreference: false,
            repeats_a_capture: false,
            groups: 0,
            last_referred_group: 0,
        };
        syntax.measure(&expr, 1)?;
        (syntax.last_referred_group <= syntax.groups).then_some(Self { expr, ..syntax })
    }

    /// For a pattern that JavaScript hasn't judged. Only compiling finds an unknown property.
    pub(in crate::schema) fn parse_strictly(source: &str) -> Option<Self> {
        let spend = |steps| work::spend(steps).is_ok();
        let has_property = source.contains(r"\p") || source.contains(r"\P");
        spend(STEPS_PER_BYTE * source.len()).then_some(())?;
        Self::parse(source).filter(|it| !has_property || Program::compile(it, &spend).is_some())
    }

    /// `copies` is how often the counts around it write it out.
    fn measure(&mut self, expr: &Expr, mut copies: usize) -> Option<()> {
        let ops = match expr {
            Expr::Empty | Expr::Concat(_) => 1,
            Expr::Assertion(assertion) => is_supported(*assertion).then_some(1)?,
            Expr::Any { .. } => self.class(".", false, copies),
            Expr::Literal { val, casei: false } => val.len(),
            Expr::Literal { val, casei: true } => self.class(val, false, copies),
            Expr::Delegate { inner, casei } => self.class(inner, *casei, copies),
            Expr::Alt(branches) => 2 * branches.len(),
            Expr::Group(_) => {
                self.groups += 1;
                self.repeats_a_capture |= copies > 1;
                2
            }
            Expr::LookAround(..) => {
                self.has_lookaround = true;
                2
            }
            Expr::AtomicGroup(_) => {
                self.has_atomic_group = true;
                2
            }
            Expr::Repeat { lo, hi, child, .. } => {
                let most = if *hi == usize::MAX { lo.saturating_add(2) } else { *hi.max(lo) };
                copies = copies.checked_mul(most.max(1))?;
                if may_be_empty(child) { 3 } else { 1 }
            }
            _ => {
                self.has_backreference = true;
                self.last_referred_group = self.last_referred_group.max(backreference(expr)?);
                return self.add(copies);
            }
        };
        self.add(copies.checked_mul(ops)?)?;
        expr.children_iter().try_for_each(|child| self.measure(child, copies))
    }

    /// Adds a class, which its copies share, and gives the ops of each.
    fn class(&mut self, class: &str, ignores_case: bool, copies: usize) -> usize {
        let bytes = 128 + 8 * class.len() + PROPERTY_BYTES * tables(class, ignores_case);
        self.bytes += bytes;
        self.unshared_bytes = self.unshared_bytes.saturating_add(bytes.saturating_mul(copies));
        1
    }

    fn add(&mut self, ops: usize) -> Option<()> {
        let bytes = ops.checked_mul(size_of::<Op>())?;
        self.bytes = self.bytes.checked_add(bytes)?;
        self.unshared_bytes = self.unshared_bytes.saturating_add(bytes);
        (self.bytes <= MAX_PROGRAM_BYTES).then_some(())
    }
}

/// From JavaScript's syntax into the parser's.
fn translate(source: &str) -> Option<String> {
    let count = |escape| source.matches(escape).count();
    let restarts = count(r"\c") + count(r"\0");
    // The translation knows `\z`, but not `\Z`, which lets line breaks follow.
    let parts = source.split(r"\\").map(|it| it.replace(r"\Z", r"(?:\n*\z)"));
    let source = Vec::from_iter(parts).join(r"\\");
    // `\B` may stand for a word boundary, but not in a class.
    let has_backspace = || to_rust_regex(&source.replace(r"\b", r"\B")).is_err();
    if restarts > MAX_RESTARTS || restarts + count(r"\b") > MAX_RESTARTS && has_backspace() {
        return None;
    }
    to_rust_regex(&source).ok().map(Into::into)
}

fn parse_tree(mut source: String) -> Option<Expr> {
    for _ in 0..=MAX_RESTARTS {
        match Expr::parse_tree(&source) {
            // The parser won't repeat a group that is empty or only looks around.
            Err(Error::ParseError(at, ParseError::TargetNotRepeatable)) => {
                source.insert_str(source.get(..at)?.rfind(')')?, "_{0}");
            }
            parsed => return Some(parsed.ok()?.expr),
        }
    }
    None
}

/// Whether it may match without taking a character.
pub(super) fn may_be_empty(expr: &Expr) -> bool {
    match expr {
        Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => false,
        Expr::Concat(_) | Expr::Group(_) => expr.children_iter().all(may_be_empty),
        Expr::Alt(branches) => branches.iter().any(may_be_empty),
        Expr::Repeat { child, lo, .. } => *lo == 0 || may_be_empty(child),
        _ => true,
    }
}

/// How many of Unicode's tables a class is built from. Only a pattern that isn't JavaScript's keeps
/// its `\w` and `\d` when it is translated.
pub(super) fn tables(class: &str, ignores_case: bool) -> usize {
    let escaped = class.split('\\').skip(1);
    escaped.filter(|it| it.starts_with(['p', 'P', 'w', 'W', 'd', 'D'])).count()
        + usize::from(ignores_case)
}

/// The group that it refers to. The translation tests first whether that group has matched.
pub(super) fn backreference(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Backref { group, casei: false } => Some(*group),
        Expr::Conditional { true_branch, false_branch, .. } if **false_branch == Expr::Empty => {
            backreference(true_branch)
        }
        _ => None,
    }
}

fn is_supported(assertion: Assertion) -> bool {
    use Assertion::{EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary};
    matches!(
        assertion,
        StartText | EndText | StartLine { .. } | EndLine { .. } | WordBoundary | NotWordBoundary
    )
}

/// Whether an escape such as `\p{L}` is known both to JavaScript and here.
pub(in crate::schema) fn is_property(escape: &str) -> bool {
    // Asking builds its table. JavaScript's names are exact, so there are only a few thousand.
    static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if KNOWN.lock().contains(escape) {
        return true;
    }
    let is_known = regress::Regex::with_flags(escape, "u").is_ok()
        && regex_syntax::Parser::new().parse(escape).is_ok();
    KNOWN.lock().extend(is_known.then(|| escape.to_owned()));
    is_known
}
