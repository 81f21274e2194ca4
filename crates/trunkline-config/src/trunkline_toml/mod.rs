//! Reads `trunkline.toml`. Each section has a file here with its settings, its keys and its reader.

pub(crate) mod audit;
pub(crate) mod auth;
pub(crate) mod console;
pub(crate) mod fleet;
mod keys;
pub(crate) mod limits;
pub(crate) mod oauth;
pub(crate) mod policy;
mod server;
pub(crate) mod trust;

use std::net::SocketAddr;
use std::path::PathBuf;

pub(crate) use keys::is_key;

use crate::merge::ServerEntry;
use crate::variables::inheritance::WITHHOLD_KEY;
use crate::variables::references;
use crate::{Config, Environment, parse_listen, transport};
use crate::{Document, Fault, Node, Scope, Syntax};

pub(crate) struct TomlFile<'a> {
    /// Everything but the servers.
    pub(crate) settings: Config,
    pub(crate) entries: Vec<ServerEntry>,
    pub(crate) imports: Vec<(&'a Node, PathBuf)>,
}

/// Whether the file has any top-level key of `trunkline.toml`.
pub(crate) fn has_own_keys(root: &Node) -> bool {
    root.first_of(keys::TOP.known).is_some()
}

pub(crate) fn read<'a>(
    document: &'a Document,
    environment: &Environment,
) -> Result<TomlFile<'a>, Fault> {
    let root = &document.root;
    let scope = Scope::new(environment, Syntax::Native, document.directory());
    references::check(root)?;
    let settings = settings(&scope, root)?;
    let entries = (root.members_of("servers")?.iter())
        .map(|entry| Ok(server::read(document, &scope, entry)?.naming(entry, environment)))
        .collect::<Result<_, _>>()?;
    let imports = (root.items_of("import")?.iter())
        .map(|import| Ok((import, scope.path(import)?)))
        .collect::<Result<_, _>>()?;
    Ok(TomlFile { settings, entries, imports })
}

fn settings(scope: &Scope<'_>, root: &Node) -> Result<Config, Fault> {
    let mut config = Config::default();
    for node in keys::TOP.check(root)? {
        match &*node.key {
            "listen" => config.listen = listen(scope, node)?,
            "public_url" => config.public_url = Some(public_url(scope, node)?),
            "allowed_origins" => {
                let origins = node.list()?.iter().map(|item| origin(scope, item));
                config.allowed_origins = origins.collect::<Result<_, _>>()?;
            }
            "lenient" => config.lenient = node.flag()?,
            "audit" => config.audit = audit::read(node)?,
            "limits" => limits::read(node, &mut config)?,
            "auth" => auth::read(scope, node, &mut config)?,
            "tls" => config.tls = Some(auth::tls(scope, node)?),
            "policy" => config.policy = Some(policy::read(scope, node)?),
            "trust" => config.trust = Some(trust::read(scope, node)?),
            "store" => config.store = Some(fleet::store(scope, node)?),
            "console" => config.console = console::read(scope, node, root)?,
            "fleet" => config.fleet = Some(fleet::fleet(scope, node)?),
            "metrics" => config.metrics = Some(fleet::metrics(scope, node)?),
            WITHHOLD_KEY => node.list()?.iter().try_for_each(variable_name)?,
            "import" | "servers" => {}
            _ => return Err(keys::TOP.unknown(node)),
        }
    }
    Ok(config)
}

fn variable_name(node: &Node) -> Result<(), Fault> {
    let name = node.text()?;
    if name.is_empty() || name.contains(['$', '*', '=', ' ', ',']) {
        return Err(node.invalid(r#"write each variable's whole name alone: ["GITHUB_TOKEN"]"#));
    }
    Ok(())
}

/// Text that isn't blank, without the space around it.
fn non_blank(scope: &Scope<'_>, node: &Node) -> Result<String, Fault> {
    match scope.text(node)?.trim() {
        "" => Err(node.invalid("it is empty; fill it in, or remove it")),
        text => Ok(text.to_owned()),
    }
}

fn texts(scope: &Scope<'_>, node: &Node) -> Result<Vec<String>, Fault> {
    node.list()?.iter().map(|item| item.text().and_then(|_| scope.text(item))).collect()
}

fn listen(scope: &Scope<'_>, node: &Node) -> Result<SocketAddr, Fault> {
    let help = r#"write an IP address or localhost, and a port: "127.0.0.1:8750""#;
    parse_listen(&scope.text(node)?).ok_or_else(|| node.invalid(help))
}

fn public_url(scope: &Scope<'_>, node: &Node) -> Result<String, Fault> {
    let url = transport::url(scope, node)?;
    let plain = url.origin().ascii_serialization() + url.path();
    if plain != url.as_str() {
        return Err(node.invalid("leave out the user, the password, the query and the fragment"));
    }
    Ok(plain.trim_end_matches('/').into())
}

/// An origin as a browser sends it. Extensions and editors have schemes of their own.
fn origin(scope: &Scope<'_>, node: &Node) -> Result<String, Fault> {
    let text = scope.text(node)?;
    let origin = url::Url::parse(&text).ok().and_then(|url| {
        let host = url.host_str().filter(|host| !host.contains('*'))?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{}://{host}{port}", url.scheme());
        (origin == url.as_str().trim_end_matches('/')).then_some(origin)
    });
    origin.ok_or_else(|| {
        node.invalid(r#"write each origin in full, with no path or `*`: "https://app.example.com""#)
    })
}
