//! VS Code and Cursor: their settings, their permission rules and the switches in their interface.

use std::path::{Path, PathBuf};

use super::editor_storage::read_state;
use super::overrides::servers;
use super::server_list::ServerList;
use super::tool_rule::{Effect, ToolPattern};
use super::{RestrictionReader, Template, read_present, setting, texts_at};
use crate::clients::detect::is_editor_profile;
use crate::clients::paths::vs_code_data;
use crate::{ConfigError, Document, Node};

const UI_SWITCH: &str = "the editor's switch, kept";

impl RestrictionReader<'_> {
    pub(super) fn vs_code(&mut self) -> Result<(), ConfigError> {
        let directory = self.document.directory();
        let is_users = is_editor_profile(self.document);
        let usual = vs_code_data(self.scope.environment, std::env::consts::OS, "Code");
        let profile =
            if is_users { Some(directory.into()) } else { usual.map(|it| it.join("User")) };
        let folders = profile.iter().map(PathBuf::as_path).chain((!is_users).then_some(directory));
        for file in read_present(folders.map(|folder| folder.join("settings.json")))? {
            self.vs_code_settings(&file)?;
        }

        let (projects, workspaces) = self.workspaces(profile.as_deref())?;
        self.add_override_files(&projects, &[".vscode/mcp.json", ".mcp.json"])?;
        workspaces.iter().for_each(|file| self.add_overrides(&file.path, servers(file)));

        let origin = if is_users { "usrlocal" } else { "ws" };
        for database in self.databases(profile.as_deref())? {
            // Each is `[mcp.config.ORIGIN.NAME, IS_ON]`.
            let switches: Vec<(String, bool)> = read_state(&database, "mcp.enablement")?;
            let name = |(id, is_on): &(String, bool)| {
                let (from, name) = id.strip_prefix("mcp.config.")?.split_once('.')?;
                (!is_on && from.starts_with(origin)).then(|| name.to_owned())
            };
            self.block_names(UI_SWITCH, &database, switches.iter().filter_map(name).collect());
        }
        Ok(())
    }

    fn vs_code_settings(&mut self, file: &Document) -> Result<(), ConfigError> {
        let value = |key| setting(&file.root, key).map(Node::to_json);
        if value("chat.mcp.access").is_some_and(|access| access != "all") {
            self.block("`chat.mcp.access`", &file.path, |_| true);
        } else if value("chat.mcp.enabled").is_some_and(|is_on| is_on == false) {
            self.block("`chat.mcp.enabled`", &file.path, |_| true);
        }
        let scope = self.scope;
        let read = |list| file.locate(ServerList::default().with(scope, list));
        let list = |key| setting(&file.root, key).map(read).transpose();
        if let Some(denied) = list("chat.mcp.deniedServers")? {
            self.block("`chat.mcp.deniedServers`", &file.path, move |it| denied.denies(it));
        }
        if let Some(allowed) = list("chat.mcp.allowedServers")? {
            let by = "its absence from `chat.mcp.allowedServers`";
            self.block(by, &file.path, move |it| !allowed.allows(it));
        }
        Ok(())
    }

    pub(super) fn cursor(&mut self) -> Result<(), ConfigError> {
        let environment = self.scope.environment;
        // A server's id is `user-NAME`, or `project-INDEX-FOLDER-NAME`.
        let folder = self.scope.project.as_deref().and_then(Path::file_name);
        let folder = folder.map(|folder| format!("{}-", folder.to_string_lossy()));
        let name = |id: &String| match &folder {
            None => id.strip_prefix("user-").map(String::from),
            Some(folder) => {
                let (_index, rest) = id.strip_prefix("project-")?.split_once('-')?;
                rest.strip_prefix(folder).map(String::from)
            }
        };
        let user = environment.config_dir(std::env::consts::OS).map(|it| it.join("Cursor/User"));
        let (projects, _) = self.workspaces(user.as_deref())?;
        self.add_override_files(&projects, &[".cursor/mcp.json"])?;
        for database in self.databases(user.as_deref())? {
            for key in ["cursor/disabledMcpServers", "cursor/disabledGlobalMcpServers"] {
                let ids: Vec<String> = read_state(&database, key)?;
                self.block_names(UI_SWITCH, &database, ids.iter().filter_map(name).collect());
            }
        }

        // The rules of its command-line agent.
        let local = projects.iter().map(|it| it.join(".cursor/cli.json"));
        for file in read_present(local.chain(environment.at_home(".cursor/cli-config.json")))? {
            let parse = |rule: &str| cursor_pattern(rule.strip_prefix("Mcp(")?.strip_suffix(')')?);
            self.restrict_listed(Effect::Deny, (&file, &file.root), "permissions.deny", parse)?;
            let (key, template) = ("permissions.allow", Template::Wildcard("Mcp(trunkline:*)"));
            let rules = texts_at(&file, &file.root, key).unwrap_or_default();
            self.allow_each(&rules, key, &file.path, template, parse);
        }
        // The editor's own list only allows, so an error in it can be ignored.
        let editors = read_present(environment.at_home(".cursor/permissions.json"));
        for file in editors.unwrap_or_default() {
            let (key, template) = ("mcpAllowlist", Template::Wildcard("trunkline:*"));
            let rules = texts_at(&file, &file.root, key).unwrap_or_default();
            self.allow_each(&rules, key, &file.path, template, cursor_pattern);
        }
        Ok(())
    }
}

/// `SERVER:TOOL`, or `SERVER` alone.
fn cursor_pattern(rule: &str) -> Option<ToolPattern> {
    let (server, tool) = rule.split_once(':').unwrap_or((rule, "*"));
    Some(ToolPattern::own(server.trim(), tool))
}
