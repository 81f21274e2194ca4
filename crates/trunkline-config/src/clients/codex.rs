//! One `[mcp_servers.NAME]` section of Codex's `config.toml`.
//!
//! Codex expands nothing inside text. It has keys that name a variable instead.

use super::normalize::{MILLISECOND, SECOND};
use super::unsupported;
use crate::transport::{self, Target};
use crate::variables::looks_like_variable;
use crate::variables::scope::unset_variable;
use crate::{Fault, Node, Scope};
use crate::{ServerConfig, Transport};

pub(super) fn server(scope: &Scope<'_>, node: &Node) -> Result<Option<ServerConfig>, Fault> {
    if node.read("enabled", Node::flag)? == Some(false) {
        return Ok(None);
    }
    let transport = match Target::of(node, &["url"])? {
        Target::Command(command) => {
            transport::stdio(scope, node, command, scope.environment.select(&forwarded(node)?))?
        }
        Target::Url(url) => http(scope, node, url)?,
    };
    let mut server = ServerConfig::new(&*node.key, transport);
    options(&mut server, node)?;
    Ok(Some(server))
}

/// The tool filters and the timeouts.
pub(crate) fn options(server: &mut ServerConfig, node: &Node) -> Result<(), Fault> {
    server.enabled_tools = node.read("enabled_tools", Node::texts)?;
    server.disabled_tools = node.read("disabled_tools", Node::texts)?.unwrap_or_default();

    let time = |key, unit| -> Result<_, Fault> {
        Ok(node.read(key, |time| time.duration_in(unit))?.filter(|time| !time.is_zero()))
    };

    if let Some(timeout) = time("tool_timeout_sec", SECOND)? {
        server.set_timeout(timeout);
    }
    let startup = time("startup_timeout_sec", SECOND)?.or(time("startup_timeout_ms", MILLISECOND)?);
    server.startup_timeout = startup.unwrap_or(server.startup_timeout);
    Ok(())
}

/// `env_vars` allows variables through, and doesn't require them.
pub(crate) fn forwarded(node: &Node) -> Result<Vec<String>, Fault> {
    let name = |item: &Node| {
        if item.read("source", Node::text)? == Some("remote") {
            return Err(unsupported(item, "Codex's remote environment", "use a local variable"));
        }
        Ok(item.get("name").unwrap_or(item).text()?.to_owned())
    };
    node.items_of("env_vars")?.iter().map(name).collect()
}

fn http(scope: &Scope<'_>, node: &Node, url: &Node) -> Result<Transport, Fault> {
    if let Some(token) = node.get("bearer_token") {
        let help = "put the token in a variable, and name that in `bearer_token_env_var`";
        return Err(token.key_fault("Codex doesn't take `bearer_token`", help));
    }
    let value = |name| scope.environment.var(name).map(str::trim).filter(|value| !value.is_empty());

    let mut transport = transport::http(scope, node, &[url], "http_headers")?;
    if let Transport::Http { headers, .. } = &mut transport {
        for header in node.members_of("env_http_headers")? {
            if let Some(value) = value(header.text()?) {
                transport::set_header(headers, header, &header.key, value)?;
            }
        }
        if let Some(variable) = node.get("bearer_token_env_var") {
            let name = variable.text()?;
            let token = value(name).ok_or_else(|| missing_token(variable, name))?;
            transport::set_header(headers, variable, "Authorization", &format!("Bearer {token}"))?;
        }
    }
    Ok(transport)
}

/// People paste the token itself here, so only what looks like a variable's name is repeated.
fn missing_token(node: &Node, name: &str) -> Fault {
    if looks_like_variable(name, false) {
        return unset_variable(node, name);
    }
    let help = "give the name of a variable in the gateway's environment, not the token itself";
    node.fault("the variable named in `bearer_token_env_var` is not set", help)
}
