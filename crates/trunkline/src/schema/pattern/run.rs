//! Runs a program on a text. Every function gives `None` when it is told to stop.
//!
//! All the ways through a pattern advance together, so without a lookaround the time is linear in
//! the text. Only a backreference or an atomic group needs backtracking.

use fancy_regex::Assertion;

use super::Spend;
use super::program::{Op, Program};

const OPS_PER_STEP: usize = 3;
pub(super) const BYTES_PER_STEP: usize = 64;

/// Memory that one match leaves to the next.
#[derive(Default)]
pub(super) struct Scratch {
    /// For each op, the last round that reached it.
    reached: Vec<u64>,
    round: u64,
    spare_lists: Vec<Vec<u32>>,
    /// Whether the last match stopped at the limit on backtracking's memory.
    pub(super) is_full: bool,
}

pub(super) struct Run<'a> {
    pub(super) program: &'a Program,
    pub(super) text: &'a str,
    pub(super) scratch: &'a mut Scratch,
    pub(super) spend: Spend<'a>,
}

impl Program {
    pub(super) fn matches(
        &self,
        text: &str,
        scratch: &mut Scratch,
        spend: Spend<'_>,
    ) -> Option<bool> {
        if scratch.reached.len() < self.ops.len() {
            spend(self.ops.len() / BYTES_PER_STEP).then_some(())?;
            scratch.reached.resize(self.ops.len(), 0);
        }
        let is_anchored = matches!(self.ops[0], Op::Assert(Assertion::StartText));
        let mut run = Run { program: self, text, scratch, spend };
        match self.backtracks {
            true => run.search(is_anchored),
            false => run.advance(0, 0, false, is_anchored),
        }
    }
}

impl Run<'_> {
    fn advance(
        &mut self,
        first: u32,
        mut at: usize,
        backward: bool,
        is_anchored: bool,
    ) -> Option<bool> {
        let mut here = self.scratch.spare_lists.pop().unwrap_or_default();
        let mut after = self.scratch.spare_lists.pop().unwrap_or_default();
        here.push(first);
        let matches = 'text: loop {
            self.scratch.round += 1;
            let (round, next, mut ops) = (self.scratch.round, self.next(at, backward), 0);
            while let Some(op) = here.pop() {
                if std::mem::replace(&mut self.scratch.reached[op as usize], round) == round {
                    continue;
                }
                ops += 1;
                match self.program.ops[op as usize] {
                    Op::Split(one, other) => here.extend([other, one]),
                    Op::Jump(to) => here.push(to),
                    Op::Assert(assertion) if self.holds(assertion, at) => here.push(op + 1),
                    Op::Look { is_behind, is_negated, then } => {
                        let holds = self.advance(op + 1, at, is_behind, true)? != is_negated;
                        here.extend(holds.then_some(then));
                    }
                    Op::Match => {
                        break 'text (self.spend)(1 + ops / OPS_PER_STEP).then_some(true)?;
                    }
                    other if self.takes(other, next) => after.push(op + 1),
                    _ => {}
                }
            }
            (self.spend)(1 + ops / OPS_PER_STEP).then_some(())?;
            if !is_anchored {
                after.push(first);
            }
            let Some((_, end)) = next.filter(|_| !after.is_empty()) else { break false };
            at = end;
            std::mem::swap(&mut here, &mut after);
        };
        here.clear();
        after.clear();
        self.scratch.spare_lists.extend([here, after]);
        Some(matches)
    }

    /// The next character, and the position past it.
    pub(super) fn next(&self, at: usize, backward: bool) -> Option<(char, usize)> {
        match backward {
            true => self.text[..at].chars().next_back().map(|it| (it, at - it.len_utf8())),
            false => self.text[at..].chars().next().map(|it| (it, at + it.len_utf8())),
        }
    }

    pub(super) fn takes(&self, op: Op, next: Option<(char, usize)>) -> bool {
        match (op, next) {
            (Op::Char(only), Some((next, _))) => next == only,
            (Op::Class(index), Some((next, _))) => {
                self.program.classes[index as usize].contains(next)
            }
            _ => false,
        }
    }

    pub(super) fn holds(&self, assertion: Assertion, at: usize) -> bool {
        let side = |backward| self.next(at, backward).map(|(it, _)| it);
        let ends_line =
            |it: Option<char>| matches!(it, None | Some('\n' | '\r' | '\u{2028}' | '\u{2029}'));
        let is_word =
            |it: Option<char>| it.is_some_and(|it| it.is_ascii_alphanumeric() || it == '_');
        match assertion {
            Assertion::StartText => at == 0,
            Assertion::EndText => at == self.text.len(),
            Assertion::StartLine { .. } => ends_line(side(true)),
            Assertion::EndLine { .. } => ends_line(side(false)),
            Assertion::WordBoundary => is_word(side(true)) != is_word(side(false)),
            _ => is_word(side(true)) == is_word(side(false)),
        }
    }
}
