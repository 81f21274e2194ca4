//! Tries the ways through a pattern one by one, in JavaScript's order.

use super::program::Op;
use super::run::{BYTES_PER_STEP, Run};

/// Bounds the memory, at 8 MB.
pub(super) const MAX_CHOICES: usize = 250_000;

enum Choice {
    /// At `at`, and then at each character back to `first`. So `.*` needs only one.
    Try {
        op: u32,
        at: usize,
        first: usize,
    },
    Restore {
        slot: usize,
        to: Option<usize>,
    },
}

impl Run<'_> {
    pub(super) fn search(&mut self, is_anchored: bool) -> Option<bool> {
        let (text, mut slots) = (self.text, vec![None; self.program.slots]);
        (self.spend)(slots.len() / BYTES_PER_STEP).then_some(())?;
        let starts = (0..=text.len()).filter(|at| text.is_char_boundary(*at));
        for at in starts.take(if is_anchored { 1 } else { usize::MAX }) {
            if self.backtrack(0, at, false, &mut slots, MAX_CHOICES)?.is_some() {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Where the match ends. If there is none, `slots` are left as they were.
    fn backtrack(
        &mut self,
        mut op: u32,
        mut at: usize,
        backward: bool,
        slots: &mut [Option<usize>],
        room: usize,
    ) -> Option<Option<usize>> {
        let mut choices = Vec::new();
        loop {
            self.scratch.is_full = choices.len() >= room;
            (!self.scratch.is_full && (self.spend)(1)).then_some(())?;
            let (here, mut then) = (self.program.ops[op as usize], op + 1);
            if matches!(here, Op::Look { .. } | Op::Atomic { .. }) {
                (self.spend)(slots.len()).then_some(())?;
                let saved = slots.iter().copied().enumerate();
                choices.extend(saved.map(|(slot, to)| Choice::Restore { slot, to }));
            }
            let room = room.saturating_sub(choices.len());
            let end = match here {
                Op::Match => return Some(Some(at)),
                Op::Jump(to) => {
                    then = to;
                    Some(at)
                }
                Op::Split(one, other) => {
                    self.remember(other, at, backward, &mut choices);
                    then = one;
                    Some(at)
                }
                Op::Assert(assertion) => self.holds(assertion, at).then_some(at),
                Op::Save(slot) => {
                    let slot = slot as usize;
                    choices.push(Choice::Restore { slot, to: slots[slot].replace(at) });
                    Some(at)
                }
                Op::Moved(slot) => (slots[slot as usize] != Some(at)).then_some(at),
                Op::Look { is_behind, is_negated, then: after } => {
                    then = after;
                    let end = self.backtrack(op + 1, at, is_behind, slots, room)?;
                    (end.is_some() != is_negated).then_some(at)
                }
                Op::Atomic { then: after } => {
                    then = after;
                    self.backtrack(op + 1, at, backward, slots, room)?
                }
                Op::Backreference(slot) => {
                    let group = match slots.get(slot as usize..)? {
                        [Some(start), Some(end), ..] => self.text.get(*start..*end).unwrap_or(""),
                        _ => "",
                    };
                    (self.spend)(group.len() / BYTES_PER_STEP).then_some(())?;
                    match backward {
                        true => self.text[..at].ends_with(group).then(|| at - group.len()),
                        false => self.text[at..].starts_with(group).then(|| at + group.len()),
                    }
                }
                Op::Char(_) | Op::Class(_) => {
                    let next = self.next(at, backward);
                    next.filter(|_| self.takes(here, next)).map(|(_, end)| end)
                }
            };
            let taken = end.map(|end| (then, end));
            let Some(next) = taken.or_else(|| self.go_back(backward, &mut choices, slots)) else {
                return Some(None);
            };
            (op, at) = next;
        }
    }

    /// Notes a way to try later, unless it would fail at once.
    fn remember(&self, op: u32, at: usize, backward: bool, choices: &mut Vec<Choice>) {
        let start = self.program.ops[op as usize];
        if matches!(start, Op::Char(_) | Op::Class(_))
            && !self.takes(start, self.next(at, backward))
        {
            return;
        }
        match choices.last_mut() {
            Some(Choice::Try { op: same, at: last, .. })
                if *same == op && self.next(*last, backward).is_some_and(|(_, end)| end == at) =>
            {
                *last = at;
            }
            _ => choices.push(Choice::Try { op, at, first: at }),
        }
    }

    /// The latest way that is left to try.
    fn go_back(
        &self,
        backward: bool,
        choices: &mut Vec<Choice>,
        slots: &mut [Option<usize>],
    ) -> Option<(u32, usize)> {
        loop {
            match choices.pop()? {
                Choice::Restore { slot, to } => slots[slot] = to,
                Choice::Try { op, at, first } => {
                    let before = self.next(at, !backward).filter(|_| at != first);
                    choices.extend(before.map(|(_, at)| Choice::Try { op, at, first }));
                    return Some((op, at));
                }
            }
        }
    }
}
