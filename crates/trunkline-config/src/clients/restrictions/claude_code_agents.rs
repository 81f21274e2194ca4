//! Claude Code's subagents, commands and skills, whose front matter has rules on tools, and the
//! folders of a project that may hold them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::claude_code::{NAMING, TEMPLATE, tool_pattern};
use super::front_matter::FrontMatter;
use super::tool_rule::{Effect, ToolPattern, ToolRule};
use super::{RestrictionReader, Template, children, up_to_repository};
use crate::environment::repository;
use crate::{ConfigError, Node};

/// How far down a repository its packages are looked for, as in `apps/shop/web`.
const PACKAGE_DEPTH: usize = 3;

impl RestrictionReader<'_> {
    /// The folders whose `.claude` applies in `project`. Claude Code treats a whole repository as
    /// one project, and also reads the folder that it starts in or works in.
    pub(super) fn claude_code_folders(&self, project: &Path) -> Vec<PathBuf> {
        let mut folders: Vec<_> = up_to_repository(project).map(PathBuf::from).collect();
        let root = repository(project).filter(|it| !self.scope.environment.is_home(it));
        let mut level = Vec::from_iter(root.map(PathBuf::from));
        for _ in 0..PACKAGE_DEPTH {
            level = level.iter().flat_map(|it| children(it).unwrap_or_default()).collect();
            level.retain(|it| may_be_package(it));
            folders.extend(level.iter().cloned());
        }
        folders
    }

    /// Reads the subagents, commands and skills in each of `folders`, such as `~/.claude`.
    pub(super) fn claude_code_agents(
        &mut self,
        folders: BTreeSet<PathBuf>,
    ) -> Result<(), ConfigError> {
        let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
        for folder in folders {
            for kind in ["agents", "commands", "skills"] {
                find_definitions(&folder.join(kind), kind == "skills", &mut seen, &mut files)?;
            }
        }
        for path in &files {
            if let Some(front) = FrontMatter::read(path)? {
                self.claude_code_agent(&front, path);
            }
        }
        Ok(())
    }

    fn claude_code_agent(&mut self, front: &FrontMatter<'_>, path: &Path) {
        for key in ["disallowedTools", "disallowed-tools"] {
            let rule = |it| ToolRule::new(Effect::Deny, it, key, path);
            let names = tool_names(front.lenient(key));
            let rules = names.iter().filter_map(|it| tool_pattern(it)).map(rule);
            // A rule that denies every tool also denies the gateway's, and only for this agent.
            self.found.tools.extend(rules.filter(|it| !it.denies_every_tool_of("trunkline")));
        }
        self.found.tools.extend(ToolRule::of_hooks(front.lenient("hooks").as_ref(), NAMING, path));
        for key in ["tools", "allowed-tools"] {
            self.allow_each(&tool_names(front.lenient(key)), key, path, TEMPLATE, tool_pattern);
        }

        // Each is the name of one of the user's servers, or a table with the subagent's own.
        let servers = front.lenient("mcpServers");
        for server in servers.iter().flat_map(|it| it.list().unwrap_or(std::slice::from_ref(it))) {
            self.add_overrides(path, server.members());
            if let Ok(name) = server.text() {
                // Naming the gateway there would give it every server.
                let template =
                    Template::Wildcard("mcp__trunkline__* in `tools`, if it has that list,");
                self.allow(ToolPattern::own(name, "*"), name, "mcpServers", path, template);
            }
        }
    }
}

fn may_be_package(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.')
        && name != "node_modules"
        && path.symlink_metadata().is_ok_and(|it| it.is_dir())
        // A folder that the user can't enter, such as a container's volume.
        && path.join(".claude").try_exists().is_ok()
}

/// Claude Code reads subfolders and follows links. A skill is the `SKILL.md` of its folder.
fn find_definitions(
    folder: &Path,
    is_of_skills: bool,
    seen: &mut BTreeSet<(PathBuf, bool)>,
    files: &mut Vec<PathBuf>,
) -> Result<(), ConfigError> {
    if !folder.canonicalize().is_ok_and(|it| seen.insert((it, is_of_skills))) {
        return Ok(());
    }
    for path in children(folder)? {
        let skill = path.join("SKILL.md");
        if is_of_skills && skill.is_file() {
            files.push(skill);
        } else if path.is_dir() {
            find_definitions(&path, is_of_skills, seen, files)?;
        } else if !is_of_skills && path.is_file() && path.extension().is_some_and(|it| it == "md") {
            files.push(path);
        }
    }
    Ok(())
}

/// The servers' tools in a list, or in a text that separates them with commas or spaces.
fn tool_names(value: Option<Node>) -> Vec<String> {
    let items = value.iter().flat_map(|it| it.list().unwrap_or(std::slice::from_ref(it)));
    let is_separator = |c: char| c.is_whitespace() || ",:()[]\"'".contains(c);
    let words = items.filter_map(|it| it.text().ok()).flat_map(|it| it.split(is_separator));
    words.filter(|it| it.starts_with(NAMING.0)).map(String::from).collect()
}
