//! The files that MCP clients keep their servers in, read as each client reads them.
//!
//! The JSON ones share one shape of entry and differ in where the entries stand, in what a
//! variable looks like, and in where the list of disabled servers is kept.

pub(super) mod claude_code;
mod client;
pub(super) mod codex;
mod env_file;
mod gemini;
pub(super) mod json;
pub(super) mod restrictions;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub(super) use self::client::Client;
use self::restrictions::{Effect, Identity, Projects, Restrictions};
use super::document::Document;
use super::entry;
use super::environment::{Environment, same_file};
use super::error::{ConfigError, Fault};
use super::merge::Entry;
use super::node::Node;
use super::scope::{Scope, Syntax};
use super::server::{ServerConfig, Transport};
use super::variables::Inheritance;

/// The clients' commonest keys, which an error may show on a line that it otherwise hides.
pub(super) const KEYS: [&str; 8] =
    ["mcpServers", "mcp_servers", "mcp", "type", "httpUrl", "envFile", "disabled", "Authorization"];

/// The folders that hold a client's file, in a project or at home.
const CLIENT_FOLDERS: [&str; 4] = [".cursor", ".vscode", ".gemini", ".codex"];

pub(super) fn read(
    document: &Document,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Vec<Entry>, ConfigError> {
    let scope = scope(document, environment);
    let restrictions = Restrictions::read(document, &scope, Projects::Current)?;
    let inheritance = Client::of(document).map_or(Inheritance::All, Client::inheritance);
    let mut reader = Reader { document, restrictions, inheritance, warnings };
    let root = &document.root;
    if !document.is_json {
        let servers = reader.sections(&[(root, "mcp_servers")])?;
        return Ok(servers.iter().map(|node| reader.entry(&scope, node, codex::server)).collect());
    }
    if claude_code::is_user_file(document) {
        return claude_code::read_user_file(&mut reader, &scope);
    }

    let mut places = vec![(root, "mcpServers"), (root, "servers")];
    places.extend(root.get("mcp").map(|mcp| (mcp, "servers")));
    places.push((root, "mcp.servers"));
    let servers = reader.sections(&places)?;
    Ok(servers.iter().map(|node| reader.entry(&scope, node, json::server)).collect())
}

pub(super) fn scope<'a>(document: &'a Document, environment: &'a Environment) -> Scope<'a> {
    let syntax = match document.is_json {
        false => Syntax::Literal,
        true if gemini::is_settings(document) => Syntax::Gemini,
        true => Syntax::Braced,
    };
    let mut scope = match project(document, environment) {
        Some(project) => Scope::new(environment, syntax, project),
        None => Scope { project: None, ..Scope::new(environment, syntax, document.directory()) },
    };

    let root = &document.root;
    let inputs = root.get("mcp").unwrap_or(root).items_of("inputs").unwrap_or_default();
    let default = |input: &'a Node| {
        Some((input.get("id")?.text().ok()?, input.get("default")?.scalar().ok()?))
    };
    scope.inputs = inputs.iter().filter_map(default).collect();
    scope
}

/// The folder that a file belongs to, unless it is a user's file for all projects.
fn project<'a>(document: &'a Document, environment: &Environment) -> Option<&'a Path> {
    let directory = document.directory();
    if CLIENT_FOLDERS.iter().any(|folder| directory.ends_with(folder)) {
        return directory.parent().filter(|project| {
            let moved = environment.directory("GEMINI_CLI_HOME");
            !environment.is_home(project) && !moved.is_some_and(|home| same_file(&home, project))
        });
    }
    let is_user_level = client::is_editor_profile(document)
        || document.is_named("claude_desktop_config.json")
        || claude_code::is_user_file(document)
        || environment.var_os("CODEX_HOME").is_some_and(|home| same_file(home.as_ref(), directory));
    (!is_user_level).then_some(directory)
}

/// Where one edition of VS Code keeps its data on `os`.
pub(super) fn vs_code_data(environment: &Environment, os: &str, product: &str) -> Option<PathBuf> {
    let portable = environment.directory("VSCODE_PORTABLE").map(|it| it.join("user-data"));
    let applications = environment.directory("VSCODE_APPDATA").or(environment.config_dir(os));
    portable.or(applications.map(|folder| folder.join(product)))
}

/// Reads one entry. `None` means that the entry itself says that it is off.
type ReadServer = fn(&Scope<'_>, &Node) -> Result<Option<ServerConfig>, Fault>;

struct Reader<'a> {
    document: &'a Document,
    restrictions: Restrictions,
    inheritance: Inheritance,
    warnings: &'a mut Vec<String>,
}

