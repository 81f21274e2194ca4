//! Trunkline as the client: `trunkline call` against the public `everything` server, which speaks
//! only the legacy protocol, and `trunkline doctor` against the public servers, none of which may fail.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::ensure_text;
use super::sandbox::Sandbox;
use super::sdks::desktop_config;
use crate::install::NODE_PEERS;
use crate::process::{Process, server_table};
use crate::workspace::trunkline;

const SUM: &str = r#"get-sum={"a":19,"b":23}"#;

/// A modern client answers what a legacy server asks in the middle of a call.
pub(super) fn call_eliciting(sandbox: &Sandbox) -> Result<String> {
    let config = server_table("everything", &NODE_PEERS.command("mcp-server-everything"));
    let config = sandbox.write("trunkline.toml", config)?;
    let gateway = sandbox.listen_until_ready(sandbox.gateway().arg("--config").arg(config))?;
    let tool = "everything__trigger-elicitation-request";
    let args = [tool, "--era", "modern", "--answer", r#"{"name":"Ada"}"#];
    ensure_text(&call(sandbox, &gateway.url()?, &args)?, "- Name: Ada")?;
    gateway.stop()?;
    Ok("the server got the answer".into())
}

pub(super) fn call_on_http(sandbox: &Sandbox, transport: &str) -> Result<String> {
    let (server, url) = everything(sandbox, transport)?;
    ensure_text(&call(sandbox, &url, &["get-sum", "a=19", "b=23"])?, "is 42")?;
    server.stop()?;
    Ok("the sum is 42".into())
}

/// The result of a call that must end as `ok`.
fn call(sandbox: &Sandbox, url: &str, args: &[&str]) -> Result<Value> {
    let mut report =
        sandbox.json("call", trunkline(&["call"]).args(args).args(["--json", "--url", url]))?;
    ensure!(report["outcome"] == "ok", "the outcome is not ok: {report}");
    Ok(report["result"].take())
}

pub(super) fn doctor_on_stdio(sandbox: &Sandbox) -> Result<String> {
    let checks =
        run_doctor(sandbox, trunkline(&["doctor", "--config"]).arg(desktop_config(sandbox)?))?;
    let legacy = ["everything", "filesystem", "memory"].map(|name| (name, "era.legacy-only"));
    for (server, id) in legacy.into_iter().chain([("time", "era"), ("git", "era")]) {
        let is_it = |check: &Value| check["server"] == server && check["id"] == id;
        ensure!(checks.iter().any(is_it), "{server} has no verdict {id}");
    }
    Ok(summary(&checks))
}

pub(super) fn doctor_on_http(sandbox: &Sandbox, transport: &str) -> Result<String> {
    let (server, url) = everything(sandbox, transport)?;
    let checks = run_doctor(sandbox, &mut trunkline(&["doctor", "--call", SUM, "--url", &url]))?;
    for id in [if transport == "sse" { "http.old-sse" } else { "http" }, "calls"] {
        ensure!(checks.iter().any(|check| check["id"] == id), "there is no verdict {id}");
    }
    server.stop()?;
    Ok(summary(&checks))
}

/// Returns the doctor's checks, and fails if any of them failed or was skipped.
fn run_doctor(sandbox: &Sandbox, doctor: &mut Command) -> Result<Vec<Value>> {
    let report = sandbox.json("doctor", doctor.arg("--json"))?;
    let checks = report["checks"].as_array().context("there are no checks")?;
    for check in checks {
        ensure!(check["status"] == "pass" || check["status"] == "warn", "{check}");
    }
    Ok(checks.clone())
}

fn summary(checks: &[Value]) -> String {
    let warnings = checks.iter().filter(|check| check["status"] == "warn");
    let ids: Vec<_> = warnings.filter_map(|check| check["id"].as_str()).collect();
    format!("{} checks, no failure; warnings: {}", checks.len(), ids.join(", "))
}

/// Starts the public `everything` server on an HTTP transport. Returns it and its URL.
fn everything(sandbox: &Sandbox, transport: &str) -> Result<(Process, String)> {
    let address = SocketAddr::from(([127, 0, 0, 1], 3001));
    let mut command = NODE_PEERS.command("mcp-server-everything");
    command.arg(transport).env("PORT", address.port().to_string());
    let server = Process::start_at(&mut command, &sandbox.path("everything"), address)?;
    let path = if transport == "sse" { "sse" } else { "mcp" };
    Ok((server, format!("http://{address}/{path}")))
}
