//! The rules that may apply to one caller, to one server, and to one name of a server.
//!
//! Each is worked out once, without the others. A request then evaluates only the rules that its
//! caller and its target have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use foldhash::HashMap;
use trunkline::endpoint::Principal;

use super::cache::{CallerKey, MAX_NAME_LENGTH, get_or_fill};
use super::condition::Condition;
use super::glob::Glob;
use super::needs::Side;
use super::possible::Possible;
use super::residual::Results;
use super::rule::Rule;
use super::rule_set::RuleSet;
use super::scope::{Scope, TargetName};
use super::{Action, Policy, budget};

/// Rules by what they may do. Whatever isn't known may still keep them from it.
#[derive(Default)]
pub(super) struct Candidates {
    /// They may hold, or be an error.
    pub(super) applying: RuleSet,
    pub(super) permitting: RuleSet,
    /// They may deny whatever the arguments are.
    pub(super) blocking: RuleSet,
}

pub(super) struct CallerRules {
    caller: CallerKey,
    pub(super) candidates: Candidates,
    pub(super) answers: Box<[AtomicU8]>,
}

/// For one action.
pub(super) struct ServerRules {
    action: Action,
    server: Box<str>,
    /// Those that come to the same for every name.
    pub(super) general: Candidates,
    /// The others.
    pub(super) specific: Candidates,
    /// The specific rules that are false for every name but those that they spell out.
    by_name: HashMap<String, Vec<usize>>,
    /// The specific rules that are not.
    for_any_name: Vec<usize>,
    pub(super) answers: Box<[AtomicU8]>,
}

/// Those of a server's specific rules that may apply to one name.
pub(super) struct NameRules {
    key: (Action, Box<str>, Box<str>),
    pub(super) candidates: Candidates,
    pub(super) answers: Box<[AtomicU8]>,
}

impl Candidates {
    fn add(&mut self, index: usize, rule: &Rule, possible: Possible) {
        let sets = [
            (&mut self.applying, !possible.is_false()),
            (&mut self.permitting, possible.iter().any(|it| rule.permits_with(it))),
            (&mut self.blocking, possible.iter().any(|it| rule.blocks_with(it))),
        ];
        sets.into_iter().filter(|(_, is_in)| *is_in).for_each(|(set, _)| set.add(index));
    }

    fn bytes(&self) -> usize {
        self.applying.bytes() + self.permitting.bytes() + self.blocking.bytes()
    }
}

impl CallerRules {
    pub(super) fn of(policy: &Policy, principal: &Principal) -> Arc<Self> {
        let make = || {
            let (answers, anything) = (policy.slots.answers(Side::Caller), Glob::anything());
            // Only tests of the caller are evaluated, so any target does.
            let scope = Scope::new(principal, Action::Call, "", TargetName::AnyOf(&anything));
            let (scope, mut candidates) =
                (scope.remembering(Side::Caller, &answers), Candidates::default());
            for (index, rule) in policy.rules.iter().enumerate().take_while(|_| may_go_on()) {
                let mut of_test = |test: &Condition| match test.needs(&scope).side() {
                    Some(Side::Caller) => Possible::known(test, &scope),
                    _ => Possible::unknown(test),
                };
                candidates.add(index, rule, Possible::of(&rule.condition, &mut of_test));
            }
            let caller = CallerKey::new(principal);
            let bytes = caller.bytes() + candidates.bytes() + answers.len();
            (Self { caller, candidates, answers }, bytes)
        };
        let key = (principal.name(), principal.all_groups());
        get_or_fill(&policy.caches.callers, key, |it| it.caller.is(principal), make)
    }
}

impl ServerRules {
    pub(super) fn of(policy: &Policy, action: Action, server: &str) -> Arc<Self> {
        let has_key = |it: &Self| it.action == action && *it.server == *server;
        let make = || Self::new(policy, action, server);
        get_or_fill(&policy.caches.servers, (action, server), has_key, make)
    }

    /// `None` if no specific rule is about this name.
    pub(super) fn for_name(&self, policy: &Policy, name: &str) -> Option<Arc<NameRules>> {
        let named = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        if named.is_empty() && self.for_any_name.is_empty() {
            return None;
        }
        let (action, server) = (self.action, &*self.server);
        let make = || {
            let mut indexes = [named, &self.for_any_name].concat();
            indexes.sort_unstable();
            let (answers, anyone) = (policy.slots.answers(Side::Name), Principal::local());
            let scope = Scope::new(&anyone, action, server, TargetName::Known(name));
            let scope =
                scope.remembering(Side::Server, &self.answers).remembering(Side::Name, &answers);
            let mut candidates = Candidates::default();
            for index in indexes.into_iter().take_while(|_| may_go_on()) {
                let mut of_test = |test: &Condition| match test.needs(&scope).caller {
                    false => Possible::known(test, &scope),
                    true => Possible::unknown(test),
                };
                let rule = &policy.rules[index];
                candidates.add(index, rule, Possible::of(&rule.condition, &mut of_test));
            }
            let bytes = server.len() + name.len() + candidates.bytes() + answers.len();
            (NameRules { key: (action, server.into(), name.into()), candidates, answers }, bytes)
        };
        if name.len() > MAX_NAME_LENGTH {
            return Some(Arc::new(make().0));
        }
        let key = (action, server, name);
        let has_key = |it: &NameRules| (it.key.0, &*it.key.1, &*it.key.2) == key;
        Some(get_or_fill(&policy.caches.names, key, has_key, make))
    }

    fn new(policy: &Policy, action: Action, server: &str) -> (Self, usize) {
        let (answers, anyone, anything) =
            (policy.slots.answers(Side::Server), Principal::local(), Glob::anything());
        let scope = Scope::new(&anyone, action, server, TargetName::AnyOf(&anything));
        let scope = scope.remembering(Side::Server, &answers);
        let of_test = |test: &Condition| match test.needs(&scope).side() {
            Some(Side::Server) => Possible::known(test, &scope),
            _ => Possible::unknown(test),
        };
        let (mut general, mut specific) = (Candidates::default(), Candidates::default());
        let (mut by_name, mut for_any_name) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        for (index, rule) in policy.rules.iter().enumerate().take_while(|_| may_go_on()) {
            let mut needs_name = false;
            let possible = Possible::of(&rule.condition, &mut |test| {
                needs_name |= test.needs(&scope).target == Some(Side::Name);
                of_test(test)
            });
            if !needs_name || possible.is_false() {
                general.add(index, rule, possible);
                continue;
            }
            specific.add(index, rule, possible);
            let mut names = Vec::new();
            let for_other_names = Possible::of(&rule.condition, &mut |test| {
                let Some(name) = test.only_name(&scope) else { return of_test(test) };
                names.push(name);
                Results::from(false).into()
            });
            if for_other_names.is_false() {
                names.sort_unstable();
                names.dedup();
                names.into_iter().for_each(|name| by_name.entry(name).or_default().push(index));
            } else {
                for_any_name.push(index);
            }
        }
        let named = by_name.iter().map(|(name, rules)| 128 + name.len() + 8 * rules.capacity());
        let indexes = named.sum::<usize>() + 8 * for_any_name.capacity();
        let bytes = server.len() + general.bytes() + specific.bytes() + indexes + answers.len();
        let server = server.into();
        (Self { action, server, general, specific, by_name, for_any_name, answers }, bytes)
    }
}

/// Counts one rule.
pub(super) fn may_go_on() -> bool {
    budget::spend(10).is_ok()
}
