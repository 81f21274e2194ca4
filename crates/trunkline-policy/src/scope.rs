//! A request's scope (principal, action and resource), its Cedar entities, and the calls into
//! Cedar.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use cedar_policy::pst::{self, Expr};
use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid,
    PolicySet, Request, Response, RestrictedExpression,
};
use trunkline::endpoint::Principal;

use super::glob::Glob;
use super::needs::Side;
use super::residual::Results;
use super::rule::Rule;
use super::spelling::Text;
use super::{Action, budget};

/// What it costs to ask Cedar about one small test.
pub(super) const CEDAR_STEPS: usize = 500;

pub(super) struct Scope<'a> {
    pub(super) principal: &'a Principal,
    pub(super) action: Action,
    pub(super) server: &'a str,
    /// The server's part of the target's id.
    pub(super) prefix: String,
    pub(super) name: TargetName<'a>,
    /// The URI of the resource that is read.
    pub(super) uri: Option<Text>,
    request: OnceCell<Option<CedarRequest>>,
    /// For each [`Side`].
    answers: [&'a [AtomicU8]; 3],
}

/// The name or URI of the target, or a pattern for it.
#[derive(Clone, Copy)]
pub(super) enum TargetName<'a> {
    Known(&'a str),
    AnyOf(&'a Glob),
}

/// All that Cedar needs for a decision, but the rules and the arguments.
#[derive(Clone)]
pub(super) struct CedarRequest {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
    /// The caller's name.
    pub(super) user: Arc<Text>,
    pub(super) knows_groups: bool,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        principal: &'a Principal,
        action: Action,
        server: &'a str,
        name: TargetName<'a>,
    ) -> Self {
        let uri = match name {
            TargetName::Known(name) if action == Action::Read => Some(name.into()),
            _ => None,
        };
        let (prefix, request) = (id_prefix(server), OnceCell::new());
        Self { principal, action, server, prefix, name, uri, request, answers: [&[]; 3] }
    }

    /// Keeps Cedar's results for the tests that need only this side in `answers`.
    pub(super) fn remembering(mut self, side: Side, answers: &'a [AtomicU8]) -> Self {
        self.answers[side as usize] = answers;
        self
    }

    pub(super) fn for_another<'b>(&'b self, principal: &'b Principal) -> Scope<'b> {
        let scope = Scope::new(principal, self.action, self.server, self.name);
        Scope { answers: self.answers, ..scope }.remembering(Side::Caller, &[])
    }

    /// The results of matching the target's name against a pattern.
    pub(super) fn name_matches(&self, pattern: &Glob) -> Results {
        match self.name {
            TargetName::Known(name) => pattern.matches(name).into(),
            TargetName::AnyOf(names) => Results::of_match(names, pattern),
        }
    }

    /// The result of a test that reads no argument, from its slot if Cedar has been asked before.
    pub(super) fn ask_cedar(&self, test: &PolicySet, slot: Option<(Side, usize)>) -> Results {
        let slot = slot.and_then(|(side, index)| self.answers[side as usize].get(index));
        if let Some(bits) = slot.map(|it| it.load(Ordering::Relaxed)).filter(|bits| *bits != 0) {
            return Results::from_bits(bits);
        }
        let name = if let TargetName::Known(name) = self.name { name } else { "" };
        let steps = CEDAR_STEPS + name.len() + 20 * self.principal.groups().len();
        // A slot is a cache, so a decision's budget mustn't depend on it.
        let may_ask = budget::unmetered(|| budget::spend(steps).is_ok());
        let Some(request) = may_ask.then(|| self.request()).flatten() else {
            return Results::ANYTHING;
        };
        let results = request.test(test, Context::empty()).map_or(Results::ERROR, Into::into);
        slot.inspect(|it| it.store(results.bits(), Ordering::Relaxed));
        results
    }

    pub(super) fn request(&self) -> Option<&CedarRequest> {
        self.request.get_or_init(|| self.build_request()).as_ref()
    }

    fn build_request(&self) -> Option<CedarRequest> {
        let name = match self.name {
            TargetName::Known(name) => name,
            TargetName::AnyOf(_) => "",
        };
        let principal = uid("User", self.principal.name())?;
        let groups = self.principal.groups().iter().map(|group| uid("Group", group));
        let user =
            entity(&principal, &[("name", self.principal.name())], groups.collect::<Option<_>>()?)?;

        let resource = uid(self.action.resource_type(), &format!("{}{name}", self.prefix))?;
        let mut attributes = vec![("server", self.server), ("name", name)];
        attributes.extend((self.action == Action::Read).then_some(("uri", name)));
        let target = entity(&resource, &attributes, [uid("Server", self.server)?].into())?;

        let entities = Entities::from_entities([user, target], None).ok()?;
        Some(CedarRequest {
            principal,
            action: uid("Action", self.action.as_str())?,
            resource,
            entities,
            user: Arc::new(self.principal.name().into()),
            knows_groups: self.principal.all_groups().is_some(),
        })
    }
}

