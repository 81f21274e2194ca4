//! Compiles a pattern into ops. Counts are written out, and their copies share one class.

use std::collections::HashMap;

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::hir::{self, HirKind};

use super::Spend;
use super::syntax::{Syntax, backreference, may_be_empty, tables};

const STEPS_PER_CLASS_BYTE: usize = 100;
const STEPS_PER_TABLE: usize = 50_000;

pub(super) struct Program {
    pub(super) ops: Vec<Op>,
    pub(super) classes: Vec<Class>,
    pub(super) backtracks: bool,
    /// Positions that backtracking keeps: two for each group, and then one for each loop whose round
    /// may be empty.
    pub(super) slots: usize,
}

/// Each goes on to the next, unless it names another by its index.
#[derive(Clone, Copy)]
pub(super) enum Op {
    Char(char),
    Class(u32),
    /// The first is preferred.
    Split(u32, u32),
    Jump(u32),
    Assert(Assertion),
    /// Its own ops come next, up to a `Match`.
    Look {
        is_behind: bool,
        is_negated: bool,
        then: u32,
    },
    /// Like a `Look` ahead, but what it has matched is taken.
    Atomic {
        then: u32,
    },
    Save(u32),
    /// Fails at the position in this slot, as JavaScript fails a round that took nothing.
    Moved(u32),
    /// The first slot of a group.
    Backreference(u32),
    Match,
}

pub(super) struct Class {
    ascii: u128,
    ranges: Box<[(char, char)]>,
}

impl Program {
    pub(super) fn compile(syntax: &Syntax, spend: Spend<'_>) -> Option<Self> {
        spend(syntax.bytes / size_of::<Op>()).then_some(())?;
        let mut compiler = Compiler { ops: Vec::new(), indices: HashMap::new() };
        let (mut classes, mut slots, mut unread) = (Vec::new(), 0, vec![&syntax.expr]);
        let (backtracks, mut loops) = (syntax.has_backreference || syntax.has_atomic_group, vec![]);
        while let Some(expr) = unread.pop() {
            if let Some((source, ignores_case)) = class_source(expr) {
                let tables = STEPS_PER_TABLE * tables(&source, false);
                spend(tables + STEPS_PER_CLASS_BYTE * source.len()).then_some(())?;
                spend(if ignores_case && source.len() > 2 { STEPS_PER_TABLE } else { 0 })
                    .then_some(())?;
                compiler.indices.insert(expr, classes.len() as u32);
                classes.push(Class::parse(&source, ignores_case)?);
            } else if syntax.has_backreference && matches!(expr, Expr::Group(_)) {
                compiler.indices.insert(expr, slots);
                slots += 2;
            } else if backtracks
                && matches!(expr, Expr::Repeat { child, .. } if may_be_empty(child))
            {
                loops.push(expr);
            }
            unread.extend(Vec::from_iter(expr.children_iter()).into_iter().rev());
        }
        for expr in loops {
            compiler.indices.insert(expr, slots);
            slots += 1;
        }
        compiler.emit(&syntax.expr, false)?;
        compiler.ops.push(Op::Match);
        compiler.ops.shrink_to_fit();
        Some(Self { ops: compiler.ops, classes, backtracks, slots: slots as usize })
    }
}

struct Compiler {
    ops: Vec<Op>,
    /// The index of a class, the first slot of a group, or the slot of a loop.
    indices: HashMap<*const Expr, u32>,
}

