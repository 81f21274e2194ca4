//! Checks a valid policy against what the servers list, for mistakes such as a misspelt tool.

mod arguments;
mod names;
mod targets;

use std::collections::BTreeMap;

use trunkline::wire::Raw;

use self::targets::RuleUse;
use super::scope::id_prefix;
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
        let mut uses = Vec::from_iter(self.rules.iter().map(|rule| RuleUse::new(rule)));
        for server in &servers {
            Action::ALL.into_iter().for_each(|it| targets::visit(self, server, it, &mut uses));
        }
        let mut findings = Vec::new();
        for (rule, in_use) in self.rules.iter().zip(uses) {
            let mut faults = names::faults(rule, &servers);
            if faults.is_empty() {
                faults = in_use.faults();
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
