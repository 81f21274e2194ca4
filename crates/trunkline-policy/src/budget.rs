//! The work and the memory that one decision may take.
//!
//! Code whose cost a peer chooses counts it here, and may return anything once that fails:
//! [`metered`] then denies, and no cache takes the result. Every step also goes to
//! [`trunkline::work::spend`], so that a gateway can move a decision to another thread, or end it.

use std::cell::Cell;

use trunkline::work;

use super::judgement::Judgement;

/// Each is about 20 ns.
const MAX_STEPS: u64 = 100_000_000;
/// For other spellings of the arguments, and for Cedar's copy of them.
const MAX_BYTES: u64 = 64 << 20;
const UNLIMITED: Left = Some((u64::MAX, u64::MAX));

/// Steps and bytes, or `None` once either is spent.
type Left = Option<(u64, u64)>;

thread_local! {
    static LEFT: Cell<Left> = const { Cell::new(UNLIMITED) };
}

/// The budget is spent, or the job is interrupted. Either lasts until the decision ends.
pub(super) struct Spent;

/// Runs a decision, and denies if it passes the budget or is interrupted.
pub(super) fn metered(decide: impl FnOnce() -> Judgement) -> Judgement {
    let _outer = Restore(LEFT.replace(Some((MAX_STEPS, MAX_BYTES))));
    let judgement = decide();
    if is_spent() { Judgement::refusal(Spent) } else { judgement }
}

/// For filling a cache: a decision must not depend on what happens to be cached.
pub(super) fn unmetered<T>(job: impl FnOnce() -> T) -> T {
    let _outer = Restore(LEFT.replace(UNLIMITED));
    job()
}

pub(super) fn spend(steps: usize) -> Result<(), Spent> {
    take(steps, 0)
}

/// For bytes that are about to be written.
pub(super) fn allocate(bytes: usize) -> Result<(), Spent> {
    take(bytes / 4, bytes)
}

/// Counts work that is too short to be worth stopping. A later [`spend`] fails in its place.
pub(super) fn count(steps: usize) {
    let _stops_later = spend(steps);
}

pub(super) fn is_spent() -> bool {
    spend(0).is_err()
}

fn take(steps: usize, bytes: usize) -> Result<(), Spent> {
    let left = LEFT.get().and_then(|left| {
        Some((left.0.checked_sub(steps as u64)?, left.1.checked_sub(bytes as u64)?))
    });
    LEFT.set(left);
    left.and_then(|_| work::spend(steps).ok()).ok_or(Spent)
}

impl From<Spent> for String {
    fn from(_: Spent) -> Self {
        format!(
            "Deciding this request is past the policy's budget of {} million steps or {} MiB. \
             Send less in what its rules read.",
            MAX_STEPS / 1_000_000,
            MAX_BYTES >> 20
        )
    }
}

struct Restore(Left);

impl Drop for Restore {
    fn drop(&mut self) {
        LEFT.set(self.0);
    }
}