impl CedarRequest {
    /// The result of a test that [`as_rule`] has wrapped. `None` for an error.
    pub(super) fn test(&self, rule: &PolicySet, context: Context) -> Option<bool> {
        let response = self.ask(rule, context)?;
        let is_sound = response.diagnostics().errors().next().is_none();
        is_sound.then(|| response.decision() == Decision::Allow)
    }

    /// Why a rule fails to evaluate, in Cedar's words.
    pub(super) fn error_in(&self, rule: &Rule, context: Context) -> Option<String> {
        let response = self.ask(&PolicySet::from_policies([rule.cedar.clone()]).ok()?, context)?;
        let AuthorizationError::PolicyEvaluationError(error) =
            response.diagnostics().errors().next()?;
        Some(error.inner().to_string())
    }

    fn ask(&self, rules: &PolicySet, context: Context) -> Option<Response> {
        let (principal, action) = (self.principal.clone(), self.action.clone());
        let request = Request::new(principal, action, self.resource.clone(), context, None).ok()?;
        Some(Authorizer::new().is_authorized(&request, rules, &self.entities))
    }
}

/// A rule that holds when `expr` does, for Cedar to evaluate.
pub(super) fn as_rule(expr: &Arc<Expr>) -> Option<PolicySet> {
    let any = (pst::PrincipalConstraint::Any, pst::ResourceConstraint::Any);
    let id = pst::PolicyID("test".into());
    let rule =
        pst::Template::new(id, pst::Effect::Permit, any.0, pst::ActionConstraint::Any, any.1);
    let rule = rule.try_with_clauses([pst::Clause::When(expr.clone())]).ok()?;
    let rule = cedar_policy::Policy::from_pst(pst::Policy::Static(rule.try_into().ok()?));
    PolicySet::from_policies([rule.ok()?]).ok()
}

/// The `SERVER/` that starts the id of a tool, a prompt or a resource in a policy. A `/` in the
/// server's name is escaped, since tool `c` of `a/b` is not tool `b/c` of `a`.
pub fn id_prefix(server: &str) -> String {
    server.replace('%', "%25").replace('/', "%2F") + "/"
}

pub(super) fn uid(kind: &str, id: &str) -> Option<EntityUid> {
    thread_local! {
        /// Cedar runs its whole parser on a type's name.
        static TYPES: Vec<(&'static str, Option<cedar_policy::EntityTypeName>)> =
            TYPE_NAMES.iter().map(|name| (*name, name.parse().ok())).collect();
    }
    let kind = TYPES.with(|types| types.iter().find(|(name, _)| *name == kind)?.1.clone())?;
    Some(EntityUid::from_type_name_and_id(kind, EntityId::new(id)))
}

pub(super) const TYPE_NAMES: [&str; 7] =
    ["User", "Group", "Action", "Server", "Tool", "Resource", "Prompt"];

fn entity(
    uid: &EntityUid,
    attributes: &[(&str, &str)],
    parents: HashSet<EntityUid>,
) -> Option<Entity> {
    let attribute =
        |&(key, text): &(&str, &str)| (key.into(), RestrictedExpression::new_string(text.into()));
    Entity::new(uid.clone(), attributes.iter().map(attribute).collect(), parents).ok()
}
