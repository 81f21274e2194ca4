//! Folds refusals into counts, so that a flood of bad requests grows the log by a bounded amount.
//!
//! Each principal has a budget of bytes for the records of refusals, which time gives back. Past
//! it, refusals are only counted, and each window's counts get a few records.

use std::collections::HashMap;
use std::time::Duration;

use trunkline::Outcome;
use trunkline::endpoint::Principal;

use super::{CallDetails, GuardStep};

/// Repeats within this time share one record.
pub(super) const WINDOW: Duration = Duration::from_secs(10);
/// For one principal, or for all who have none.
const BUDGET_BYTES: usize = 1 << 20;
const REFILL_BYTES_PER_WINDOW: usize = 4 << 10;
/// The two above for all principals together, in multiples of them.
const FULL_BUDGETS: usize = 32;
/// A principal's budget once those are used up. No number of others can take it.
const MIN_BUDGET_BYTES: usize = 64 << 10;
/// Past this many of a principal's in a window, reasons aren't told apart.
const MAX_REASONS: usize = 16;
/// The longest reason, and the longest server, method and name together, that a count keeps.
const MAX_TEXT: usize = 512;
const FOLDED: &str = "only counted, to keep the log small";

#[derive(Default)]
pub(super) struct RepeatCounter {
    /// By name. Callers with no principal share the empty one.
    accounts: HashMap<String, Account>,
    spent: usize,
}

#[derive(Default)]
struct Account {
    spent: usize,
    repeats: Vec<RepeatedRefusal>,
}

/// The refusals of one principal at one step for one reason, in the current window.
pub(super) struct RepeatedRefusal {
    principal: Option<Principal>,
    step: Option<GuardStep>,
    pub(super) outcome: Outcome,
    pub(super) reason: String,
    /// The server, method and name, while every repeat has the same.
    subject: Option<(Option<String>, String, String)>,
    /// How many have no record yet.
    pub(super) count: u64,
}

impl RepeatCounter {
    /// Whether this caller's next refusal may have a record of its own.
    pub(super) fn has_budget(&self, call: &CallDetails<'_>) -> bool {
        let own = self.accounts.get(name(call)).map_or(0, |account| account.spent);
        own < MIN_BUDGET_BYTES || (own < BUDGET_BYTES && self.spent < FULL_BUDGETS * BUDGET_BYTES)
    }

    pub(super) fn spend(&mut self, call: &CallDetails<'_>, bytes: usize) {
        self.account(call).spent += bytes;
        self.spent += bytes;
    }

    /// Counts a refusal without its reason, which may quote a secret argument.
    pub(super) fn fold(&mut self, call: &CallDetails<'_>, outcome: Outcome) {
        if !self.count(call, outcome, FOLDED) {
            self.account(call).repeats.push(RepeatedRefusal::new(call, outcome, FOLDED, 1));
        }
    }

    /// Counts a repeat. True for the first of its kind, if it gets a record of its own.
    pub(super) fn is_first(
        &mut self,
        call: &CallDetails<'_>,
        outcome: Outcome,
        reason: &str,
        can_write: bool,
    ) -> bool {
        let reason = &reason[..reason.floor_char_boundary(MAX_TEXT)];
        if self.count(call, outcome, reason) {
            return false;
        }
        if !self.has_budget(call) || self.account(call).repeats.len() >= MAX_REASONS {
            self.fold(call, outcome);
            return false;
        }
        let first = RepeatedRefusal::new(call, outcome, reason, (!can_write).into());
        self.account(call).repeats.push(first);
        can_write
    }

    /// Takes the counts so far.
    pub(super) fn take(&mut self) -> Vec<RepeatedRefusal> {
        let repeats = self.accounts.values_mut().flat_map(|it| std::mem::take(&mut it.repeats));
        repeats.filter(|refusal| refusal.count > 0).collect()
    }

    /// Gives back a window's part of each budget. False once there is nothing left to remember.
    pub(super) fn refill(&mut self) -> bool {
        let refill = REFILL_BYTES_PER_WINDOW * FULL_BUDGETS / self.accounts.len().max(FULL_BUDGETS);
        self.accounts.retain(|_, account| {
            let refill = refill.max(1).min(account.spent);
            (account.spent, self.spent) = (account.spent - refill, self.spent - refill);
            account.spent > 0 || !account.repeats.is_empty()
        });
        !self.accounts.is_empty()
    }

    fn account(&mut self, call: &CallDetails<'_>) -> &mut Account {
        self.accounts.entry(name(call).into()).or_default()
    }

    fn count(&mut self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) -> bool {
        let is_same = |it: &&mut RepeatedRefusal| {
            (it.step, it.outcome, &*it.reason) == (call.step, outcome, reason)
        };
        let account = self.accounts.get_mut(name(call));
        let Some(refusal) = account.and_then(|it| it.repeats.iter_mut().find(is_same)) else {
            return false;
        };
        refusal.count += 1;
        refusal.subject.take_if(|(server, method, name)| {
            (server.as_deref(), &**method, &**name) != (call.server, call.method, call.name)
        });
        true
    }
}

fn name<'a>(call: &CallDetails<'a>) -> &'a str {
    call.principal.map_or("", Principal::name)
}

impl RepeatedRefusal {
    fn new(call: &CallDetails<'_>, outcome: Outcome, reason: &str, count: u64) -> Self {
        let subject = (call.server.map_or(0, str::len) + call.method.len() + call.name.len()
            <= MAX_TEXT)
            .then(|| (call.server.map(str::to_owned), call.method.into(), call.name.into()));
        let (principal, step) = (call.principal.cloned(), call.step);
        Self { principal, step, outcome, reason: reason.into(), subject, count }
    }

    pub(super) fn call(&self) -> CallDetails<'_> {
        let (principal, step) = (self.principal.as_ref(), self.step);
        let call = CallDetails { principal, step, ..CallDetails::default() };
        let Some((server, method, name)) = &self.subject else { return call };
        CallDetails { server: server.as_deref(), method, name, ..call }
    }
}
