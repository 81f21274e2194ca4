//! Trunkline as the client: `trunkline call` against the public `everything` server, which speaks
//! only the legacy protocol.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, built};
use super::{Check, ensure_text};
use crate::install::NODE_PEERS;
use crate::process::Process;

pub(super) fn checks() -> Vec<Check> {
    vec![
        Check::new("call/elicitation-through-gateway", elicitation),
        Check::new("call/streamable-http", |sandbox| add(sandbox, "streamableHttp", "/mcp")),
        Check::new("call/http-sse", |sandbox| add(sandbox, "sse", "/sse")),
    ]
}

/// A modern client answers what a legacy server asks in the middle of a call.
fn elicitation(sandbox: &Sandbox) -> Result<String> {
    let command = json!(NODE_PEERS.program("mcp-server-everything")?);
    let config =
        sandbox.write("trunkline.toml", format!("[servers.everything]\ncommand = {command}\n"))?;
    let gateway = sandbox.listen_until_ready(sandbox.gateway()?.arg("--config").arg(config))?;
    let tool = "everything__trigger-elicitation-request";
    let args = [tool, "--era", "modern", "--answer", r#"{"name":"Ada"}"#];
    ensure_text(&call(sandbox, &gateway.url(), &args)?, "- Name: Ada")?;
    gateway.stop()?;
    Ok("the server got the answer".into())
}

fn add(sandbox: &Sandbox, mode: &str, path: &str) -> Result<String> {
    // The sandbox has a network of its own, so any port is free.
    let address = SocketAddr::from(([127, 0, 0, 1], 3001));
    let mut everything = Command::new(NODE_PEERS.program("mcp-server-everything")?);
    everything.arg(mode).env("PORT", address.port().to_string());
    let mut server = Process::start(&mut everything, &sandbox.path("everything"))?;
    server.wait_for_listener(address)?;
    let result = call(sandbox, &format!("http://{address}{path}"), &["get-sum", "a=19", "b=23"])?;
    ensure_text(&result, "is 42")?;
    server.stop()?;
    Ok("the sum is 42".into())
}

/// The result of a call that must end as `ok`.
fn call(sandbox: &Sandbox, url: &str, args: &[&str]) -> Result<Value> {
    let mut call = built("trunkline")?;
    let output =
        sandbox.output("call", call.arg("call").args(args).args(["--json", "--url", url]))?;
    let mut report: Value =
        serde_json::from_str(&output).with_context(|| format!("not JSON: {output}"))?;
    ensure!(report["outcome"] == "ok", "the outcome is not ok: {report}");
    Ok(report["result"].take())
}
