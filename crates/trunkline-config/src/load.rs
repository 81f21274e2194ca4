//! Loads a configuration: detects the file's format and follows its imports.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::clients::restrictions::ServerIdentity;
use crate::environment::same_file;
use crate::merge::{EntryState, ServerEntry, merge};
use crate::variables::inheritance;
use crate::{
    Config, ConfigError, Document, Environment, Format, Node, Skipped, Transport, TrustConfig,
    TrustMode, clients, document, self_reference, trunkline_toml,
};

const MAX_IMPORT_DEPTH: usize = 16;

pub(crate) fn from_document(
    document: &Document,
    environment: &Environment,
) -> Result<Config, ConfigError> {
    let path = document.path.clone();
    let (chain, seen, warnings, variables) = Default::default();
    let mut loader = Loader { environment, chain, seen, warnings, variables };
    let (mut config, entries) = loader.read(document)?;

    config.is_client_file = is_client_file(document);
    if entries.is_empty() {
        let (message, help) = no_servers(document);
        if config.is_client_file {
            return Err(ConfigError::in_file(&path, &message, help));
        }
        loader.warnings.push(format!("{message}; {help}"));
    }
    config.named_variables = loader.variables;
    config.entry_names = entries.iter().map(|entry| entry.name.clone()).collect();
    let secret_variables = config.secret_variables();
    for ServerEntry { name, state, variables: own, .. } in entries {
        match state {
            EntryState::Server(mut server) => {
                if matches!(server.transport, Transport::Stdio { inherit_env: true, .. }) {
                    let others = secret_variables.iter().filter(|name| !own.contains(name));
                    server.withheld_env.extend(others.cloned());
                }
                config.servers.push(*server);
            }
            EntryState::Disabled(reason) | EntryState::Inapplicable(reason) => {
                config.skipped.push(Skipped { name, reason, serves: None });
            }
            EntryState::Gateway(file) => {
                let reason = format!("it starts a gateway for the servers of {file:?}");
                config.skipped.push(Skipped { name, reason, serves: Some(file) });
            }
        }
    }
    let trust = config.trust.get_or_insert_default();
    if config.is_client_file {
        // Nobody reads the log of a gateway that a client starts, and its directory is the client's own.
        trust.mode = TrustMode::Keep;
    } else {
        trust.lock.get_or_insert_with(|| path.with_file_name("trunkline.lock"));
    }
    config.path = Some(path);
    config.warnings = loader.warnings;
    config.mark_shared_urls();
    config.set_listen(config.listen);
    warn_of_shared_prefixes(&mut config);
    warn_of_endpoint_as_base(&mut config);
    Ok(config)
}

struct Loader<'a> {
    environment: &'a Environment,
    /// The files that are being read, outermost first.
    chain: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
    warnings: Vec<String>,
    /// The variables that any file refers to, even in a disabled or overridden entry.
    variables: Vec<String>,
}