impl Compiler {
    /// A lookbehind is matched backward, from its end.
    fn emit(&mut self, expr: &Expr, backward: bool) -> Option<()> {
        match (expr, self.indices.get(&std::ptr::from_ref(expr)).copied()) {
            (Expr::Group(inner), Some(slot)) => {
                self.ops.push(Op::Save(slot + u32::from(backward)));
                self.emit(inner, backward)?;
                self.ops.push(Op::Save(slot + u32::from(!backward)));
            }
            (Expr::Group(inner), None) => self.emit(inner, backward)?,
            (Expr::Repeat { child, lo, hi, greedy }, slot) => {
                (0..*lo).try_for_each(|_| self.emit(child, backward))?;
                let optional = (*hi != usize::MAX).then(|| hi.saturating_sub(*lo));
                self.repeat(child, optional, *greedy, slot, backward)?;
            }
            (_, Some(class)) => self.ops.push(Op::Class(class)),
            (Expr::Empty, _) => {}
            (Expr::Assertion(assertion), _) => self.ops.push(Op::Assert(*assertion)),
            (Expr::Literal { val, .. }, _) if backward => {
                self.ops.extend(val.chars().rev().map(Op::Char));
            }
            (Expr::Literal { val, .. }, _) => self.ops.extend(val.chars().map(Op::Char)),
            (Expr::Concat(parts), _) if backward => {
                parts.iter().rev().try_for_each(|part| self.emit(part, backward))?;
            }
            (Expr::Concat(parts), _) => parts.iter().try_for_each(|it| self.emit(it, backward))?,
            (Expr::Alt(branches), _) => self.alternatives(branches, backward)?,
            (Expr::AtomicGroup(inner), _) => {
                let atomic = self.reserve();
                self.emit(inner, backward)?;
                self.ops.push(Op::Match);
                self.ops[atomic as usize] = Op::Atomic { then: self.next() };
            }
            (Expr::LookAround(inner, kind), _) => {
                let is_behind = matches!(kind, LookAround::LookBehind | LookAround::LookBehindNeg);
                let is_negated =
                    matches!(kind, LookAround::LookAheadNeg | LookAround::LookBehindNeg);
                let look = self.reserve();
                self.emit(inner, is_behind)?;
                self.ops.push(Op::Match);
                self.ops[look as usize] = Op::Look { is_behind, is_negated, then: self.next() };
            }
            _ => {
                let slot = backreference(expr)?.checked_sub(1)?.checked_mul(2)?;
                self.ops.push(Op::Backreference(slot.try_into().ok()?));
            }
        }
        Some(())
    }

    fn alternatives(&mut self, branches: &[Expr], backward: bool) -> Option<()> {
        let (last, others) = branches.split_last()?;
        let mut jumps = Vec::new();
        for branch in others {
            let split = self.reserve();
            self.emit(branch, backward)?;
            jumps.push(self.reserve());
            self.ops[split as usize] = Op::Split(split + 1, self.next());
        }
        self.emit(last, backward)?;
        let end = self.next();
        jumps.into_iter().for_each(|jump| self.ops[jump as usize] = Op::Jump(end));
        Some(())
    }

    /// Up to `most` copies, or any number.
    fn repeat(
        &mut self,
        child: &Expr,
        most: Option<usize>,
        is_greedy: bool,
        slot: Option<u32>,
        backward: bool,
    ) -> Option<()> {
        let (start, mut splits) = (self.next(), Vec::new());
        for _ in 0..most.unwrap_or(1) {
            splits.push(self.reserve());
            self.ops.extend(slot.map(Op::Save));
            self.emit(child, backward)?;
            self.ops.extend(slot.map(Op::Moved));
        }
        self.ops.extend(most.is_none().then_some(Op::Jump(start)));
        let end = self.next();
        for split in splits {
            self.ops[split as usize] =
                if is_greedy { Op::Split(split + 1, end) } else { Op::Split(end, split + 1) };
        }
        Some(())
    }

    /// Makes room for an op whose target isn't known yet.
    fn reserve(&mut self) -> u32 {
        self.ops.push(Op::Match);
        self.next() - 1
    }

    fn next(&self) -> u32 {
        self.ops.len() as u32
    }
}

/// For what matches one of several characters: its source, and whether it ignores case.
fn class_source(expr: &Expr) -> Option<(String, bool)> {
    match expr {
        Expr::Any { newline, .. } => Some((if *newline { "(?s:.)" } else { "." }.into(), false)),
        Expr::Literal { val, casei: true } => Some((regex_syntax::escape(val), true)),
        Expr::Delegate { inner, casei } => Some((inner.clone(), *casei)),
        _ => None,
    }
}

impl Class {
    fn parse(source: &str, ignores_case: bool) -> Option<Self> {
        let mut parser = regex_syntax::ParserBuilder::new().case_insensitive(ignores_case).build();
        let ranges: Box<[_]> = match parser.parse(source).ok()?.into_kind() {
            HirKind::Class(hir::Class::Unicode(class)) => {
                class.iter().map(|range| (range.start(), range.end())).collect()
            }
            HirKind::Class(class) if class.is_empty() => [].into(),
            HirKind::Literal(only) => {
                let only: char = str::from_utf8(&only.0).ok()?.parse().ok()?;
                [(only, only)].into()
            }
            _ => return None,
        };
        let codes = ranges.iter().flat_map(|(first, last)| *first as u32..=(*last as u32).min(127));
        Some(Self { ascii: codes.fold(0, |bits, code| bits | 1 << code), ranges })
    }

    pub(super) fn contains(&self, character: char) -> bool {
        if character.is_ascii() {
            return self.ascii >> character as u32 & 1 == 1;
        }
        let index = self.ranges.partition_point(|(_, last)| *last < character);
        self.ranges.get(index).is_some_and(|(first, _)| *first <= character)
    }
}
