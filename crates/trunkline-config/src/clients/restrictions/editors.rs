//! VS Code and Cursor: their settings, and the switches of their interface, which are in a SQLite
//! database for the user and in one for each workspace.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::de::DeserializeOwned;

use super::replacements::servers;
use super::server_list::ServerList;
use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::workspaces::workspace;
use super::{
    AllowRule, Projects, Reader, children, read_present, setting, texts_at, unreadable, within,
};
use crate::clients::detect::is_editor_profile;
use crate::clients::places::vs_code_data;
use crate::document::Document;
use crate::environment::same_file;
use crate::error::ConfigError;
use crate::node::Node;

const INTERFACE: &str = "the editor's switch, kept";

impl Reader<'_> {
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
        let names = [".vscode/mcp.json", ".mcp.json"];
        self.replace_from(projects.iter().flat_map(|it| names.map(|name| it.join(name))))?;
        workspaces.iter().for_each(|file| self.replace_entries(&file.path, servers(file)));

        let origin = if is_users { "usrlocal" } else { "ws" };
        for database in profile.map(|it| self.databases(&it)).transpose()?.unwrap_or_default() {
            // Each is `[mcp.config.ORIGIN.NAME, IS_ON]`.
            let switches: Vec<(String, bool)> = stored(&database, "mcp.enablement")?;
            let name = |(id, is_on): &(String, bool)| {
                let (from, name) = id.strip_prefix("mcp.config.")?.split_once('.')?;
                (!is_on && from.starts_with(origin)).then(|| name.to_owned())
            };
            let off: Vec<_> = switches.iter().filter_map(name).collect();
            self.block(INTERFACE, &database, move |it| off.contains(&it.name));
        }
        Ok(())
    }

    fn vs_code_settings(&mut self, file: &Document) -> Result<(), ConfigError> {
        let value = |key| setting(&file.root, key).map(Node::plain);
        if value("chat.mcp.access").is_some_and(|access| access != "all") {
            self.block("`chat.mcp.access`", &file.path, |_| true);
        } else if value("chat.mcp.enabled").is_some_and(|is_on| is_on == false) {
            self.block("`chat.mcp.enabled`", &file.path, |_| true);
        }
        let scope = self.scope;
        let list = |key| {
            let read = |node| {
                let mut list = ServerList::default();
                within(file, || list.add(scope, node)).map(|()| list)
            };
            setting(&file.root, key).filter(|node| !node.is_null()).map(read).transpose()
        };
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
        self.replace_from(projects.iter().map(|it| it.join(".cursor/mcp.json")))?;
        for database in user.map(|it| self.databases(&it)).transpose()?.unwrap_or_default() {
            for key in ["cursor/disabledMcpServers", "cursor/disabledGlobalMcpServers"] {
                let ids: Vec<String> = stored(&database, key)?;
                let off: Vec<_> = ids.iter().filter_map(name).collect();
                self.block(INTERFACE, &database, move |it| off.contains(&it.name));
            }
        }

        // The rules of its command-line agent.
        let local = projects.iter().map(|it| it.join(".cursor/cli.json"));
        for file in read_present(local.chain(environment.at_home(".cursor/cli-config.json")))? {
            let pattern =
                |rule: &str| Some(cursor_pattern(rule.strip_prefix("Mcp(")?.strip_suffix(')')?));
            for pattern in
                texts_at(&file, &file.root, "permissions.deny")?.iter().filter_map(|it| pattern(it))
            {
                let rule = ToolRule::new(Effect::Deny, pattern, "`permissions.deny`", &file.path);
                self.found.tools.push(rule);
            }
            let key = "permissions.allow";
            for rule in texts_at(&file, &file.root, key).unwrap_or_default() {
                let allowed = |it| AllowRule::new(it, &rule, key, &file.path, "Mcp(trunkline:*)");
                self.found
                    .allowed_tools
                    .extend(pattern(&rule).map(allowed).map(AllowRule::with_wildcards));
            }
        }
        // The editor's own list only allows, so a fault in it switches nothing off.
        let editors = read_present(environment.at_home(".cursor/permissions.json"));
        for file in editors.unwrap_or_default() {
            for rule in texts_at(&file, &file.root, "mcpAllowlist").unwrap_or_default() {
                let pattern = cursor_pattern(&rule);
                let rule =
                    AllowRule::new(pattern, &rule, "mcpAllowlist", &file.path, "trunkline:*");
                self.found.allowed_tools.push(rule.with_wildcards());
            }
        }
        Ok(())
    }

    /// The databases in an editor's `User` folder, or in a profile's there, that count.
    fn databases(&self, profile: &Path) -> Result<Vec<PathBuf>, ConfigError> {
        let user = profile.ancestors().find(|it| it.ends_with("User")).unwrap_or(profile);
        let current = self.projects([]);
        let counts = |storage: &PathBuf| {
            self.projects == Projects::All
                || workspace(storage)
                    .is_some_and(|it| current.iter().any(|own| same_file(&it, own)))
        };
        let workspaces = children(&user.join("workspaceStorage"))?.into_iter().filter(counts);
        let folders = [profile.join("globalStorage")].into_iter().chain(workspaces);
        Ok(folders.map(|folder| folder.join("state.vscdb")).filter(|it| it.is_file()).collect())
    }
}

/// `SERVER:TOOL`, or `SERVER` alone.
fn cursor_pattern(rule: &str) -> ToolPattern {
    let (server, tool) = rule.split_once(':').unwrap_or((rule, "*"));
    ToolPattern::own(server.trim(), tool)
}

pub(super) fn stored<T: DeserializeOwned + Default>(
    database: &Path,
    key: &str,
) -> Result<T, ConfigError> {
    let read = || -> rusqlite::Result<Option<String>> {
        let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if !connection.table_exists(None, "ItemTable")? {
            return Ok(None);
        }
        let query = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";
        connection.query_row(query, [key], |row| row.get(0)).optional()
    };
    match read().map_err(|error| unreadable(database, &error))? {
        Some(text) => serde_json::from_str(&text).map_err(|error| unreadable(database, &error)),
        None => Ok(T::default()),
    }
}
