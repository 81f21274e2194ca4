//! Checks a valid policy against what the servers list, for mistakes such as a misspelt tool.

mod arguments;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::schema::Shape;
use trunkline::wire::Raw;

use super::glob::Glob;
use super::residual::Results;
use super::rule::{Fault, Rule};
use super::scope::{Scope, TargetName, id_prefix};
use super::{Action, Finding, Policy};

/// A server, as [`Policy::check`] needs to know it.
#[derive(Debug, Clone, Copy)]
pub struct ServerDescription<'a> {
    /// Its name in the configuration.
    pub name: &'a str,
    /// What it lists. With `None`, it may have anything.
    pub lists: Option<&'a Lists>,
}

/// What a server lists, under its own names.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Lists {
    /// Each tool, with its `inputSchema` if that is known.
    pub tools: BTreeMap<String, Option<Raw>>,
    /// Each prompt, with a schema of its arguments if that is known.
    pub prompts: BTreeMap<String, Option<Raw>>,
    /// The URIs of its resources, if they are known.
    pub resources: Option<Vec<String>>,
    /// Its URI templates.
    pub templates: Vec<String>,
}

impl Lists {
    /// The tools for a call, the prompts for a get, and `None` for a read.
    pub fn schemas(&self, action: Action) -> Option<&BTreeMap<String, Option<Raw>>> {
        match action {
            Action::Call => Some(&self.tools),
            Action::Get => Some(&self.prompts),
            Action::Read => None,
        }
    }
}

/// A tool, a prompt or a resource that a rule may apply to.
struct Target {
    server: String,
    action: Action,
    /// `None` stands for any name.
    name: Option<String>,
    /// The schema of its arguments, if that is known.
    schema: Option<Value>,
    label: String,
}

impl Target {
    fn shape(&self) -> Shape<'_> {
        self.schema.as_ref().map_or_else(Shape::default, Shape::of)
    }
}

impl Policy {
    /// Finds names that match nothing, and comparisons that don't fit a tool's schema.
    ///
    /// ```
    /// use trunkline_policy::{Lists, Policy, ServerDescription};
    ///
    /// let rule = br#"forbid (principal, action, resource == Tool::"desk/delete_usr");"#;
    /// let policy = Policy::parse("policy.cedar".as_ref(), rule).unwrap();
    /// let mut lists = Lists::default();
    /// lists.tools.insert("delete_user".into(), None);
    ///
    /// let findings = policy.check([ServerDescription { name: "desk", lists: Some(&lists) }]);
    /// assert_eq!(findings[0].help, r#"did you mean Tool::"desk/delete_user"?"#);
    /// ```
    pub fn check<'a>(
        &self,
        servers: impl IntoIterator<Item = ServerDescription<'a>>,
    ) -> Vec<Finding> {
        let servers = Vec::from_iter(servers);
        let targets: Vec<_> = servers.iter().flat_map(targets).collect();
        let mut findings = Vec::new();
        for rule in &self.rules {
            let mut faults = names::faults(rule, &servers);
            if faults.is_empty() {
                faults = faults_in_use(rule, &targets);
            }
            let at_line = |(message, help)| Finding { line: Some(rule.line), message, help };
            findings.extend(faults.into_iter().map(at_line));
        }
        findings
    }

    /// Whether [`Policy::check`] has all that it needs of this server.
    pub fn can_check(&self, server: ServerDescription<'_>) -> bool {
        let needs_resources = || self.names_a_target(Action::Read, &id_prefix(server.name));
        server.lists.is_some_and(|lists| lists.resources.is_some() || !needs_resources())
    }

    /// Whether a rule names this server, or a tool, a prompt or a resource of it.
    pub fn names_server(&self, server: &str) -> bool {
        let prefix = id_prefix(server);
        self.rules.iter().flat_map(|rule| rule.named("Server")).any(|id| id == server)
            || Action::ALL.into_iter().any(|action| self.names_a_target(action, &prefix))
    }

    /// Whether a rule names a resource. If none does, a check needs no lists of resources.
    pub fn names_resources(&self) -> bool {
        self.names_a_target(Action::Read, "")
    }

    fn names_a_target(&self, action: Action, prefix: &str) -> bool {
        let mut ids = self.rules.iter().flat_map(|rule| rule.named(action.resource_type()));
        ids.any(|id| id.starts_with(prefix))
    }
}

fn faults_in_use(rule: &Rule, targets: &[Target]) -> BTreeSet<Fault> {
    let (callers, anything) = (callers(rule), Glob::anything());
    let results = |target: &Target| -> Vec<Results> {
        let name = target.name.as_deref().map_or(TargetName::AnyOf(&anything), TargetName::Known);
        let scope = |caller| Scope::new(caller, target.action, &target.server, name);
        callers.iter().map(|caller| rule.condition.results(&scope(caller))).collect()
    };
    let mut reached = Vec::new();
    for target in targets {
        let results = results(target);
        if results.iter().any(|it| it.errs && !it.holds && !it.fails) {
            let message =
                format!("the rule can't be evaluated for {}, and denies it", target.label);
            let help = "a principal has `name`; a resource has `server` and `name`, all strings, \
                and `uri` only where `resource is Resource`";
            return [(message, help.into())].into();
        }
        reached.extend(results.iter().any(|it| it.holds || it.errs).then_some(target));
    }
    if reached.is_empty() {
        let help = "check its patterns, and that the action fits the resource; \
            for a group write `principal in`, for a server `resource in`";
        return [("the rule applies to nothing".into(), help.into())].into();
    }
    arguments::faults(rule, &reached)
}

/// Sample callers, of whom one is likely to match the rule.
fn callers(rule: &Rule) -> Vec<Principal> {
    let (mut users, memberships) = (rule.named("User"), rule.memberships());
    // A rule may also know a user by `principal.name`, as a text or a pattern.
    if rule.text.contains("principal.name") {
        users.extend(rule.text.split('"').skip(1).step_by(2).map(String::from));
    }
    users.push(String::new());
    let each = |user| memberships.iter().map(move |groups| Principal::new(user, groups.clone()));
    users.iter().flat_map(each).collect()
}

fn targets(server: &ServerDescription<'_>) -> Vec<Target> {
    let target = |action: Action, name: Option<&String>, schema| {
        let (prefix, shown) = (id_prefix(server.name), name.map_or("…", String::as_str));
        let label = format!("{}::\"{prefix}{shown}\"", action.resource_type());
        Target { server: server.name.into(), action, name: name.cloned(), schema, label }
    };
    let mut targets = Vec::new();
    for action in Action::ALL {
        match server.lists.map(|lists| lists.schemas(action)) {
            None => targets.push(target(action, None, None)),
            // A resource link may name one that no list has.
            Some(None) => targets.push(target(action, None, Some(json!({ "properties": {} })))),
            Some(Some(named)) => targets.extend(named.iter().map(|(name, schema)| {
                target(action, Some(name), schema.as_ref().and_then(|it| Raw::decode(it).ok()))
            })),
        }
    }
    targets
}
