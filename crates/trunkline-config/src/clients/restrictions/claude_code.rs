//! Claude Code's lists of servers, permission rules and hooks, from every file that may hold them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::overrides::servers;
use super::server_list::ServerList;
use super::tool_rule::{Effect, Naming, ToolPattern, ToolRule};
use super::{Projects, RestrictionReader, Settings, Template, read_folder, read_present, texts_at};
use crate::clients::claude_code::{is_user_file, sections, user_file};
use crate::clients::normalize::MILLISECOND;
use crate::clients::paths::claude_code_home;
use crate::clients::plugin::Plugin;
use crate::environment::{repository, same_file};
use crate::{ConfigError, Document, Node};

pub(super) const NAMING: Naming = ("mcp__", "__");
pub(super) const TEMPLATE: Template = Template::Wildcard("mcp__trunkline__*");
const MANAGED: [&str; 3] =
    ["etc/claude-code", "Library/Application Support/ClaudeCode", "Program Files/ClaudeCode"];

impl RestrictionReader<'_> {
    pub(super) fn claude_code(&mut self) -> Result<(), ConfigError> {
        let (document, environment) = (self.document, self.scope.environment);
        let home = claude_code_home(environment);
        let startup = environment.var("MCP_TIMEOUT").and_then(|it| it.parse::<u32>().ok());
        self.found.startup_timeout = Duration::from_millis(startup.unwrap_or_default().into());
        let in_home = |name| home.as_ref().map(|home| home.join(name));
        let system = self.system_path(MANAGED);
        // The second is its copy of what an organisation sets through Anthropic.
        let paths = [Some(system.join("managed-settings.json")), in_home("remote-settings.json")];
        let mut managed = read_present(paths.into_iter().flatten())?;
        managed.extend(read_folder(&system.join("managed-settings.d"), "json")?);
        self.claude_code_exclusions(&system.join("managed-mcp.json"), &managed);

        let other_user_file = user_file(environment).filter(|_| !is_user_file(document));
        let user = read_present(other_user_file.into_iter().chain(in_home("settings.json")))?;
        let user: Vec<_> = [document].into_iter().chain(&user).collect();
        let user_file = user.iter().copied().find(|file| is_user_file(file));
        let managed: Vec<_> = managed.iter().map(|file| (file, &file.root)).collect();
        let user: Vec<_> = user.into_iter().map(|file| (file, &file.root)).collect();
        for settings in managed.iter().chain(&user) {
            self.claude_code_settings(*settings)?;
        }

        let known = user_file.and_then(|it| it.root.get("projects")).map_or(&[][..], Node::members);
        let mut with_agents = BTreeSet::from_iter(home.into_iter().chain([system.join(".claude")]));
        for (at, project) in self.projects(known.iter().map(|it| &*it.key)).into_iter().enumerate()
        {
            let folders = [&*project].into_iter().chain(repository(&project));
            let names = [".claude/settings.json", ".claude/settings.local.json"];
            let files = read_present(folders.flat_map(|it| names.map(|name| it.join(name))))?;
            let mut local: Vec<_> = files.iter().map(|file| (file, &file.root)).collect();
            if let Some(file) = user_file {
                // Only the current project may be keyed by another path, its repository's.
                let own = match at.checked_sub(1) {
                    None => sections(file, &project)?.0,
                    Some(at) => known.get(at).into_iter().collect(),
                };
                local.extend(own.into_iter().map(|section| (file, section)));
            }
            for settings in &local {
                self.claude_code_settings(*settings)?;
            }
            let others = [&*user, &local].concat();
            self.claude_code_lists(&managed, &others)?;
            if self.projects == Projects::All {
                let folders = self.claude_code_folders(&project);
                with_agents.extend(folders.iter().map(|it| it.join(".claude")));
                let folders = folders.into_iter().chain(project.ancestors().map(PathBuf::from));
                self.claude_code_overrides(folders.collect(), &others)?;
            }
            if let Some(plugin) = Plugin::of(document) {
                self.claude_code_plugin(&plugin, &[&*others, &managed].concat())?;
            } else if document.is_named(".mcp.json") {
                self.claude_code_approvals(&[&*managed, &others].concat())?;
            }
        }
        match self.projects {
            Projects::All => self.claude_code_agents(with_agents),
            Projects::Current => Ok(()),
        }
    }

    /// The servers in the `.mcp.json` of a project's `folders`, but for those that the user rejected.
    fn claude_code_overrides(
        &mut self,
        folders: BTreeSet<PathBuf>,
        settings: &[Settings<'_>],
    ) -> Result<(), ConfigError> {
        for shared in read_present(folders.iter().map(|it| it.join(".mcp.json")))? {
            let mut rejected = Vec::new();
            for (file, table) in settings {
                rejected.extend(texts_at(file, table, "disabledMcpjsonServers")?);
            }
            let is_in_use = |entry: &&Node| rejected.iter().all(|it| **it != *entry.key);
            self.add_overrides(&shared.path, servers(&shared).iter().filter(is_in_use));
        }
        Ok(())
    }

    /// Reads the managed settings that forbid all of the user's own servers.
    fn claude_code_exclusions(&mut self, managed_servers: &Path, managed: &[Document]) {
        if same_file(managed_servers, &self.document.path) {
            return;
        }
        if managed_servers.exists() {
            self.block("the administrator's own list of servers", managed_servers, |_| true);
        }
        for file in managed {
            let locked = file.root.get("strictPluginOnlyCustomization").map(Node::to_json);
            let locked = locked.unwrap_or_default();
            if locked == true || locked.as_array().is_some_and(|it| it.contains(&"mcp".into())) {
                self.block("`strictPluginOnlyCustomization`", &file.path, |_| true);
            }
        }
    }

    fn claude_code_settings(&mut self, (file, table): Settings<'_>) -> Result<(), ConfigError> {
        self.claude_code_names(file, table, self.document.is_named(".mcp.json"))?;
        self.restrict_listed(Effect::Deny, (file, table), "permissions.deny", tool_pattern)?;
        self.restrict_listed(Effect::Ask, (file, table), "permissions.ask", tool_pattern)?;
        // Older versions kept a project's approvals in `allowedTools`.
        for key in ["permissions.allow", "allowedTools"] {
            let rules = texts_at(file, table, key).unwrap_or_default();
            self.allow_each(&rules, key, &file.path, TEMPLATE, tool_pattern);
        }
        let startup = table.get_nested("env.MCP_TIMEOUT");
        let startup = startup.and_then(|it| it.duration_in(MILLISECOND).ok()).unwrap_or_default();
        self.found.startup_timeout = self.found.startup_timeout.max(startup);
        self.found.tools.extend(ToolRule::of_hooks(table.get("hooks"), NAMING, &file.path));
        Ok(())
    }

    /// Reads whether a plugin is enabled, and the rules on its servers under their qualified names.
    /// The last of `settings` wins.
    fn claude_code_plugin(
        &mut self,
        plugin: &Plugin<'_>,
        settings: &[Settings<'_>],
    ) -> Result<(), ConfigError> {
        let mut off_in = None;
        for (file, table) in settings {
            let switches = file.locate(table.members_of("enabledPlugins"))?;
            if let Some(switch) = switches.iter().rfind(|it| plugin.has_id(&it.key)) {
                off_in = (switch.to_json() == false).then_some(&file.path);
            }
            let off = texts_at(file, table, "disabledMcpServers")?;
            let start = format!("plugin:{}:", plugin.name);
            self.block("`disabledMcpServers`", &file.path, move |it| {
                off.contains(&format!("{start}{}", it.name))
            });
        }
        if let Some(file) = off_in {
            self.block("`enabledPlugins`", file, |_| true);
        }
        let start = format!("plugin_{}_", plugin.name);
        self.found.tools.iter_mut().for_each(|rule| rule.server_prefix.clone_from(&start));
        Ok(())
    }

    /// Once the user has approved some servers of a project's shared file, any other is still off.
    fn claude_code_approvals(&mut self, settings: &[Settings<'_>]) -> Result<(), ConfigError> {
        let (mut approved, mut approved_in) = (Vec::new(), None);
        for (file, table) in settings {
            if table.has_flag("enableAllProjectMcpServers", true) {
                return Ok(());
            }
            let names = texts_at(file, table, "enabledMcpjsonServers")?;
            approved_in = approved_in.or((!names.is_empty()).then_some(&file.path));
            approved.extend(names);
        }
        if let Some(file) = approved_in {
            let by = "its absence from `enabledMcpjsonServers`";
            self.block(by, file, move |it| !approved.contains(&it.name));
        }
        Ok(())
    }

    /// Reads the lists of disabled names. `disabledMcpjsonServers` applies only to a shared
    /// `.mcp.json`.
    pub(super) fn claude_code_names(
        &mut self,
        file: &Document,
        table: &Node,
        is_shared: bool,
    ) -> Result<(), ConfigError> {
        let keys = ["disabledMcpServers"].into_iter();
        for key in keys.chain(is_shared.then_some("disabledMcpjsonServers")) {
            let names = texts_at(file, table, key)?;
            let project = match &*table.key {
                "" => String::new(),
                project => format!(" in the project {project},"),
            };
            let reason = format!("disabled{project} by `{key}` in {}", file.path.display());
            self.found.servers.push((Box::new(move |it| names.contains(&it.name)), reason));
        }
        Ok(())
    }

    /// Reads the allow and deny lists for one project. Those of all its settings are combined.
    pub(super) fn claude_code_lists(
        &mut self,
        managed: &[Settings<'_>],
        others: &[Settings<'_>],
    ) -> Result<(), ConfigError> {
        let is_managed_only =
            managed.iter().any(|it| it.1.has_flag("allowManagedMcpServersOnly", true));
        let allowing = if is_managed_only { managed.len() } else { usize::MAX };
        let (mut allowed, mut allowed_in) = (ServerList::default(), None);
        for (at, (file, table)) in managed.iter().chain(others).enumerate() {
            if let Some(list) = table.get("deniedMcpServers") {
                let denied = file.locate(ServerList::default().with(self.scope, list))?;
                self.block("`deniedMcpServers`", &file.path, move |it| denied.denies(it));
            }
            if let Some(list) = table.get("allowedMcpServers").filter(|_| at < allowing) {
                allowed = file.locate(allowed.with(self.scope, list))?;
                allowed_in.get_or_insert(&file.path);
            }
        }
        if let Some(file) = allowed_in {
            self.block("its absence from `allowedMcpServers`", file, move |it| !allowed.allows(it));
        }
        Ok(())
    }
}

/// `mcp__SERVER`, or a pattern of `mcp__SERVER__TOOL`. Any other rule is about Claude Code's own tools.
pub(super) fn tool_pattern(rule: &str) -> Option<ToolPattern> {
    let name = rule.split('(').next().unwrap_or(rule).trim();
    match name.strip_prefix(NAMING.0) {
        Some(server) if !server.contains(NAMING.1) && !server.contains('*') => {
            Some(ToolPattern::own(server, "*"))
        }
        None if !name.starts_with('*') && !name.starts_with("mcp") => None,
        _ => Some(ToolPattern::Qualified(NAMING, name.into())),
    }
}
