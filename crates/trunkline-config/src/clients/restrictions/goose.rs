//! Goose's `permission.yaml`, which knows a tool as `EXTENSION__TOOL`.

use super::tool_rule::{Effect, ToolPattern};
use super::{RestrictionReader, Template, read_present, texts_at};
use crate::ConfigError;
use crate::clients::entries_of;

impl RestrictionReader<'_> {
    pub(super) fn goose(&mut self) -> Result<(), ConfigError> {
        let document = self.document;
        let section = document.root.get("extensions");
        let entries =
            section.and_then(|it| entries_of(it, document.format).ok()).unwrap_or_default();
        let pattern = |rule: &str| {
            let own = entries.iter().find_map(|entry| {
                let name = entry.text_of("name").unwrap_or(&entry.key);
                Some((&*entry.key, rule.strip_prefix(&format!("{}__", prefix(name)))?))
            });
            own.or_else(|| rule.split_once("__"))
                .map(|(server, tool)| ToolPattern::own(server, tool))
        };

        for file in read_present([document.path.with_file_name("permission.yaml")])? {
            // The rest of the file is what Goose has guessed for itself.
            let Some(user) = file.root.get("user") else { continue };
            self.restrict_listed(Effect::Deny, (&file, user), "never_allow", pattern)?;
            self.restrict_listed(Effect::Ask, (&file, user), "ask_before", pattern)?;
            let (key, template) = ("always_allow", Template::Exact("trunkline__*"));
            self.allow_each(&texts_at(&file, user, key)?, key, &file.path, template, pattern);
        }
        Ok(())
    }
}

/// The prefix that Goose derives from an extension's name.
fn prefix(name: &str) -> String {
    let name = name.replace(char::is_whitespace, "").to_lowercase();
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
