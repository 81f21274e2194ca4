//! Goose's `permission.yaml`, which knows a tool as `EXTENSION__TOOL`.

use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{AllowRule, Reader, read_present, texts_at};
use crate::clients::entries_of;
use crate::error::ConfigError;

impl Reader<'_> {
    pub(super) fn goose(&mut self) -> Result<(), ConfigError> {
        let document = self.document;
        let section = document.root.get("extensions");
        let entries =
            section.and_then(|it| entries_of(it, document.format).ok()).unwrap_or_default();
        let pattern = |rule: &str| {
            let own = entries.iter().find_map(|entry| {
                let name = entry.get("name").and_then(|it| it.text().ok()).unwrap_or(&entry.key);
                Some((&*entry.key, rule.strip_prefix(&format!("{}__", prefix(name)))?))
            });
            own.or_else(|| rule.split_once("__"))
                .map(|(server, tool)| ToolPattern::own(server, tool))
        };

        for file in read_present([document.path.with_file_name("permission.yaml")])? {
            // The rest of the file is what Goose has guessed for itself.
            let Some(user) = file.root.get("user") else { continue };
            for (key, effect) in [("never_allow", Effect::Deny), ("ask_before", Effect::Ask)] {
                for pattern in texts_at(&file, user, key)?.iter().filter_map(|it| pattern(it)) {
                    let setting = format!("`{key}`");
                    self.found.tools.push(ToolRule::new(effect, pattern, &setting, &file.path));
                }
            }
            for rule in texts_at(&file, user, "always_allow")? {
                let allowed =
                    |it| AllowRule::new(it, &rule, "always_allow", &file.path, "trunkline__*");
                self.found.allowed_tools.extend(pattern(&rule).map(allowed));
            }
        }
        Ok(())
    }
}

/// What Goose makes of an extension's name.
fn prefix(name: &str) -> String {
    let name = name.replace(char::is_whitespace, "").to_lowercase();
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
