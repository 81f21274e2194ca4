//! Reads the files in which MCP clients keep their servers, as each client reads them.
//!
//! They differ in where the entries are, in the names and units of an entry's keys, in the syntax
//! of variables, and in where disabled servers are listed.

pub(crate) mod claude_code;
mod client;
pub(crate) mod codex;
mod continue_dev;
mod detect;
mod entries;
mod env_file;
pub(crate) mod goose;
pub(crate) mod json;
pub(crate) mod normalize;
mod opencode;
pub(crate) mod paths;
mod plugin;
pub(crate) mod restrictions;

pub(crate) use self::client::Client;
pub use self::client::{TOOL_CAPS, ToolCap};
pub(crate) use self::entries::entries_of;
use self::plugin::Plugin;
use self::restrictions::{Effect, Projects, Restrictions, ServerIdentity};
use crate::merge::{EntryState, ServerEntry};
use crate::variables::inheritance::Inheritance;
use crate::{ConfigError, Environment, ServerConfig, Transport, transport};
use crate::{Document, Fault, Format, Node, Scope, Syntax};

/// The clients' commonest keys, which an error may show on a line that it otherwise hides.
pub(crate) const KEYS: [&str; 14] = [
    "mcpServers",
    "mcp_servers",
    "mcp",
    "context_servers",
    "extensions",
    "type",
    "httpUrl",
    "envFile",
    "environment",
    "envs",
    "cmd",
    "uri",
    "disabled",
    "Authorization",
];

pub(crate) fn read(
    document: &Document,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Vec<ServerEntry>, ConfigError> {
    let (client, scope) = (Client::of(document, environment), scope(document, environment));
    let restrictions = Restrictions::read(document, &scope, Projects::Current)?;
    let mut reader = EntryReader { document, client, restrictions, warnings };
    if client == Some(Client::ClaudeCode) && claude_code::is_user_file(document) {
        return claude_code::read_user_file(&mut reader, &scope);
    }
    Ok(reader.servers()?.iter().map(|node| reader.entry(&scope, node)).collect())
}

pub(crate) fn scope<'a>(document: &'a Document, environment: &'a Environment) -> Scope<'a> {
    use Client::*;
    let client = Client::of(document, environment);
    let syntax = match client {
        Some(Continue) if document.format == Format::Json => Syntax::Braced,
        None | Some(ClaudeDesktop | ClaudeCode | Cursor | VsCode) => {
            if detect::is_gemini_settings(document) { Syntax::Gemini } else { Syntax::Braced }
        }
        Some(client) => client.syntax(),
    };
    let mut scope = Scope::new(environment, syntax, document.directory());
    scope.project = detect::project(document, client, environment).map(Into::into);
    match (&scope.project, client) {
        (Some(project), _) => scope.base.clone_from(project),
        (None, None | Some(ClaudeDesktop | ClaudeCode | Cursor | VsCode | Gemini | Codex)) => {}
        // These clients resolve a relative path against the open project.
        (None, Some(_)) => scope.base.clone_from(&environment.current_dir),
    }
    match client {
        Some(ClaudeCode) => Plugin::of(document).iter().for_each(|it| it.fill_in(&mut scope)),
        Some(Continue) => scope.secrets = continue_dev::secrets(&scope),
        Some(Goose) => scope.secrets = goose::secrets(document),
        _ => {}
    }

    let root = &document.root;
    let inputs = root.get("mcp").unwrap_or(root).items_of("inputs").unwrap_or_default();
    let default =
        |input: &'a Node| Some((input.text_of("id")?, input.get("default")?.scalar().ok()?));
    scope.inputs = inputs.iter().filter_map(default).collect();
    scope
}

/// A server's settings where its entry says nothing.
pub(crate) fn defaults() -> ServerConfig {
    ServerConfig::new("", Transport::Unusable { reason: String::new() })
}

struct EntryReader<'a> {
    document: &'a Document,
    client: Option<Client>,
    restrictions: Restrictions,
    warnings: &'a mut Vec<String>,
}

impl EntryReader<'_> {
    fn entry(&mut self, scope: &Scope<'_>, node: &Node) -> ServerEntry {
        let (document, node) = (self.document, &normalize::entry(self.client, self.document, node));
        let blocked = self.restrictions.blocks(&ServerIdentity::of_entry(scope, node));
        let entry = match (blocked, normalize::why_inapplicable(self.client, node)) {
            (Some(reason), None) => ServerEntry::disabled(document, node, reason),
            // Even such an entry can disable a server that another file defines.
            (_, Some(_)) if !goose::is_built_in(node) && json::is_off(node).unwrap_or(true) => {
                ServerEntry::disabled(document, node, "disabled by its entry")
            }
            (_, Some(reason)) => {
                ServerEntry::new(document, node, EntryState::Inapplicable(reason.into()))
            }
            (None, None) => self.unblocked_entry(scope, node),
        };
        entry.naming(node, scope.environment)
    }

    fn unblocked_entry(&mut self, scope: &Scope<'_>, node: &Node) -> ServerEntry {
        // `None` means that the entry itself says that it is off.
        let read = match self.client {
            Some(Client::Codex) => codex::server,
            Some(Client::Goose) => goose::server,
            _ => json::server,
        };
        let document = self.document;
        let checked = transport::check_name(node).and_then(|()| node.table());
        let mut server = match checked.and_then(|_| read(scope, node)) {
            Ok(Some(server)) => server,
            Ok(None) => return ServerEntry::disabled(document, node, "disabled by its entry"),
            Err(fault) => {
                let reason = document.reason(&fault);
                ServerConfig::new(&*node.key, Transport::Unusable { reason })
            }
        };
        if let Some(oauth) = node.first_of(&["oauth", "auth", "authProviderType", "oauthClientId"])
        {
            self.warnings.push(format!(
                "server {:?}: the OAuth settings in {} ({}) are the client's own, and are ignored; \
                 sign in with `trunkline login`",
                node.key,
                oauth.label(),
                document.location(&oauth.key_span),
            ));
        }
        server.withheld_env.clone_from(&self.restrictions.blocked_variables);
        let startup = self.restrictions.startup_timeout;
        server.startup_timeout = server.startup_timeout.max(startup);
        let inheritance = self.client.map(|it| it.inheritance(&document.path));
        inheritance.unwrap_or(Inheritance::All).apply(&mut server, scope.environment);
        server.withheld_env.retain(|name| !self.restrictions.allowed_variables.contains(name));
        self.restrict_tools(&mut server);
        ServerEntry::server(document, node, server)
    }

    /// Applies the client's rules on tools. A tool that needs confirming is left out too, since
    /// this client can't ask the gateway's callers.
    fn restrict_tools(&mut self, server: &mut ServerConfig) {
        let rules = self.restrictions.tools.iter().filter(|rule| rule.effect != Effect::Hook);
        server.client_rules.extend(rules.filter(|rule| rule.may_cover(&server.name)).cloned());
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
pub(crate) fn is_comment(node: &Node) -> bool {
    node.key.starts_with(['/', '_', '#', '$']) && node.table().is_err()
}

/// The fault for an entry that needs a feature of its client that the gateway lacks.
fn unsupported(node: &Node, what: &str, help: &str) -> Fault {
    node.key_fault(format!("{} needs {what}, which the gateway doesn't have", node.label()), help)
}
