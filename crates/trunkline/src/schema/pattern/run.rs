//! Runs a program on a text. Every function gives `None` when it is told to stop.
//!
//! All the ways through a pattern advance together, so without a lookaround the time is linear in
//! the text. Only a backreference needs backtracking.

use fancy_regex::Assertion;

use super::Spend;
use super::program::{Op, Program};

const OPS_PER_STEP: usize = 3;
const BYTES_PER_STEP: usize = 64;
/// Bounds the memory of backtracking.
const MAX_CHOICES: usize = 50_000;

/// Memory that one match leaves to the next.
#[derive(Default)]
pub(super) struct Scratch {
    /// For each op, the last round that reached it.
    reached: Vec<u64>,
    round: u64,
    spare_lists: Vec<Vec<u32>>,
}

struct Run<'a> {
    program: &'a Program,
    text: &'a str,
    scratch: &'a mut Scratch,
    spend: Spend<'a>,
}

enum Choice {
    Try { op: u32, at: usize },
    Restore { slot: usize, to: Option<usize> },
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
        if self.slots == 0 {
            return run.advance(0, 0, false, is_anchored);
        }
        let mut slots = vec![None; self.slots];
        let starts = (0..=text.len()).filter(|at| text.is_char_boundary(*at));
        for at in starts.take(if is_anchored { 1 } else { usize::MAX }) {
            if run.backtrack(0, at, false, &mut slots)? {
                return Some(true);
            }
        }
        Some(false)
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

    /// If there is no match, `slots` are left as they were.
    fn backtrack(
        &mut self,
        first: u32,
        at: usize,
        backward: bool,
        slots: &mut [Option<usize>],
    ) -> Option<bool> {
        let mut choices = vec![Choice::Try { op: first, at }];
        while let Some(choice) = choices.pop() {
            let (op, mut at) = match choice {
                Choice::Try { op, at } => (op, at),
                Choice::Restore { slot, to } => {
                    slots[slot] = to;
                    continue;
                }
            };
            (choices.len() < MAX_CHOICES && (self.spend)(1)).then_some(())?;
            let mut then = op + 1;
            match self.program.ops[op as usize] {
                Op::Match => return Some(true),
                Op::Jump(to) => then = to,
                Op::Split(one, other) => {
                    choices.push(Choice::Try { op: other, at });
                    then = one;
                }
                Op::Assert(assertion) if self.holds(assertion, at) => {}
                Op::Save(slot) => {
                    let slot = slot as usize;
                    choices.push(Choice::Restore { slot, to: slots[slot].replace(at) });
                }
                Op::Look { is_behind, is_negated, then: after } => {
                    (self.spend)(slots.len()).then_some(())?;
                    let saved = slots.iter().copied().enumerate();
                    choices.extend(saved.map(|(slot, to)| Choice::Restore { slot, to }));
                    if self.backtrack(op + 1, at, is_behind, slots)? == is_negated {
                        continue;
                    }
                    then = after;
                }
                Op::Backreference(slot) => {
                    let group = match slots.get(slot as usize..)? {
                        [Some(start), Some(end), ..] => self.text.get(*start..*end)?,
                        _ => "",
                    };
                    (self.spend)(group.len() / BYTES_PER_STEP).then_some(())?;
                    match backward {
                        true if self.text[..at].ends_with(group) => at -= group.len(),
                        false if self.text[at..].starts_with(group) => at += group.len(),
                        _ => continue,
                    }
                }
                other => match self.next(at, backward) {
                    next @ Some((_, end)) if self.takes(other, next) => at = end,
                    _ => continue,
                },
            }
            choices.push(Choice::Try { op: then, at });
        }
        Some(false)
    }

    /// The next character, and the position past it.
    fn next(&self, at: usize, backward: bool) -> Option<(char, usize)> {
        match backward {
            true => self.text[..at].chars().next_back().map(|it| (it, at - it.len_utf8())),
            false => self.text[at..].chars().next().map(|it| (it, at + it.len_utf8())),
        }
    }

    fn takes(&self, op: Op, next: Option<(char, usize)>) -> bool {
        match (op, next) {
            (Op::Char(only), Some((next, _))) => next == only,
            (Op::Class(index), Some((next, _))) => {
                self.program.classes[index as usize].contains(next)
            }
            _ => false,
        }
    }

    fn holds(&self, assertion: Assertion, at: usize) -> bool {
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
