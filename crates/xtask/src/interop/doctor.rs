//! `trunkline doctor` against the public servers, none of which may fail.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::sandbox::{Sandbox, binary};
use super::sdks::desktop_config;
use super::{Check, peers};

const SUM: &str = r#"get-sum={"a":19,"b":23}"#;

pub(super) fn checks() -> Vec<Check> {
    vec![
        Check::new("doctor/public-servers", public_servers),
        Check::new("doctor/streamable-http", |it| on_http(it, "streamableHttp", "/mcp", "http")),
        Check::new("doctor/http-sse", |it| on_http(it, "sse", "/sse", "http.old-sse")),
    ]
}

fn public_servers(sandbox: &Sandbox) -> Result<String> {
    let checks = run_doctor(
        sandbox,
        binary("trunkline")?.arg("doctor").arg("--config").arg(desktop_config(sandbox)?),
    )?;
    let legacy = ["everything", "filesystem", "memory"].map(|name| (name, "era.legacy-only"));
    for (server, id) in legacy.into_iter().chain([("time", "era"), ("git", "era")]) {
        let is_it = |check: &Value| check["server"] == server && check["id"] == id;
        ensure!(checks.iter().any(is_it), "{server} has no verdict {id}");
    }
    Ok(summary(&checks))
}

fn on_http(sandbox: &Sandbox, mode: &str, path: &str, verdict: &str) -> Result<String> {
    let server = peers::everything(sandbox, mode)?;
    let url = format!("http://{}{path}", server.address()?);
    let checks =
        run_doctor(sandbox, binary("trunkline")?.args(["doctor", "--call", SUM, "--url", &url]))?;
    for id in [verdict, "calls"] {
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
