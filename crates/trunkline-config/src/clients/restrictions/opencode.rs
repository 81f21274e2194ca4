//! The layers of opencode's configuration, and their rules on tools, which it knows as `SERVER_TOOL`.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::front_matter::FrontMatter;
use super::tool_rule::{Effect, Naming, ToolPattern, ToolRule};
use super::{
    Projects, RestrictionReader, Template, children, read_present, unreadable, up_to_repository,
};
use crate::clients::opencode::entries;
use crate::clients::paths::{under, xdg_config};
use crate::{ConfigError, Document, Fault, Node};

const SYSTEM: [&str; 3] = ["etc", "Library/Application Support", "ProgramData"];
const NAMING: Naming = ("", "_");
const TEMPLATE: Template = Template::Wildcard("trunkline_*");
/// opencode's own permissions, whose names look like a server's tool.
const BUILT_IN: [&str; 5] =
    ["external_directory", "doom_loop", "apply_patch", "plan_enter", "plan_exit"];
const EFFECTS: [(&str, Option<Effect>); 3] =
    [("allow", None), ("ask", Some(Effect::Ask)), ("deny", Some(Effect::Deny))];

/// A pattern of tools' names, and its effect. The last rule that matches decides.
struct Rule<'a> {
    name: &'a str,
    /// `None` if it allows.
    effect: Option<Effect>,
    key: &'static str,
    file: &'a Path,
}

impl RestrictionReader<'_> {
    /// `product` is the name of its files and folders.
    pub(super) fn opencode(&mut self, product: &str) -> Result<(), ConfigError> {
        let document = self.document;
        let folders = self.opencode_folders(product)?;
        let in_folder =
            |it: &PathBuf| ["json", "jsonc"].map(|end| it.join(format!("{product}.{end}")));
        let mut paths: Vec<_> = folders.iter().flat_map(in_folder).collect();
        // A file at a custom path is layered just above the user's two.
        let named = self.scope.environment.directory(&format!("{}_CONFIG", product.to_uppercase()));
        for path in [document.path.clone()].into_iter().chain(named) {
            if !paths.contains(&path) {
                paths.insert(2, path);
            }
        }
        let layers = read_present(paths)?;

        let own = layers.iter().position(|it| it.path == document.path).unwrap_or_default();
        for layer in layers.iter().skip(own) {
            self.block_entries(layer, entries(&layer.root))?;
            // The user's other file gives up its servers too.
            if layer.directory() != document.directory() {
                self.add_overrides(&layer.path, entries(&layer.root));
            }
        }
        // Layers are merged key by key, so an earlier switch holds where this file has none.
        let mut switched = entries(&document.root);
        switched.retain(|it| it.first_of(&["enabled", "disabled"]).is_some());
        let has_no_switch = |entry: &&Node| switched.iter().all(|it| it.key != entry.key);
        for layer in layers.iter().take(own) {
            self.block_entries(layer, entries(&layer.root).into_iter().filter(has_no_switch))?;
        }

        let mut rules = Vec::new();
        for layer in &layers {
            rules.extend(layer.locate(read_rules(&layer.root, &layer.path))?);
        }
        self.opencode_rules(&rules);

        // An agent's own rules only ever take tools away here, since any client may be calling.
        let usual = layers.iter().rev().find_map(|it| it.root.text_of("default_agent"));
        let is_all = self.projects == Projects::All;
        let counts = |agent: &str| is_all || agent == usual.unwrap_or("build");
        let pages = markdown_agents(&folders, product, counts)?;
        let mut agents: Vec<_> = pages.iter().map(|page| (page, &page.root)).collect();
        for layer in &layers {
            let tables = ["agent", "agents", "mode"]
                .map(|key| layer.root.members_of(key).unwrap_or_default());
            let own = tables.into_iter().flatten().filter(|agent| counts(&agent.key));
            agents.extend(own.map(|agent| (layer, agent)));
        }
        for (file, agent) in agents {
            let mut rules = file.locate(read_rules(agent, &file.path))?;
            // An agent that has no server's tools will have none of the gateway's either.
            rules.retain(|rule| !is_all || rule.name != "*");
            self.opencode_rules(&rules);
        }
        Ok(())
    }

    /// The folders that may hold a layer, from the weakest to the strongest.
    fn opencode_folders(&self, product: &str) -> Result<Vec<PathBuf>, ConfigError> {
        let environment = self.scope.environment;
        let mut folders = vec![under(xdg_config(environment), product).unwrap_or_default()];
        let data = environment.directory("XDG_DATA_HOME").or(environment.at_home(".local/share"));
        let database = under(data, &format!("{product}/{product}.db"));
        let database = database.filter(|it| self.projects == Projects::All && it.is_file());
        let known = database.map(|it| known_projects(&it).map_err(|error| unreadable(&it, &error)));
        let known = known.transpose()?.unwrap_or_default();
        for project in self.projects(known.iter().map(String::as_str)) {
            let mut within: Vec<_> = up_to_repository(&project).collect();
            within.reverse();
            folders.extend(within.iter().map(PathBuf::from));
            folders.extend(within.iter().map(|it| it.join(format!(".{product}"))));
        }
        folders.extend(environment.directory(&format!("{}_CONFIG_DIR", product.to_uppercase())));
        folders.push(self.system_path(SYSTEM).join(product));
        Ok(folders)
    }

    fn opencode_rules(&mut self, rules: &[Rule<'_>]) {
        let pattern = |name: &str| ToolPattern::Qualified(NAMING, name.into());
        for (at, rule) in rules.iter().enumerate() {
            match rule.effect {
                None => self.allow(pattern(rule.name), rule.name, rule.key, rule.file, TEMPLATE),
                // Most clients ask before any tool.
                Some(Effect::Ask) if rule.name == "*" => {}
                Some(effect) => {
                    let later = rules[at..].iter().filter(|it| it.effect.is_none());
                    let denied = pattern(&rule.name.replace('?', "*"));
                    let found = ToolRule::new(effect, denied, rule.key, rule.file);
                    self.found.tools.push(found.except(later.map(|it| pattern(it.name)).collect()));
                }
            }
        }
    }
}

