//! `cargo xtask interop`: Trunkline's binaries against real clients, real servers and the official
//! conformance suite.
//!
//! Each module lists its checks. A check runs in a [`Sandbox`], and passes only if it also leaves
//! no process behind.

mod agents;
mod apps;
mod call;
mod conformance;
mod conformance_results;
mod console;
mod doctor;
mod faulty_lists;
mod init;
mod model;
mod oauth;
mod peers;
mod sandbox;
mod schemas;
mod sdks;
mod servers;
mod tap;

use std::os::unix::process::parent_id;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) use self::peers::SDK_CLIENTS;
use self::sandbox::Sandbox;
use crate::workspace::{build, selected};
use crate::{check, install};

type Check = check::Check<Sandbox>;

fn checks(full: bool) -> Result<Vec<Check>> {
    let mut checks = sdks::checks();
    checks.extend(faulty_lists::checks());
    checks.extend(conformance::checks()?);
    checks.extend(apps::checks());
    checks.extend(call::checks());
    checks.extend(console::checks());
    checks.extend(doctor::checks());
    checks.extend(oauth::checks());
    checks.extend(tap::checks());
    checks.push(schemas::check());
    if full {
        checks.extend(agents::checks());
        checks.extend(init::checks());
        checks.extend(tap::agent_checks());
        checks.extend(model::checks());
        checks.extend(servers::checks()?);
    }
    Ok(checks)
}

pub(crate) fn run(full: bool, filters: &[&str]) -> Result<ExitCode> {
    install::peers()?;
    let mut checks = checks(full)?;
    checks.retain(|check| selected(&check.name, filters));
    ensure!(
        !checks.is_empty(),
        "no check matches {filters:?}; agents, models and public servers need --full"
    );
    let has = |prefix| checks.iter().any(|check| check.name.starts_with(prefix));
    if has("agent/") {
        install::AGENTS.install()?;
    }
    if has("apps/") {
        install::APPS.install()?;
    }
    if has("model/") {
        install::local_model()?;
    }
    if has("server/") {
        install::SERVERS.into_iter().try_for_each(install::Pins::install)?;
    }
    build()?;
    if checks.iter().any(|check| check.name == schemas::NAME) {
        schemas::record()?;
    }
    Ok(check::run_all(&checks, |check| Sandbox::of(&check.name)?.run_check(&check.name)))
}

/// Runs one check, from inside its sandbox.
pub(crate) fn run_isolated(name: &str) -> Result<()> {
    ensure!(parent_id() == 1, "not in a sandbox: use `cargo xtask interop FILTER`");
    let checks = checks(true)?;
    let check = checks.iter().find(|check| check.name == name).context("no such check")?;
    let summary = (check.run)(&Sandbox::of(name)?)?;
    sandbox::ensure_no_leaks()?;
    println!("{summary}");
    Ok(())
}

/// Fails unless a tool's result is a success with `expected` in one of its texts.
fn ensure_text(result: &Value, expected: &str) -> Result<()> {
    let mut blocks = result["content"].as_array().into_iter().flatten();
    let found = blocks.any(|block| block["text"].as_str().is_some_and(|t| t.contains(expected)));
    ensure!(found && result["isError"] != true, "expected {expected:?}, got {result}");
    Ok(())
}
