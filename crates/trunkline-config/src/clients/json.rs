//! Reads a server's entry in the JSON format that most clients share. The others are
//! [normalized](super::normalize) to it.
//!
//! People copy entries from one client to another, so each client's keys are honoured in all.

use super::normalize::{MILLISECOND, STARTUP_KEY};
use super::{env_file, unsupported};
use crate::transport::{self, Target};
use crate::{Fault, Node, Scope};
use crate::{ServerConfig, Transport};

/// Gemini CLI prefers `httpUrl` when both are there.
pub(super) const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];

pub(super) fn server(scope: &Scope<'_>, node: &Node) -> Result<Option<ServerConfig>, Fault> {
    if is_off(node)? {
        return Ok(None);
    }
    let mut server = ServerConfig::new(&*node.key, transport(scope, node)?);
    options(&mut server, node)?;
    Ok(Some(server))
}

pub(super) fn is_off(node: &Node) -> Result<bool, Fault> {
    Ok(node.read("disabled", Node::flag)? == Some(true)
        || node.read("enabled", Node::flag)? == Some(false))
}

pub(super) fn looks_like_entry(node: &Node) -> bool {
    node.get("command").or(node.first_of(&URL_KEYS)).is_some_and(|it| it.text().is_ok())
}

/// The tool filters and the timeouts.
pub(crate) fn options(server: &mut ServerConfig, node: &Node) -> Result<(), Fault> {
    // Gemini CLI takes `name(arguments)` for `name`.
    let without_arguments = |tool: &String| tool.split('(').next().unwrap_or(tool).to_owned();
    let included = node.read("includeTools", Node::texts)?;
    server.enabled_tools = included.map(|tools| tools.iter().map(without_arguments).collect());
    for key in ["excludeTools", "disabledTools"] {
        server.disabled_tools.extend(node.read(key, Node::texts)?.unwrap_or_default());
    }

    // Claude Code ignores less than a second too: whoever wrote 60 didn't mean milliseconds.
    let timeout = node.read("timeout", |node| node.duration_in(MILLISECOND))?;
    if let Some(timeout) = timeout.filter(|timeout| timeout.as_secs() > 0) {
        server.set_timeout(timeout);
    }
    let startup = node.read(STARTUP_KEY, |node| node.duration_in(MILLISECOND))?;
    server.startup_timeout = server.startup_timeout.max(startup.unwrap_or_default());
    Ok(())
}

fn transport(scope: &Scope<'_>, node: &Node) -> Result<Transport, Fault> {
    match target(node)? {
        Target::Command(command) => {
            if let Some(sandbox) = node.get("sandboxEnabled")
                && sandbox.flag()?
            {
                let help = "define the server in trunkline.toml to run it without one";
                return Err(unsupported(sandbox, "VS Code's sandbox", help));
            }
            let mut env = scope.exported.clone();
            let from_file = node.read("envFile", |file| env_file::read(scope, file))?;
            env.extend(from_file.unwrap_or_default());
            transport::stdio(scope, node, command, env)
        }
        Target::Url(url) => {
            if let Some(helper) = node.get("headersHelper") {
                let help = "put the headers in `headers`, with ${NAME} for a secret";
                return Err(unsupported(helper, "Claude Code's header helpers", help));
            }
            transport::http(scope, node, &[url], "headers")
        }
    }
}

/// `type` decides for an entry that has both a command and a URL. Otherwise the keys decide.
pub(crate) fn target(node: &Node) -> Result<Target<'_>, Fault> {
    let Some(kind) = node.get("type") else { return Target::of(node, &URL_KEYS) };
    let chosen = match kind.text()?.replace(['-', '_'], "").to_ascii_lowercase().as_str() {
        "stdio" | "local" => node.get("command").map(Target::Command),
        "http" | "sse" | "streamablehttp" | "remote" => node.first_of(&URL_KEYS).map(Target::Url),
        _ => {
            let help = r#"use "stdio", "http" or "sse""#;
            return Err(kind.fault("the gateway doesn't speak this `type` of transport", help));
        }
    };
    chosen.map_or_else(|| Target::of(node, &URL_KEYS), Ok)
}
