//! Gemini CLI's lists of servers and of tools, its policies, and what `gemini mcp disable` recorded.

use std::path::{Path, PathBuf};

use super::tool_rule::{Effect, Naming, ToolPattern, ToolRule};
use super::{RestrictionReader, Template, read_folder, read_present, setting, texts_at};
use crate::clients::paths::gemini_home;
use crate::{ConfigError, Document, Fault, Node};

const NAMING: Naming = ("mcp_", "_");
/// How older versions named a tool.
const OLD_NAMING: Naming = ("", "__");
const SYSTEM: [&str; 3] =
    ["etc/gemini-cli", "Library/Application Support/GeminiCli", "ProgramData/gemini-cli"];

impl RestrictionReader<'_> {
    /// Reads Gemini CLI's other settings files and its policies.
    pub(super) fn gemini(&mut self) -> Result<(), ConfigError> {
        if !self.document.directory().ends_with(".gemini") {
            return Ok(());
        }
        let (environment, system) = (self.scope.environment, self.system_path(SYSTEM));
        let home = gemini_home(environment).unwrap_or_else(|| ".gemini".into());
        let overrides = environment.directory("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
        let overrides = overrides.unwrap_or_else(|| system.join("settings.json"));
        let defaults = environment.directory("GEMINI_CLI_SYSTEM_DEFAULTS_PATH");
        let defaults = defaults.unwrap_or_else(|| overrides.with_file_name("system-defaults.json"));

        let records =
            read_present(["projects.json", "trustedFolders.json"].map(|it| home.join(it)))?;
        let tables = records.iter().map(|it| it.root.get("projects").unwrap_or(&it.root));
        let known = tables.flat_map(|table| table.members());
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
                let entries = file.locate(file.root.members_of("mcpServers"))?;
                self.add_overrides(&file.path, entries);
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
            has_name(&excluded, &it.name) || has_name(&excluded, "*")
        });
        let allowed = list(&["mcp.allowed", "allowMCPServers"])?;
        self.block("its absence from `mcp.allowed`", &file.path, move |it| {
            !allowed.is_empty() && !has_name(&allowed, &it.name)
        });
        let variables = |kind| list(&[&format!("security.environmentVariableRedaction.{kind}")]);
        self.found.blocked_variables.extend(variables("blocked")?);
        self.found.allowed_variables.extend(variables("allowed")?);

        let patterns = |keys: &[&str]| -> Result<Vec<_>, ConfigError> {
            Ok(list(keys)?.iter().filter_map(|name| tool_pattern(name)).collect())
        };
        let rule = |effect, pattern, key| ToolRule::new(effect, pattern, key, &file.path);
        let denied = patterns(&["tools.exclude", "excludeTools"])?.into_iter();
        self.found.tools.extend(denied.map(|it| rule(Effect::Deny, it, "tools.exclude")));
        let key = "tools.confirmationRequired";
        self.restrict_listed(Effect::Ask, (file, &file.root), key, tool_pattern)?;
        let (key, template) = ("tools.allowed", Template::Exact("mcp_trunkline_*"));
        self.allow_each(&list(&[key, "allowedTools"])?, key, &file.path, template, tool_pattern);
        // `tools.core` denies every tool that neither it nor `tools.allowed` names.
        if setting(&file.root, "tools.core").is_some() {
            let all = rule(Effect::Deny, ToolPattern::own("*", "*"), "tools.core");
            self.found.tools.push(all.except(patterns(&["tools.core", "tools.allowed"])?));
        }
        self.found.tools.extend(ToolRule::of_hooks(file.root.get("hooks"), NAMING, &file.path));
        Ok(())
    }

    /// A file of policies, or a folder of them.
    fn gemini_policies(&mut self, path: &Path) -> Result<(), ConfigError> {
        let files =
            if path.is_file() { vec![Document::read(path)?] } else { read_folder(path, "toml")? };
        let mut policies = Vec::new();
        for file in &files {
            for table in file.locate(file.root.items_of("rule"))? {
                policies.extend(file.locate(Policy::read(table))?.map(|it| (file, it)));
            }
        }
        for (file, policy) in &policies {
            let Some(effect) = policy.effect else {
                let template = Template::Exact(r#"mcpName = "trunkline" with toolName = "*""#);
                for it in &policy.patterns {
                    self.allow(it.clone(), &it.to_string(), "[[rule]]", &file.path, template);
                }
                continue;
            };
            let overrides = |other: &&Policy| {
                other.effect.is_none() && !other.is_conditional && other.priority > policy.priority
            };
            let allowing = policies.iter().map(|(_, other)| other).filter(overrides);
            let allowed: Vec<_> = allowing.flat_map(|other| other.patterns.clone()).collect();
            let source = format!("a policy in {}", file.path.display());
            let rule = |it: &ToolPattern| ToolRule::with_source(effect, it.clone(), source.clone());
            self.found
                .tools
                .extend(policy.patterns.iter().map(|it| rule(it).except(allowed.clone())));
        }
        Ok(())
    }

    fn gemini_enablement(&mut self, path: &Path) -> Result<(), ConfigError> {
        let Some(record) = read_present([path.into()])?.pop() else { return Ok(()) };
        let mut off = Vec::new();
        for server in record.locate(record.root.table())? {
            if record.locate(server.read("enabled", Node::flag))? == Some(false) {
                off.push(server.key.to_string());
            }
        }
        self.block("`gemini mcp disable`", path, move |it| has_name(&off, &it.name));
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
            || (!modes.is_empty() && !has_name(&modes, "default"))
        {
            return Ok(None);
        }
        let names =
            table.read("toolName", |it| it.texts().or_else(|_| Ok(vec![it.text()?.into()])))?;
        let server = table.read("mcpName", Node::text)?;
        let pattern = |name: &String| match server {
            Some(server) => Some(ToolPattern::own(server, name)),
            // Without `mcpName`, any other name is one of Gemini CLI's own tools.
            None if name == "*" || name.starts_with(NAMING.0) || name.contains(OLD_NAMING.1) => {
                tool_pattern(name)
            }
            None => None,
        };
        let decisions =
            [("allow", None), ("deny", Some(Effect::Deny)), ("ask_user", Some(Effect::Ask))];
        let effect = table.read("decision", |it| it.one_of(&decisions))?.flatten();
        let patterns =
            names.unwrap_or_else(|| vec!["*".into()]).iter().filter_map(pattern).collect();
        let priority = table.read("priority", Node::scalar)?.and_then(|it| it.parse().ok());
        let condition = table.first_of(&["argsPattern", "toolAnnotations", "interactive"]);
        let (priority, is_conditional) = (priority.unwrap_or(0), condition.is_some());
        Ok(Some(Self { effect, patterns, priority, is_conditional }))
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
        // Gemini CLI shortens a long name with `...` in the middle.
        Some(None) => ToolPattern::Qualified(NAMING, name.replace("...", "*")),
        None if name.contains(OLD_NAMING.1) => ToolPattern::Qualified(OLD_NAMING, name.into()),
        None => ToolPattern::own("*", name),
    })
}

fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed.trim().to_lowercase() == name.trim().to_lowercase())
}
