//! One `[servers.NAME]` section. A mistake in it stops the gateway; a variable that is not set
//! takes down only this server.

use indexmap::IndexSet;
use trunkline::client::Sessions;
use trunkline::{AskKind, Era};

use super::keys::Section;
use super::{oauth, trust};
use crate::error::FaultKind;
use crate::merge::ServerEntry;
use crate::transport::{self, Target};
use crate::variables::inheritance::Inheritance;
use crate::variables::references;
use crate::{Document, Fault, Node, Scope, Value};
use crate::{OAuthConfig, ServerConfig, Transport};

pub(super) const SERVER: Section = Section {
    place: "under [servers.NAME]",
    known: &[
        "command",
        "args",
        "env",
        "inherit_env",
        "env_vars",
        "cwd",
        "url",
        "headers",
        "oauth",
        "enabled",
        "prefix",
        "enabled_tools",
        "disabled_tools",
        "asks",
        "shared",
        "sessions",
        "era",
        "trust",
        "validate",
        "methods",
        "apps",
        "timeout",
        "max_time",
        "startup_timeout",
        "concurrent_calls",
    ],
};

const MAX_CONCURRENT_CALLS: usize = 1_000_000;

const ERAS: [(&str, Era); 3] =
    [("auto", Era::Auto), ("modern", Era::Modern), ("legacy", Era::Legacy)];

const SESSIONS: [(&str, Sessions); 2] = [("client", Sessions::Client), ("user", Sessions::User)];

const ASKS: [(&str, AskKind); 4] = [
    ("form", AskKind::Form),
    ("url", AskKind::Url),
    ("sampling", AskKind::Sampling),
    ("roots", AskKind::Roots),
];

pub(super) fn read(
    document: &Document,
    scope: &Scope<'_>,
    table: &Node,
) -> Result<ServerEntry, Fault> {
    transport::check_name(table)?;
    if matches!(&*table.key, "command" | "url") && table.text().is_ok() {
        return Err(table.key_fault("this server has no name", "start it with [servers.NAME]"));
    }
    SERVER.check(table).map_err(|fault| dotted_name(table).unwrap_or(fault))?;
    // A disabled entry needs no command, so that it can turn off an imported server.
    if table.read("enabled", Node::flag)? == Some(false) {
        return Ok(ServerEntry::disabled(document, table, "disabled by `enabled = false`"));
    }

    let parsed = transport(scope, table).and_then(|it| Ok((it, oauth::read(scope, table)?)));
    let (transport, oauth) = match parsed {
        Err(fault) if fault.kind == FaultKind::Unset || is_from_variable(table, &fault) => {
            (Transport::Unusable { reason: document.reason(&fault) }, OAuthConfig::default())
        }
        parsed => parsed?,
    };
    let mut server = ServerConfig::new(&*table.key, transport);
    server.oauth = oauth;
    let inheritance = table.read("inherit_env", Inheritance::read)?;
    inheritance.unwrap_or(Inheritance::Base).apply(&mut server, scope.environment);
    options(scope, &mut server, table)?;
    Ok(ServerEntry::server(document, table, server))
}

/// Whether the fault is in a URL or a header that a variable fills in. A client may pass an unset
/// variable on as an empty one.
fn is_from_variable(table: &Node, fault: &Fault) -> bool {
    let headers = table.members_of("headers").unwrap_or_default();
    let urls = table.get("url").and_then(|url| urls(url).ok()).unwrap_or_default();
    let mut at_fault = headers.iter().chain(urls).filter(|node| node.span == fault.span);
    at_fault.any(|node| node.text().is_ok_and(|text| references::in_text(text).next().is_some()))
}

/// `[servers.my.server]` is a server `my` with a key `server`, which nobody means.
fn dotted_name(table: &Node) -> Option<Fault> {
    let [inner] = table.table().ok()? else { return None };
    inner.first_of(&["command", "url"])?;
    let name = format!("{}.{}", table.key, inner.key);
    Some(inner.key_fault("a name with a dot needs quotes", format!("write [servers.{name:?}]")))
}

fn transport(scope: &Scope<'_>, table: &Node) -> Result<Transport, Fault> {
    let refuse = |keys: &[&str], kind: &str| match table.first_of(keys) {
        Some(node) => Err(node.key_fault(
            format!("{} has no effect on a server with a `{kind}`", node.label()),
            "remove it; `env` is for a `command`, and `headers` and `oauth` for a `url`",
        )),
        None => Ok(()),
    };
    match Target::of(table, &["url"])? {
        Target::Command(command) => {
            refuse(&["headers", "oauth"], "command")?;
            let names = table.read("env_vars", |node| super::texts(scope, node))?;
            let env = scope.environment.select(&names.unwrap_or_default());
            transport::stdio(scope, table, command, env)
        }
        Target::Url(url) => {
            refuse(&["args", "env", "env_vars", "inherit_env", "cwd"], "url")?;
            transport::http(scope, table, &urls(url)?, "headers")
        }
    }
}

fn urls(node: &Node) -> Result<Vec<&Node>, Fault> {
    match &node.value {
        Value::List(urls) if urls.is_empty() => Err(node.invalid("give the server's URL")),
        Value::List(urls) => Ok(urls.iter().collect()),
        _ => Ok(vec![node]),
    }
}

fn options(scope: &Scope<'_>, server: &mut ServerConfig, table: &Node) -> Result<(), Fault> {
    // Read first, so that an explicit `max_time` wins wherever it is written.
    if let Some(timeout) = table.read("timeout", Node::duration)? {
        server.set_timeout(timeout);
    }
    for node in table.table()? {
        match &*node.key {
            "prefix" => server.prefix = prefix(node)?,
            "enabled_tools" => server.enabled_tools = Some(super::texts(scope, node)?),
            "disabled_tools" => server.disabled_tools = super::texts(scope, node)?,
            "asks" => server.asks = asks(node)?,
            "shared" => server.shared = node.flag()?,
            "sessions" => server.sessions = node.one_of(&SESSIONS)?,
            "era" => server.era = node.one_of(&ERAS)?,
            "max_time" => server.max_time = node.duration()?,
            "startup_timeout" => server.startup_timeout = node.duration()?,
            "concurrent_calls" => server.concurrent_calls = node.count(MAX_CONCURRENT_CALLS)?,
            "trust" => server.trust = Some(node.one_of(&trust::MODES)?),
            "validate" => server.validate = node.flag()?,
            "methods" => server.methods = super::texts(scope, node)?,
            "apps" => server.apps = node.flag()?,
            _ => {}
        }
    }
    Ok(())
}

fn prefix(node: &Node) -> Result<String, Fault> {
    let prefix = node.text()?;
    if !prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Err(node.invalid("use what a tool's name may hold: letters, digits, `_`, `-`, `.`"));
    }
    Ok(prefix.into())
}

fn asks(node: &Node) -> Result<Vec<AskKind>, Fault> {
    let asks = node.list()?.iter().map(|item| item.one_of(&ASKS));
    Ok(asks.collect::<Result<IndexSet<_>, _>>()?.into_iter().collect())
}
