//! Trunkline as the client: `trunkline call` against the public `everything` server, which speaks
//! only the legacy protocol.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, binary};
use super::{Check, ensure_text, peers};
use crate::install::NODE_PEERS;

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
    ensure_text(&call(sandbox, &gateway.url()?, &args)?, "- Name: Ada")?;
    gateway.stop()?;
    Ok("the server got the answer".into())
}

fn add(sandbox: &Sandbox, mode: &str, path: &str) -> Result<String> {
    let server = peers::everything(sandbox, mode)?;
    let url = format!("http://{}{path}", server.address()?);
    ensure_text(&call(sandbox, &url, &["get-sum", "a=19", "b=23"])?, "is 42")?;
    server.stop()?;
    Ok("the sum is 42".into())
}

/// The result of a call that must end as `ok`.
fn call(sandbox: &Sandbox, url: &str, args: &[&str]) -> Result<Value> {
    let mut call = binary("trunkline")?;
    let mut report =
        sandbox.json("call", call.arg("call").args(args).args(["--json", "--url", url]))?;
    ensure!(report["outcome"] == "ok", "the outcome is not ok: {report}");
    Ok(report["result"].take())
}
