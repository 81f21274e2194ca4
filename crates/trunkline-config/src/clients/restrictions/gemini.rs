//! Gemini CLI's lists of servers and of tools, its policies, and what `gemini mcp disable` recorded.

use std::path::{Path, PathBuf};

use super::tool_rule::{Effect, Naming, ToolPattern, ToolRule};
use super::{AllowRule, Reader, read_folder, read_present, setting, texts_at, within};
use crate::document::Document;
use crate::error::{ConfigError, Fault};
use crate::node::Node;

const NAMING: Naming = ("mcp_", "_");
/// As older versions named a tool.
const OLD_NAMING: Naming = ("", "__");
const SYSTEM: [&str; 3] =
    ["etc/gemini-cli", "Library/Application Support/GeminiCli", "ProgramData/gemini-cli"];

impl Reader<'_> {
    /// The files besides the one that is being read.
    pub(super) fn gemini(&mut self) -> Result<(), ConfigError> {
        if !self.document.directory().ends_with(".gemini") {
            return Ok(());
        }
        let (environment, system) = (self.scope.environment, self.system_path(SYSTEM));
        let home = environment.directory("GEMINI_CLI_HOME").or_else(|| environment.home.clone());
        let home = home.unwrap_or_default().join(".gemini");
        let overrides = environment.directory("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
        let overrides = overrides.unwrap_or_else(|| system.join("settings.json"));
        let defaults = environment.directory("GEMINI_CLI_SYSTEM_DEFAULTS_PATH");
        let defaults = defaults.unwrap_or_else(|| overrides.with_file_name("system-defaults.json"));

        let records =
            read_present(["projects.json", "trustedFolders.json"].map(|it| home.join(it)))?;
        let tables = records.iter().map(|it| it.root.get("projects").unwrap_or(&it.root));
        let known = tables.flat_map(|table| table.table().unwrap_or_default());
        let projects = self.projects(known.map(|project| &*project.key));
        let folders: Vec<_> =
            projects.iter().map(|it| it.join(".gemini")).chain([home.clone()]).collect();

        let paths =
            folders.iter().map(|it| it.join("settings.json")).chain([overrides, defaults.clone()]);
        let others = read_present(paths.filter(|path| *path != self.document.path))?;
        let mut policies: Vec<PathBuf> =
            folders.iter().chain([&system]).map(|folder| folder.join("policies")).collect();
        for file in &others {
            self.gemini_settings(file)?;
            if file.path != defaults {
                self.replace_entries(
                    &file.path,
                    within(file, || file.root.members_of("mcpServers"))?,
                );
            }
        }
        for file in others.iter().chain([self.document]) {
            for key in ["policyPaths", "adminPolicyPaths"] {
                let named = texts_at(file, &file.root, key)?;
                let resolve =
                    |it: &String| environment.resolve(&environment.current_dir, it.as_ref());
                policies.extend(named.iter().filter_map(resolve));
            }
        }
        for path in policies {
            self.gemini_policies(&path)?;
        }
        self.gemini_enablement(&home.join("mcp-server-enablement.json"))
    }

    pub(super) fn gemini_settings(&mut self, file: &Document) -> Result<(), ConfigError> {
        // A setting also has the name that older versions gave it.
        let list = |keys: &[&str]| -> Result<Vec<String>, ConfigError> {
            let lists = keys.iter().map(|key| texts_at(file, &file.root, key));
            Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let excluded = list(&["mcp.excluded", "excludeMCPServers"])?;
        self.block("`mcp.excluded`", &file.path, move |it| {
            has(&excluded, &it.name) || has(&excluded, "*")
        });
        let allowed = list(&["mcp.allowed", "allowMCPServers"])?;
        self.block("its absence from `mcp.allowed`", &file.path, move |it| {
            !allowed.is_empty() && !has(&allowed, &it.name)
        });
        let variables = |kind| list(&[&format!("security.environmentVariableRedaction.{kind}")]);
        self.found.blocked_variables.extend(variables("blocked")?);
        self.found.allowed_variables.extend(variables("allowed")?);

        let patterns = |keys: &[&str]| -> Result<Vec<_>, ConfigError> {
            Ok(list(keys)?.iter().filter_map(|name| tool_pattern(name)).collect())
        };
        let rule =
            |effect, pattern, key| ToolRule::new(effect, pattern, &format!("`{key}`"), &file.path);
        for (keys, effect) in [
            (&["tools.exclude", "excludeTools"][..], Effect::Deny),
            (&["tools.confirmationRequired"], Effect::Ask),
        ] {
            let rules = patterns(keys)?.into_iter().map(|it| rule(effect, it, keys[0]));
            self.found.tools.extend(rules);
        }
        for name in list(&["tools.allowed", "allowedTools"])? {
            let rule =
                |it| AllowRule::new(it, &name, "tools.allowed", &file.path, "mcp_trunkline_*");
            self.found.allowed_tools.extend(tool_pattern(&name).map(rule));
        }
        // With it, every tool is denied that it or `tools.allowed` doesn't name.
        if setting(&file.root, "tools.core").is_some() {
            let all = rule(Effect::Deny, ToolPattern::own("*", "*"), "tools.core");
            self.found.tools.push(all.except(patterns(&["tools.core", "tools.allowed"])?));
        }
        self.found.tools.extend(ToolRule::of_hooks(file.root.get("hooks"), NAMING, &file.path));
        Ok(())
    }

    /// A file of policies, or a folder of them.
    fn gemini_policies(&mut self, path: &Path) -> Result<(), ConfigError> {
        let files = match path.is_file() {
            true => vec![Document::read(path)?],
            false => read_folder(path, "toml")?,
        };
        let mut policies = Vec::new();
        for file in &files {
            for table in within(file, || file.root.items_of("rule"))? {
                policies.extend(within(file, || Policy::read(table))?.map(|it| (file, it)));
            }
        }
        for (file, policy) in &policies {
            let Some(effect) = policy.effect else {
                let instead = r#"mcpName = "trunkline" with toolName = "*""#;
                let rule = |it: &ToolPattern| {
                    AllowRule::new(it.clone(), &it.to_string(), "[[rule]]", &file.path, instead)
                };
                self.found.allowed_tools.extend(policy.patterns.iter().map(rule));
                continue;
            };
            let overrides = |other: &&Policy| {
                other.effect.is_none() && !other.is_conditional && other.priority > policy.priority
            };
            let allowing = policies.iter().map(|(_, other)| other).filter(overrides);
            let allowed: Vec<_> = allowing.flat_map(|other| other.patterns.clone()).collect();
            self.found.tools.extend(policy.patterns.iter().map(|pattern| {
                ToolRule::new(effect, pattern.clone(), "a policy", &file.path)
                    .except(allowed.clone())
            }));
        }
        Ok(())
    }

    fn gemini_enablement(&mut self, path: &Path) -> Result<(), ConfigError> {
        let Some(record) = Document::read_if_present(path)? else { return Ok(()) };
        let mut off = Vec::new();
        for server in within(&record, || record.root.table())? {
            if within(&record, || server.read("enabled", Node::flag))? == Some(false) {
                off.push(server.key.to_string());
            }
        }
        self.block("`gemini mcp disable`", path, move |it| has(&off, &it.name));
        Ok(())
    }
}

/// One `[[rule]]`.
struct Policy {
    /// `None` if it allows.
    effect: Option<Effect>,
    patterns: Vec<ToolPattern>,
    priority: u32,
    is_conditional: bool,
}

impl Policy {
    /// `None` for one that is only about the shell, a subagent or an unusual mode.
    fn read(table: &Node) -> Result<Option<Self>, Fault> {
        let modes = table.read("modes", Node::texts)?.unwrap_or_default();
        if table.first_of(&["commandPrefix", "commandRegex", "subagent"]).is_some()
            || (!modes.is_empty() && !has(&modes, "default"))
        {
            return Ok(None);
        }
        let names =
            table.read("toolName", |it| it.texts().or_else(|_| Ok(vec![it.text()?.into()])))?;
        let server = table.read("mcpName", Node::text)?;
        let pattern = |name: &String| match server {
            Some(server) => Some(ToolPattern::own(server, name)),
            // Alone, any other name is of Gemini CLI's own tools.
            None if name == "*" || name.starts_with(NAMING.0) || name.contains(OLD_NAMING.1) => {
                tool_pattern(name)
            }
            None => None,
        };
        let decisions =
            [("allow", None), ("deny", Some(Effect::Deny)), ("ask_user", Some(Effect::Ask))];
        Ok(Some(Self {
            effect: table.read("decision", |it| it.one_of(&decisions))?.flatten(),
            patterns: names
                .unwrap_or_else(|| vec!["*".into()])
                .iter()
                .filter_map(pattern)
                .collect(),
            priority: table
                .read("priority", Node::scalar)?
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            is_conditional: table
                .first_of(&["argsPattern", "toolAnnotations", "interactive"])
                .is_some(),
        }))
    }
}

/// `mcp_SERVER_TOOL` with a `*` for either, `SERVER__TOOL`, or a tool's own name at any server.
fn tool_pattern(name: &str) -> Option<ToolPattern> {
    let name = name.split('(').next().unwrap_or(name).trim();
    if matches!(name, "run_shell_command" | "ShellTool") {
        return None;
    }
    Some(match name.strip_prefix(NAMING.0).map(|rest| rest.strip_suffix("_*")) {
        Some(Some(server)) => ToolPattern::own(server, "*"),
        // A long name loses its middle.
        Some(None) => ToolPattern::Qualified(NAMING, name.replace("...", "*")),
        None if name.contains(OLD_NAMING.1) => ToolPattern::Qualified(OLD_NAMING, name.into()),
        None => ToolPattern::own("*", name),
    })
}

fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed.trim().to_lowercase() == name.trim().to_lowercase())
}
