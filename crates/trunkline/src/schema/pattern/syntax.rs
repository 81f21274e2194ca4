//! Parses a pattern, and finds what it would cost without compiling it.

use std::collections::BTreeSet;

use antidote::Mutex;
use fancy_regex::{Assertion, Expr};

use super::program::{Op, Program};

/// What parsing costs.
pub(super) const STEPS_PER_BYTE: usize = 100;

const MAX_SOURCE_BYTES: usize = 16 << 10;
const MAX_PROGRAM_BYTES: usize = 2 << 20;
/// The translation starts again at each `\c`, `\0` and `[\b]`.
const MAX_RESTARTS: usize = 64;

/// The ranges of the largest Unicode property.
const PROPERTY_BYTES: usize = 8 << 10;

pub(in crate::schema) struct Syntax {
    pub(super) expr: Expr,
    /// The most that it takes when it is compiled.
    pub(in crate::schema) bytes: usize,
    pub(in crate::schema) has_lookaround: bool,
    pub(in crate::schema) has_backreference: bool,
    pub(in crate::schema) repeats_a_capture: bool,
}

impl Syntax {
    /// `None` if it is invalid, too large, or has something that JavaScript lacks.
    pub(in crate::schema) fn parse(source: &str) -> Option<Self> {
        let restarts = [r"\c", r"\0", r"\b"].map(|it| source.matches(it).count());
        if source.len() > MAX_SOURCE_BYTES || restarts.iter().sum::<usize>() > MAX_RESTARTS {
            return None;
        }
        let translated = jsonschema_regex::to_rust_regex(source).ok()?;
        let expr = Expr::parse_tree(&translated).ok()?.expr;
        let mut syntax = Self {
            expr: Expr::Empty,
            bytes: source.len(),
            has_lookaround: false,
            has_backreference: false,
            repeats_a_capture: false,
        };
        syntax.measure(&expr, 1)?;
        Some(Self { expr, ..syntax })
    }

    /// For a pattern that JavaScript hasn't judged. Only compiling finds an unknown property.
    pub(in crate::schema) fn parse_strictly(source: &str) -> Option<Self> {
        Self::parse(source)
            .filter(|it| tables(source, false) == 0 || Program::compile(it, &|_| true).is_some())
    }

    /// `copies` is how often the counts around it write it out.
    fn measure(&mut self, expr: &Expr, mut copies: usize) -> Option<()> {
        let ops = match expr {
            Expr::Empty | Expr::Concat(_) => 1,
            Expr::Assertion(assertion) => is_supported(*assertion).then_some(1)?,
            Expr::Any { .. } => self.class(".", false),
            Expr::Literal { val, casei: false } => val.len(),
            Expr::Literal { val, casei: true } => self.class(val, false),
            Expr::Delegate { inner, casei } => self.class(inner, *casei),
            Expr::Alt(branches) => 2 * branches.len(),
            Expr::Group(_) => {
                self.repeats_a_capture |= copies > 1;
                2
            }
            Expr::LookAround(..) => {
                self.has_lookaround = true;
                2
            }
            Expr::Repeat { lo, hi, .. } => {
                let most = if *hi == usize::MAX { lo.saturating_add(2) } else { *hi.max(lo) };
                copies = copies.checked_mul(most.max(1))?;
                1
            }
            _ => {
                self.has_backreference = true;
                return backreference(expr).and_then(|_| self.add(copies));
            }
        };
        self.add(copies.checked_mul(ops)?)?;
        expr.children_iter().try_for_each(|child| self.measure(child, copies))
    }

    /// Adds a class, which its copies share, and gives the ops of each.
    fn class(&mut self, class: &str, ignores_case: bool) -> usize {
        self.bytes += 128 + 8 * class.len() + PROPERTY_BYTES * tables(class, ignores_case);
        1
    }

    fn add(&mut self, ops: usize) -> Option<()> {
        self.bytes = ops.checked_mul(size_of::<Op>())?.checked_add(self.bytes)?;
        (self.bytes <= MAX_PROGRAM_BYTES).then_some(())
    }
}

/// How many of Unicode's tables a class is built from.
pub(super) fn tables(class: &str, ignores_case: bool) -> usize {
    class.matches(r"\p").count() + class.matches(r"\P").count() + usize::from(ignores_case)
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
