//! The `permissions.yaml` of Continue's command line, which knows a tool by its own name.

use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{AllowRule, Reader, read_present, texts_at};
use crate::config::clients::places::{continue_home, under};
use crate::config::error::ConfigError;

impl Reader<'_> {
    /// `ask` is what it does for any server's tool anyway.
    pub(super) fn continue_dev(&mut self) -> Result<(), ConfigError> {
        let path = under(continue_home(self.scope.environment), "permissions.yaml");
        for file in read_present(path)? {
            let tools = |key| -> Result<Vec<_>, ConfigError> {
                let mut names = texts_at(&file, &file.root, key)?;
                names.retain(|name| !is_built_in(name));
                Ok(names)
            };
            for name in tools("exclude")? {
                let pattern = ToolPattern::own("*", &name.replace('?', "*"));
                self.found.tools.push(ToolRule::new(
                    Effect::Deny,
                    pattern,
                    "`exclude`",
                    &file.path,
                ));
            }
            for name in tools("allow")? {
                let rule =
                    AllowRule::new(ToolPattern::own("*", &name), &name, "allow", &file.path, "*");
                self.found.allowed_tools.push(rule.with_wildcards());
            }
        }
        Ok(())
    }
}

fn is_built_in(rule: &str) -> bool {
    let name = rule.split('(').next().unwrap_or(rule);
    ["Bash", "Read", "Write", "Edit", "MultiEdit", "List", "Search", "Fetch", "Diff"]
        .contains(&name)
}