impl<'a> Reader<'a> {
    /// The entries of the tables at `places`, each a table and a key in it, one for each name.
    fn sections(&mut self, places: &[(&'a Node, &str)]) -> Result<Vec<&'a Node>, ConfigError> {
        let document = self.document;
        let mut servers: Vec<&Node> = Vec::new();
        let mut places_by_name = HashMap::new();
        for &(table, key) in places {
            let same_key =
                table.table().unwrap_or_default().iter().filter(|node| *node.key == *key);
            for pair in same_key.collect::<Vec<_>>().windows(2) {
                self.warn_of_repeat(pair[0], pair[1]);
            }
            for server in table.members_of(key).map_err(|fault| document.error(&fault))? {
                if is_comment(server) {
                    continue;
                }
                let place = *places_by_name.entry(&*server.key).or_insert(servers.len());
                match servers.get_mut(place) {
                    Some(earlier) => {
                        self.warn_of_repeat(std::mem::replace(earlier, server), server)
                    }
                    None => servers.push(server),
                }
            }
        }
        Ok(servers)
    }

    fn warn_of_repeat(&mut self, ignored: &Node, used: &Node) {
        self.warnings.push(format!(
            "{:?} is defined twice: {} is used, and line {} is ignored; rename or remove one",
            used.key,
            self.document.place(&used.key_span),
            self.document.line(ignored.key_span.start),
        ));
    }

    fn entry(&mut self, scope: &Scope<'_>, node: &Node, read: ReadServer) -> Entry {
        let entry = match self.restrictions.blocks(&Identity::of_entry(scope, node)) {
            Some(reason) => Entry::disabled(self.document, node, reason),
            None => self.unblocked_entry(scope, node, read),
        };
        entry.naming(node, scope.environment)
    }

    fn unblocked_entry(&mut self, scope: &Scope<'_>, node: &Node, read: ReadServer) -> Entry {
        let document = self.document;
        let checked = entry::check_name(node).and_then(|()| node.table());
        let mut server = match checked.and_then(|_| read(scope, node)) {
            Ok(Some(server)) => server,
            Ok(None) => return Entry::disabled(document, node, "disabled by its entry"),
            Err(fault) => {
                let reason = document.reason(&fault);
                ServerConfig::new(&*node.key, Transport::Unusable { reason })
            }
        };
        if let Some(oauth) = node.first_of(&["oauth", "auth", "authProviderType"]) {
            self.warnings.push(format!(
                "server {:?}: the OAuth settings in {} ({}) are the client's own, and are ignored; \
                 sign in with `trunkline login`",
                node.key,
                oauth.label(),
                document.place(&oauth.key_span),
            ));
        }
        server.withheld_env.clone_from(&self.restrictions.blocked_variables);
        self.inheritance.apply(&mut server, scope.environment);
        server.withheld_env.retain(|name| !self.restrictions.allowed_variables.contains(name));
        self.restrict_tools(&mut server);
        Entry::server(document, node, server)
    }

    /// Whoever calls through the gateway isn't asked by this client, so such a tool is left out too.
    fn restrict_tools(&mut self, server: &mut ServerConfig) {
        let rules = self.restrictions.tools.iter().filter(|rule| rule.effect != Effect::Hook);
        server.client_rules.extend(rules.filter(|rule| rule.concerns(&server.name)).cloned());
        for rule in &server.client_rules {
            let source = &rule.source;
            let warning = match rule.effect {
                Effect::Ask => format!(
                    "the tools that need confirming by {source} are left out; to offer them, \
                     define their server in trunkline.toml, with `@confirm` in a policy"
                ),
                _ if rule.denies_every_tool_of(&server.name) => format!(
                    "server {:?}: {source} denies its tools, but for any that it allows by name",
                    server.name
                ),
                _ => continue,
            };
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

/// Plain JSON has no comments, so people write `"//": "…"` or `"_comment": "…"`.
pub(super) fn is_comment(node: &Node) -> bool {
    node.key.starts_with(['/', '_', '#', '$']) && node.table().is_err()
}

/// Refuses an entry whose client would do something for it that the gateway can't.
fn unsupported(node: &Node, what: &str, help: &str) -> Fault {
    node.key_fault(format!("{} needs {what}, which the gateway doesn't have", node.label()), help)
}
