//! What one caller could use of one server, which is what they are listed.

use std::fmt;
use std::sync::Arc;

use trunkline::endpoint::Principal;

use super::candidates::{CallerRules, Candidates, NameRules, ServerRules, may_go_on};
use super::glob::Glob;
use super::needs::Side;
use super::rule::Rule;
use super::scope::{Scope, TargetName};
use super::{Action, Policy, Question, budget, uri};

/// What one caller could do with one server's tools, resources or prompts. It evaluates the rules on
/// the whole server once, so use it to ask about many names.
pub struct Access<'a> {
    policy: &'a Policy,
    principal: &'a Principal,
    action: Action,
    server: &'a str,
    of_caller: Arc<CallerRules>,
    of_server: Arc<ServerRules>,
    /// What the server's general rules say.
    general: Effect,
}

/// What some rules say of a target, whatever the arguments. Of two, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Nothing,
    MayPermit,
    Blocks,
}

impl Policy {
    /// For filtering a list.
    ///
    /// ```
    /// use trunkline::endpoint::Principal;
    /// use trunkline_policy::{Action, Policy};
    ///
    /// let rule = br#"permit (principal, action, resource) when { resource.name like "get_*" };"#;
    /// let policy = Policy::parse("policy.cedar".as_ref(), rule).unwrap();
    /// let ada = Principal::new("ada", []);
    ///
    /// let access = policy.access(&ada, Action::Call, "desk");
    /// assert_eq!(["get_user", "set_user"].map(|tool| access.could_allow(tool)), [true, false]);
    /// ```
    pub fn access<'a>(
        &'a self,
        principal: &'a Principal,
        action: Action,
        server: &'a str,
    ) -> Access<'a> {
        let (of_caller, of_server) =
            (CallerRules::of(self, principal), ServerRules::of(self, action, server));
        let (general, anything) = (Effect::Nothing, Glob::anything());
        let access =
            Access { policy: self, principal, action, server, of_caller, of_server, general };
        let scope = access.scope(TargetName::AnyOf(&anything), None);
        let general = access.effect(general, &access.of_server.general, &scope);
        Access { general, ..access }
    }
}

impl Access<'_> {
    /// [`Policy::could_allow`], for this name or URI.
    pub fn could_allow(&self, name: &str) -> bool {
        if self.action == Action::Read {
            let read = Question::new(self.principal, self.action, self.server, name);
            return !self.policy.judge(&read, false).is_denial();
        }
        let mut effect = self.general;
        budget::count(2 + name.len() / 64);
        if effect != Effect::Blocks
            && let Some(of_name) = self.of_server.for_name(self.policy, name)
        {
            let scope = self.scope(TargetName::Known(name), Some(&of_name));
            effect = self.effect(effect, &of_name.candidates, &scope);
        }
        effect == Effect::MayPermit && !budget::is_spent()
    }

    /// [`Policy::could_read_template`], where the action is a read.
    pub fn could_read_template(&self, template: &str) -> bool {
        if !template.contains('{') {
            return self.could_allow(template);
        }
        template.len() <= uri::MAX_LENGTH
            && budget::spend(template.len()).is_ok()
            && self.could_allow_any_of(&uri::expansions(template))
    }

    pub(super) fn could_allow_any_of(&self, names: &Glob) -> bool {
        let scope = self.scope(TargetName::AnyOf(names), None);
        self.effect(self.general, &self.of_server.specific, &scope) == Effect::MayPermit
            && !budget::is_spent()
    }

    /// Calls `select` with the rules that may apply to a name, in the order of the file.
    pub(super) fn with_rules_for<T>(
        &self,
        name: &str,
        select: impl FnOnce(Vec<&Arc<Rule>>, &Scope<'_>) -> T,
    ) -> T {
        let of_name = self.of_server.for_name(self.policy, name);
        let of_target = of_name.iter().map(|it| &it.candidates).chain([&self.of_server.general]);
        let of_caller = &self.of_caller.candidates.applying;
        let mut indexes =
            Vec::from_iter(of_target.flat_map(|it| it.applying.shared_with(of_caller)));
        indexes.sort();
        let rules = indexes.into_iter().map(|index| &self.policy.rules[index]).collect();
        select(rules, &self.scope(TargetName::Known(name), of_name.as_deref()))
    }

    /// Each rule is considered alone, so two forbids that only together deny everything go unnoticed.
    fn effect(&self, so_far: Effect, of_target: &Candidates, scope: &Scope<'_>) -> Effect {
        let of_caller = &self.of_caller.candidates;
        let rule = |index: usize| may_go_on().then(|| &*self.policy.rules[index]);
        let mut blocking = of_target.blocking.shared_with(&of_caller.blocking).map_while(rule);
        let mut permitting =
            of_target.permitting.shared_with(&of_caller.permitting).map_while(rule);
        match so_far {
            Effect::Blocks => so_far,
            _ if blocking.any(|rule| blocks(rule, scope)) => Effect::Blocks,
            Effect::Nothing
                if permitting.any(|it| it.permits_with(it.condition.results(scope))) =>
            {
                Effect::MayPermit
            }
            _ => so_far,
        }
    }

    fn scope<'a>(&'a self, name: TargetName<'a>, of_name: Option<&'a NameRules>) -> Scope<'a> {
        Scope::new(self.principal, self.action, self.server, name)
            .remembering(Side::Caller, &self.of_caller.answers)
            .remembering(Side::Server, &self.of_server.answers)
            .remembering(Side::Name, of_name.map_or(&[], |it| &it.answers))
    }
}

/// With unknown groups: what a caller in no group is denied, and what any group is forbidden.
fn blocks(rule: &Rule, scope: &Scope<'_>) -> bool {
    let forbids_a_group = || {
        let members = rule.memberships().into_iter().take_while(|_| budget::spend(100).is_ok());
        let mut members = members.map(|groups| Principal::new(scope.principal.name(), groups));
        members.any(|it| !rule.condition.results(&scope.for_another(&it)).fails)
    };
    rule.blocks_with(rule.condition.results(scope))
        || (scope.principal.all_groups().is_none() && rule.forbids() && forbids_a_group())
}

impl fmt::Debug for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("principal", &self.principal.name())
            .field("action", &self.action)
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}