/// The rules of a file or an agent that may be about a server's tools.
fn read_rules<'a>(table: &'a Node, file: &'a Path) -> Result<Vec<Rule<'a>>, Fault> {
    let mut rules = Vec::new();
    let mut add = |name, effect, key| rules.push(Rule { name, effect, key, file });
    for tool in table.members_of("tools")? {
        add(&*tool.key, (!tool.flag()?).then_some(Effect::Deny), "tools");
    }
    if let Some(permission) = table.get("permission") {
        for member in permission.table().unwrap_or(std::slice::from_ref(permission)) {
            let name = if permission.table().is_ok() { &*member.key } else { "*" };
            // A server's tool has only the resource `*`.
            let effect = if member.table().is_ok() { member.get("*") } else { Some(member) };
            if let Some(effect) = effect {
                add(name, effect.one_of(&EFFECTS)?, "permission");
            }
        }
    }
    for item in table.items_of("permissions")? {
        if item.read("resource", Node::text)?.is_none_or(|it| it == "*")
            && let Some(effect) = item.get("effect")
        {
            let action = item.read("action", Node::text)?.unwrap_or("*");
            add(action, effect.one_of(&EFFECTS)?, "permissions");
        }
    }
    rules.retain(|rule| rule.name.contains(['_', '*', '?']) && !BUILT_IN.contains(&rule.name));
    Ok(rules)
}

/// The projects that opencode has been used in.
fn known_projects(database: &Path) -> rusqlite::Result<Vec<String>> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if !connection.column_exists(None, "project", "worktree")? {
        return Ok(Vec::new());
    }
    connection.prepare("SELECT worktree FROM project")?.query_map([], |row| row.get(0))?.collect()
}

/// The front matter of the agents that are written in Markdown, as far as it is about tools.
fn markdown_agents(
    folders: &[PathBuf],
    product: &str,
    counts: impl Fn(&str) -> bool,
) -> Result<Vec<Document>, ConfigError> {
    let is_own = |it: &&PathBuf| it.ends_with(product) || it.ends_with(format!(".{product}"));
    let mut pages = Vec::new();
    for folder in folders.iter().filter(is_own).flat_map(|it| [it.join("agent"), it.join("agents")])
    {
        for path in children(&folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.strip_suffix(".md").is_some_and(&counts) {
                continue;
            }
            if let Some(front) = FrontMatter::read(&path)? {
                pages.push(front.parse(&["tools", "permission"])?);
            }
        }
    }
    Ok(pages)
}
