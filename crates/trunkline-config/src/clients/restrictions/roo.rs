//! Roo Code and Kilo Code: their switch for all servers, and a project's entry that replaces the user's.

use std::path::Path;

use serde_json::Value;

use super::editor_storage::read_state;
use super::tool_rule::{Effect, ToolPattern};
use super::{RestrictionReader, read_present};
use crate::ConfigError;
use crate::clients::paths::{under, vs_code_data};

impl RestrictionReader<'_> {
    /// `id` is the key of the extension's state in the editor's database.
    pub(super) fn roo(&mut self, id: &str, project_file: &str) -> Result<(), ConfigError> {
        let own = self.document.path.ancestors().find(|it| it.ends_with("globalStorage"));
        let usual = vs_code_data(self.scope.environment, std::env::consts::OS, "Code");
        let storage = own.map(Into::into).or_else(|| under(usual, "User/globalStorage"));
        if let Some(database) = under(storage.clone(), "state.vscdb").filter(|it| it.is_file())
            && read_state::<Value>(&database, id)?["mcpEnabled"] == false
        {
            self.block("the switch for all servers, kept", &database, |_| true);
        }

        let (projects, _) = self.workspaces(storage.as_deref().and_then(Path::parent))?;
        let paths = projects.into_iter().map(|it| it.join(project_file));
        for file in read_present(paths.filter(|path| *path != self.document.path))? {
            let entries = file.locate(file.root.members_of("mcpServers"))?;
            self.block_entries(&file, entries)?;
            self.add_overrides(&file.path, entries);
            for entry in entries {
                let parse = |tool: &str| Some(ToolPattern::own(&entry.key, tool));
                self.restrict_listed(Effect::Deny, (&file, entry), "disabledTools", parse)?;
            }
        }
        Ok(())
    }
}
