//! Copilot CLI's list of disabled servers, and the approvals that it has saved.

use super::tool_rule::ToolPattern;
use super::{RestrictionReader, Template, read_present, texts_at, up_to_repository};
use crate::ConfigError;
use crate::clients::paths::{copilot_home, under};
use crate::environment::repository;

const TEMPLATE: Template = Template::Exact(r#""serverName": "trunkline" with "toolName": "*""#);

impl RestrictionReader<'_> {
    pub(super) fn copilot(&mut self) -> Result<(), ConfigError> {
        let at_home = |name| under(copilot_home(self.scope.environment), name);
        // This file only allows, so an error in it can be ignored.
        let approvals = read_present(at_home("permissions-config.json")).unwrap_or_default();
        let locations = approvals.iter().flat_map(|file| {
            file.root.members_of("locations").unwrap_or_default().iter().map(move |it| (file, it))
        });

        // Older versions kept their settings in `config.json`.
        let mut files =
            read_present(["settings.json", "config.json"].into_iter().filter_map(at_home))?;
        let trusted =
            files.iter().filter_map(|it| it.root.first_of(&["trustedFolders", "trusted_folders"]));
        let trusted =
            trusted.flat_map(|it| it.list().unwrap_or_default()).filter_map(|it| it.text().ok());
        for project in self.projects(locations.clone().map(|(_, it)| &*it.key).chain(trusted)) {
            let folder = repository(&project).unwrap_or(&project).join(".github/copilot");
            let paths = ["settings.json", "settings.local.json"].map(|it| folder.join(it));
            files.extend(read_present(paths)?);
            let names = [".mcp.json", ".github/mcp.json"];
            self.add_override_files(up_to_repository(&project), &names)?;
        }
        for file in files {
            for key in ["disabledMcpServers", "disabled_mcp_servers"] {
                let off = texts_at(&file, &file.root, key)?;
                self.block_names(&format!("`{key}`"), &file.path, off);
            }
        }

        for (file, location) in locations {
            for approval in location.items_of("tool_approvals").unwrap_or_default() {
                let text = |key| approval.text_of(key);
                if let (Some("mcp"), Some(server)) = (text("kind"), text("serverName")) {
                    let pattern = ToolPattern::own(server, text("toolName").unwrap_or("*"));
                    let written = pattern.to_string();
                    self.allow(pattern, &written, "tool_approvals", &file.path, TEMPLATE);
                }
            }
        }
        Ok(())
    }
}
