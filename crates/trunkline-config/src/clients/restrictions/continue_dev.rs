//! Continue's blocks in a project, and the `permissions.yaml` of its command line, which knows a
//! tool by its own name.

use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{AllowRule, Projects, Reader, read_folder, read_present, texts_at};
use crate::clients::places::{continue_home, under};
use crate::error::ConfigError;

impl Reader<'_> {
    /// `ask` is what it does for any server's tool anyway.
    pub(super) fn continue_dev(&mut self) -> Result<(), ConfigError> {
        // Of a project's block and the user's entry of that name, only the user's runs.
        let projects = if self.projects == Projects::All { self.projects([]) } else { Vec::new() };
        for project in projects {
            for extension in ["yaml", "yml"] {
                for file in read_folder(&project.join(".continue/mcpServers"), extension)? {
                    let entries = file.root.get("mcpServers").and_then(|it| it.named_items().ok());
                    self.replace_entries(&file.path, entries.iter().flatten());
                }
            }
        }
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
