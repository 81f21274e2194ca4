//! Codex's other layers of `config.toml`, its approval modes, and an administrator's requirements.

use std::collections::HashMap;

use regex::bytes::Regex;
use serde_json::Value;

use super::claude_code::NAMING;
use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{
    Projects, RestrictionReader, ServerIdentity, read_present, texts_at, up_to_repository,
};
use crate::clients::paths::codex_home;
use crate::environment::same_file;
use crate::{ConfigError, Document, Node};

const SYSTEM: [&str; 3] = ["etc/codex", "etc/codex", "ProgramData/OpenAI/Codex"];

impl RestrictionReader<'_> {
    pub(super) fn codex(&mut self) -> Result<(), ConfigError> {
        let (document, environment) = (self.document, self.scope.environment);
        self.codex_layer(document, true)?;
        let home = codex_home(environment).unwrap_or_default();
        if !document.directory().ends_with(".codex") && !same_file(document.directory(), &home) {
            return Ok(());
        }

        let system = self.system_path(SYSTEM);
        let beneath = [system.join("config.toml"), home.join("config.toml")];
        let mut above = vec![system.join("managed_config.toml"), home.join("managed_config.toml")];
        let known = document.root.members_of("projects").unwrap_or_default();
        for project in self.projects(known.iter().map(|project| &*project.key)) {
            above.extend(up_to_repository(&project).map(|it| it.join(".codex/config.toml")));
        }
        above.retain(|path| !beneath.contains(path));
        for (paths, is_above) in [(beneath.into(), false), (above, true)] {
            let paths = Vec::into_iter(paths).filter(|path| !same_file(path, &document.path));
            for layer in read_present(paths)? {
                self.codex_layer(&layer, is_above)?;
            }
        }
        for file in read_present([home.join("hooks.json")])? {
            self.found.tools.extend(ToolRule::of_hooks(file.root.get("hooks"), NAMING, &file.path));
        }
        for file in read_present([system.join("requirements.toml")])? {
            self.codex_requirements(&file)?;
        }
        Ok(())
    }

    /// Codex merges its layers key by key. A lower layer applies only to keys that the file doesn't
    /// set.
    fn codex_layer(&mut self, layer: &Document, is_above: bool) -> Result<(), ConfigError> {
        let (document, path) = (self.document, &layer.path);
        let is_other = *path != document.path;
        self.found.tools.extend(ToolRule::of_hooks(layer.root.get("hooks"), NAMING, path));
        let entries = layer.root.members_of("mcp_servers").unwrap_or_default();
        self.add_overrides(path, entries.iter().filter(|_| is_above));
        for entry in entries {
            let name = entry.key.to_string();
            let own = document.root.get("mcp_servers").and_then(|servers| servers.get(&name));
            let counts = |key| is_above || own.and_then(|own| own.get(key)).is_none();
            let rule = |effect, tool: &str, key| {
                ToolRule::new(effect, ToolPattern::own(&name, tool), key, path)
            };
            let mut rules = Vec::new();

            let mode = |table: &Node, key| table.get(key).map(|mode| mode.to_json() == "prompt");
            let mut unprompted = Vec::new();
            for tool in entry.members_of("tools").unwrap_or_default() {
                match mode(tool, "approval_mode") {
                    Some(true) => rules.push(rule(Effect::Ask, &tool.key, "approval_mode")),
                    Some(false) => unprompted.push(ToolPattern::own(&name, &tool.key)),
                    None => {}
                }
            }
            let key = "default_tools_approval_mode";
            if counts(key) && mode(entry, key) == Some(true) {
                rules.push(rule(Effect::Ask, "*", key).except(unprompted));
            }

            if is_other && counts("disabled_tools") {
                let tools = texts_at(layer, entry, "disabled_tools")?;
                rules.extend(tools.iter().map(|it| rule(Effect::Deny, it, "disabled_tools")));
            }
            if is_other && counts("enabled_tools") && entry.get("enabled_tools").is_some() {
                let tools = texts_at(layer, entry, "enabled_tools")?;
                let tools = tools.iter().map(|tool| ToolPattern::own(&name, tool)).collect();
                rules.push(rule(Effect::Deny, "*", "enabled_tools").except(tools));
            }
            self.found.tools.extend(rules);
            if !is_other {
                continue;
            }
            let is_off = layer.locate(entry.read("enabled", Node::flag))? == Some(false);
            if is_off && counts("enabled") {
                self.block_names("`enabled = false`", path, vec![name]);
            } else if self.projects == Projects::All && own.is_some() && name != "trunkline" {
                // If the user's entry moved, Codex would refuse the incomplete part that is left.
                let reason = format!("a part of its entry is in {}", path.display());
                self.found.servers.push((Box::new(move |it| it.name == name), reason));
            }
        }
        Ok(())
    }

    /// If the requirements list servers, only those run whose name and identity match.
    fn codex_requirements(&mut self, file: &Document) -> Result<(), ConfigError> {
        let Some(servers) = file.locate(file.root.read("mcp_servers", Node::table))? else {
            return Ok(());
        };
        let identities: HashMap<_, _> = servers
            .iter()
            .map(|it| (it.key.to_string(), it.to_json()["identity"].clone()))
            .collect();
        self.block("its absence from `mcp_servers`", &file.path, move |server| {
            !identities.get(&server.name).is_some_and(|identity| is_identity(server, identity))
        });
        Ok(())
    }
}

fn is_identity(server: &ServerIdentity, identity: &Value) -> bool {
    let required = &identity["command"];
    match (server.command.split_first(), required["args"].as_array()) {
        (Some((program, args)), Some(matchers)) => {
            required["executable"] == *program
                && args.len() == matchers.len()
                && args.iter().zip(matchers).all(|(arg, matcher)| is_match(arg, matcher))
        }
        (Some((program, _)), None) => *required == *program,
        (None, _) => server.url.as_ref().is_some_and(|url| is_match(url, &identity["url"])),
    }
}

fn is_match(text: &str, matcher: &Value) -> bool {
    match matcher["match"].as_str() {
        None => *matcher == text,
        Some("exact") => matcher["value"] == text,
        Some("prefix") => matcher["value"].as_str().is_some_and(|start| text.starts_with(start)),
        Some(_) => (matcher["expression"].as_str())
            .and_then(|expression| Regex::new(&format!("(?-u)^(?:{expression})$")).ok())
            .is_some_and(|regex| regex.is_match(text.as_bytes())),
    }
}
