//! Zed's other settings file, its permissions on tools, and the tools of its agent's profiles.

use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{Projects, RestrictionReader, Template, read_present, setting};
use crate::clients::paths::zed_settings;
use crate::{ConfigError, Document, Fault, Node};

/// The default profile, and the only one that has every server's tools unless it says otherwise.
const WRITE: &str = "write";

impl RestrictionReader<'_> {
    pub(super) fn zed(&mut self) -> Result<(), ConfigError> {
        let document = self.document;
        let user = zed_settings(self.scope.environment, std::env::consts::OS);
        let projects = self.projects([]).into_iter().map(|it| it.join(".zed/settings.json"));
        let others =
            read_present(user.into_iter().chain(projects).filter(|it| *it != document.path))?;
        for file in others.iter().chain([document]) {
            if file.root.has_flag("disable_ai", true) {
                self.block("`disable_ai`", &file.path, |_| true);
            }
            // A project's entry replaces the user's.
            if self.scope.project.is_none() {
                let entries = file.locate(file.root.members_of("context_servers"))?;
                self.block_entries(file, entries)?;
                self.add_overrides(&file.path, entries);
            }
            if let Some(agent) = file.root.get("agent") {
                file.locate(self.zed_permissions(file, agent))?;
                file.locate(self.zed_profiles(file, agent))?;
            }
        }
        Ok(())
    }

    fn zed_permissions(&mut self, file: &Document, agent: &Node) -> Result<(), Fault> {
        const KEY: &str = "agent.tool_permissions";
        let rule = |effect, pattern| ToolRule::new(effect, pattern, KEY, &file.path);
        let usual = setting(agent, "tool_permissions.default").map(Node::text).transpose()?;
        let tools = setting(agent, "tool_permissions.tools").map(Node::table).transpose()?;
        let mut exceptions = Vec::new();
        for tool in tools.unwrap_or_default() {
            let named = tool.key.strip_prefix("mcp:").and_then(|it| it.split_once(':'));
            let Some(pattern) = named.map(|(server, tool)| ToolPattern::own(server, tool)) else {
                continue;
            };
            match tool.read("default", Node::text)? {
                None => continue,
                Some("allow") => {
                    let template = Template::Exact("mcp:trunkline:*");
                    self.allow(pattern.clone(), &tool.key, KEY, &file.path, template);
                }
                // Zed confirms by default, whatever the tool is called.
                Some("confirm") if matches!(usual, None | Some("confirm")) => {}
                Some("confirm") => self.found.tools.push(rule(Effect::Ask, pattern.clone())),
                Some(_) => self.found.tools.push(rule(Effect::Deny, pattern.clone())),
            }
            exceptions.push(pattern);
        }
        if usual == Some("deny") {
            let all = rule(Effect::Deny, ToolPattern::own("*", "*"));
            self.found.tools.push(all.except(exceptions));
        }
        Ok(())
    }

    fn zed_profiles(&mut self, file: &Document, agent: &Node) -> Result<(), Fault> {
        let usual = agent.read("default_profile", Node::text)?.unwrap_or(WRITE);
        for profile in agent.members_of("profiles")? {
            let is_usual = *profile.key == *usual;
            if !is_usual && self.projects == Projects::Current {
                continue;
            }
            let key = format!("agent.profiles.{}", profile.key);
            let deny = |pattern| ToolRule::new(Effect::Deny, pattern, &key, &file.path);
            let has_all = profile.read("enable_all_context_servers", Node::flag)?;
            let has_all = has_all.unwrap_or(&*profile.key == WRITE);
            let mut on = Vec::new();
            for server in profile.members_of("context_servers")? {
                for tool in server.members_of("tools")? {
                    let pattern = ToolPattern::own(&server.key, &tool.key);
                    match (tool.flag()?, has_all) {
                        (false, true) => self.found.tools.push(deny(pattern)),
                        (true, false) => on.push(pattern),
                        _ => {}
                    }
                }
            }
            let template = Template::Exact("* of trunkline");
            on.iter()
                .for_each(|it| self.allow(it.clone(), &it.to_string(), &key, &file.path, template));
            if is_usual && !has_all {
                self.found.tools.push(deny(ToolPattern::own("*", "*")).except(on));
            }
        }
        Ok(())
    }
}