impl Loader<'_> {
    fn read(&mut self, document: &Document) -> Result<(Config, Vec<ServerEntry>), ConfigError> {
        let (settings, mut own, imports) = if is_client_file(document) {
            let entries = clients::read(document, self.environment, &mut self.warnings)?;
            self.variables.extend(entries.iter().flat_map(|entry| entry.variables.clone()));
            (Config::default(), entries, Vec::new())
        } else {
            let file = document.locate(trunkline_toml::read(document, self.environment))?;
            self.variables.extend(inheritance::named_in(&document.root, self.environment));
            (file.settings, file.entries, file.imports)
        };
        for entry in &mut own {
            if let EntryState::Server(server) = &entry.state
                && self_reference::starts_gateway(&server.transport, self.environment)
            {
                let command = ServerIdentity::of_server(server).command;
                let is_other =
                    |it: &PathBuf| self.chain.is_empty() && !same_file(it, &document.path);
                let other =
                    self_reference::served_file(&command, self.environment).filter(is_other);
                entry.state = match other {
                    Some(other) => EntryState::Gateway(other),
                    None => EntryState::Inapplicable("it starts this gateway itself".into()),
                };
            }
        }

        self.chain.push(canonical(&document.path));
        let mut imported = Vec::new();
        for (node, path) in imports {
            imported.extend(self.import(document, node, &path)?);
        }
        self.chain.pop();
        Ok((settings, merge(own, imported, &mut self.warnings)))
    }

    fn import(
        &mut self,
        from: &Document,
        node: &Node,
        path: &Path,
    ) -> Result<Vec<ServerEntry>, ConfigError> {
        let refuse = |message: String, help: &str| from.error(&node.fault(message, help));
        let file = canonical(path);
        if let Some(start) = self.chain.iter().position(|open| *open == file) {
            let cycle = self.chain[start..].iter().chain([&file]);
            let cycle: Vec<_> = cycle.map(|path| path.to_string_lossy()).collect();
            let message = format!("the imports form a cycle: {}", cycle.join(" -> "));
            return Err(refuse(message, "remove one of these imports"));
        }
        if self.chain.len() > MAX_IMPORT_DEPTH {
            let message = format!("imports are nested more than {MAX_IMPORT_DEPTH} deep");
            return Err(refuse(message, "list the files in one `import`"));
        }
        if !self.seen.insert(file) {
            return Ok(Vec::new());
        }

        let text = document::read_text(path).map_err(|unreadable| {
            refuse(format!("the import {}", unreadable.message), &unreadable.help)
        })?;
        let document = Document::parse(path, text)?;
        let (mut settings, entries) = self.read(&document)?;
        // `init` writes this mode into every file, and it is only laxer than the default.
        settings.trust.take_if(|trust| {
            *trust == TrustConfig { mode: TrustMode::Keep, ..TrustConfig::default() }
        });
        let guards = [("policy", settings.policy.is_some()), ("trust", settings.trust.is_some())];
        if let Some((section, _)) = guards.iter().find(|(_, is_there)| *is_there) {
            let message = format!("the import has a [{section}], which would not be enforced");
            return Err(refuse(message, "move that section to the main file"));
        }
        if settings != Config::default() {
            self.warnings.push(format!(
                "only the servers of {path:?} are imported; move its other settings to the main file"
            ));
        }
        if entries.is_empty() && document.root.get("import").is_none() {
            self.warnings.push(no_servers(&document).0);
        }
        Ok(entries)
    }
}

pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// A TOML file with any key of `trunkline.toml` is one, or its `[policy]` would be silently
/// ignored.
pub(crate) fn is_client_file(document: &Document) -> bool {
    let root = &document.root;
    document.format != Format::Toml
        || document.path.ends_with(".codex/config.toml")
        || (root.get("mcp_servers").is_some()
            && !trunkline_toml::has_own_keys(root)
            && !document.is_named("trunkline.toml"))
}

fn no_servers(document: &Document) -> (String, &'static str) {
    let state = if document.text.trim().is_empty() { "is empty" } else { "has no servers" };
    let help = if document.format == Format::Json {
        r#"list them under "mcpServers" or "servers": {"mcpServers": {"NAME": {"command": "…"}}}"#
    } else if document.format == Format::Yaml {
        "list them under `extensions`, as Goose does, or under `mcpServers`, as Continue does"
    } else if is_client_file(document) {
        "add one as [mcp_servers.NAME]"
    } else {
        "add one as [servers.NAME], or `import` a client's file"
    };
    (format!("{:?} {state}", document.path), help)
}

/// Not an error, since a proxy may really serve the gateway under such a path.
fn warn_of_endpoint_as_base(config: &mut Config) {
    let Some(url) = &config.public_url else { return };
    if let Some(base) = url.strip_suffix("/mcp").filter(|base| !base.ends_with('/')) {
        config.warnings.push(format!(
            "`public_url` ends in /mcp, so clients are sent to {url}/mcp; \
             if {url} is the endpoint, write public_url = {base:?}"
        ));
    }
}

/// `my.server` and `my_server` get the same prefix without anyone having asked for that.
fn warn_of_shared_prefixes(config: &mut Config) {
    let mut owners = HashMap::new();
    for server in config.servers.iter().filter(|server| !server.prefix.is_empty()) {
        if let Some(other) = owners.insert(&server.prefix, &server.name) {
            config.warnings.push(format!(
                "servers {other:?} and {:?} both have the prefix {:?}, so their tools may clash; \
                 rename one, or set its `prefix` in trunkline.toml",
                server.name, server.prefix,
            ));
        }
    }
}
