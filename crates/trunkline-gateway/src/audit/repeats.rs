//! Counts repeated refusals, so that a flood of bad requests grows the log by a bounded amount.

use std::time::Duration;

use trunkline::Outcome;
use trunkline::endpoint::Principal;

use super::{CallDetails, GuardStep};

/// Repeats within this time share one record.
pub(super) const WINDOW: Duration = Duration::from_secs(10);
/// Past this many in a window, refusals are told apart by their outcome alone.
const MAX_GROUPS: usize = 64;
const VARIOUS: &str = "various reasons";
const MAX_TEXT: usize = 4096;

#[derive(Default)]
pub(super) struct RepeatCounter(Vec<RepeatedRefusal>);

/// The refusals of one principal for one reason, in the current window.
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
    /// Counts a repeat. True for the first of its kind, which gets a record of its own.
    pub(super) fn is_first(
        &mut self,
        call: &CallDetails<'_>,
        outcome: Outcome,
        reason: &str,
    ) -> bool {
        let reason = &reason[..reason.floor_char_boundary(MAX_TEXT)];
        if self.count(call, outcome, reason) {
            return false;
        }
        let has_room = self.0.len() < MAX_GROUPS;
        if has_room {
            self.0.push(RepeatedRefusal::new(call, outcome, reason, 0));
        } else if !self.count(&CallDetails::default(), outcome, VARIOUS) {
            self.0.push(RepeatedRefusal::new(&CallDetails::default(), outcome, VARIOUS, 1));
        }
        has_room
    }

    /// Ends the window.
    pub(super) fn take(&mut self) -> impl Iterator<Item = RepeatedRefusal> + use<> {
        std::mem::take(&mut self.0).into_iter().filter(|refusal| refusal.count > 0)
    }

    fn count(&mut self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) -> bool {
        let is_same = |it: &&mut RepeatedRefusal| {
            it.principal.as_ref().map(Principal::name) == call.principal.map(Principal::name)
                && (it.outcome, &*it.reason) == (outcome, reason)
        };
        let Some(refusal) = self.0.iter_mut().find(is_same) else { return false };
        refusal.count += 1;
        refusal.subject.take_if(|(server, method, name)| {
            (server.as_deref(), &**method, &**name) != (call.server, call.method, call.name)
        });
        true
    }
}

impl RepeatedRefusal {
    fn new(call: &CallDetails<'_>, outcome: Outcome, reason: &str, count: u64) -> Self {
        let subject = (call.method.len() + call.name.len() <= MAX_TEXT)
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
