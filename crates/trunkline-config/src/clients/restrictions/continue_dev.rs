//! Continue's blocks in a project, and the `permissions.yaml` of its command line, which knows a
//! tool by its own name.

use super::tool_rule::{Effect, ToolPattern};
use super::{Projects, RestrictionReader, Template, read_folder, read_present, texts_at};
use crate::ConfigError;
use crate::clients::paths::{continue_home, under};

impl RestrictionReader<'_> {
    /// The list `ask` is ignored, since Continue asks before any server's tool anyway.
    pub(super) fn continue_dev(&mut self) -> Result<(), ConfigError> {
        // Of a project's block and the user's entry of that name, only the user's runs.
        let projects = if self.projects == Projects::All { self.projects([]) } else { Vec::new() };
        for project in projects {
            for extension in ["yaml", "yml"] {
                for file in read_folder(&project.join(".continue/mcpServers"), extension)? {
                    let entries = file.root.get("mcpServers").and_then(|it| it.named_items().ok());
                    self.add_overrides(&file.path, entries.iter().flatten());
                }
            }
        }
        let path = under(continue_home(self.scope.environment), "permissions.yaml");
        for file in read_present(path)? {
            let parse = |name: &str| (!is_built_in(name)).then(|| ToolPattern::own("*", name));
            let parse_denied = |name: &str| parse(&name.replace('?', "*"));
            self.restrict_listed(Effect::Deny, (&file, &file.root), "exclude", parse_denied)?;
            let allowed = texts_at(&file, &file.root, "allow")?;
            self.allow_each(&allowed, "allow", &file.path, Template::Wildcard("*"), parse);
        }
        Ok(())
    }
}

fn is_built_in(rule: &str) -> bool {
    let name = rule.split('(').next().unwrap_or(rule);
    ["Bash", "Read", "Write", "Edit", "MultiEdit", "List", "Search", "Fetch", "Diff"]
        .contains(&name)
}
