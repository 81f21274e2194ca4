//! Roo Code and Kilo Code: their switch for all servers, and a project's entry that replaces the user's.

use std::path::Path;

use serde_json::Value;

use super::editors::stored;
use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{Reader, read_present, texts_at, within};
use crate::clients::places::{under, vs_code_data};
use crate::error::ConfigError;

pub(super) struct Extension {
    /// The key of its state in the editor's database.
    id: &'static str,
    project_file: &'static str,
}

pub(super) const ROO: Extension =
    Extension { id: "RooVeterinaryInc.roo-cline", project_file: ".roo/mcp.json" };
pub(super) const KILO_CODE: Extension =
    Extension { id: "kilocode.kilo-code", project_file: ".kilocode/mcp.json" };

impl Reader<'_> {
    pub(super) fn roo(&mut self, extension: &Extension) -> Result<(), ConfigError> {
        let own = self.document.path.ancestors().find(|it| it.ends_with("globalStorage"));
        let usual = vs_code_data(self.scope.environment, std::env::consts::OS, "Code");
        let storage = own.map(Into::into).or_else(|| under(usual, "User/globalStorage"));
        if let Some(database) = under(storage.clone(), "state.vscdb").filter(|it| it.is_file())
            && stored::<Value>(&database, extension.id)?["mcpEnabled"] == false
        {
            self.block("the switch for all servers, kept", &database, |_| true);
        }

        let (projects, _) = self.workspaces(storage.as_deref().and_then(Path::parent))?;
        let paths = projects.into_iter().map(|it| it.join(extension.project_file));
        for file in read_present(paths.filter(|path| *path != self.document.path))? {
            let entries = within(&file, || file.root.members_of("mcpServers"))?;
            self.block_entries(&file, entries)?;
            self.replace_entries(&file.path, entries);
            for entry in entries {
                self.found.tools.extend(texts_at(&file, entry, "disabledTools")?.iter().map(
                    |it| {
                        let pattern = ToolPattern::own(&entry.key, it);
                        ToolRule::new(Effect::Deny, pattern, "`disabledTools`", &file.path)
                    },
                ));
            }
        }
        Ok(())
    }
}
