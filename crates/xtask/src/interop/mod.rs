//! `cargo xtask interop`: Trunkline's binaries against real clients, real servers and the official
//! conformance suite.
//!
//! Each module lists its checks. A check runs in a [`Sandbox`], and passes only if it also leaves
//! no process behind.

mod agents;
mod call;
mod conformance;
mod doctor;
mod model;
mod oauth;
mod sandbox;
mod schemas;
mod score;
mod sdks;
mod tap;

use std::os::unix::process::parent_id;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::sandbox::Sandbox;
use crate::workspace::{cargo, selected};
use crate::{install, process};

/// A named check. It returns a few words on what it saw.
struct Check {
    name: String,
    run: Box<CheckFn>,
}

type CheckFn = dyn Fn(&Sandbox) -> Result<String>;

impl Check {
    fn new(name: impl Into<String>, run: impl Fn(&Sandbox) -> Result<String> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }
}

fn checks(full: bool) -> Result<Vec<Check>> {
    let mut checks = sdks::checks();
    checks.extend(conformance::checks()?);
    checks.extend(call::checks());
    checks.extend(doctor::checks());
    checks.extend(oauth::checks());
    checks.extend(tap::checks());
    checks.push(schemas::check());
    if full {
        checks.extend(agents::checks());
        checks.extend(tap::agent_checks());
        checks.extend(model::checks());
    }
    Ok(checks)
}

pub(crate) fn run(full: bool, filters: &[&str]) -> Result<ExitCode> {
    install::peers()?;
    let mut checks = checks(full)?;
    checks.retain(|check| selected(&check.name, filters));
    ensure!(!checks.is_empty(), "no check matches {filters:?}; agents and models need --full");
    let has = |prefix| checks.iter().any(|check| check.name.starts_with(prefix));
    if has("agent/") {
        install::AGENTS.install()?;
    }
    if has("model/") {
        install::local_model()?;
    }
    // With the tests, dependencies get the features of `cargo test`, and aren't built twice.
    process::run(cargo().args(["build", "--workspace", "--all-targets"]))?;
    if checks.iter().any(|check| check.name == schemas::NAME) {
        schemas::record()?;
    }

    let mut failed = 0;
    for Check { name, .. } in &checks {
        let started = Instant::now();
        let verdict = Sandbox::of(name)?.run_check(name);
        let seconds = started.elapsed().as_secs_f64();
        match verdict {
            Ok(summary) => println!("ok     {name} ({seconds:.1} s): {}", summary.trim()),
            Err(error) => {
                failed += 1;
                let error = format!("{error:#}").replace('\n', "\n       ");
                println!("FAILED {name} ({seconds:.1} s)\n       {error}");
            }
        }
    }
    println!("{} passed, {failed} failed", checks.len() - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs one check, from inside its sandbox.
pub(crate) fn run_isolated(name: &str) -> Result<()> {
    ensure!(parent_id() == 1, "not in a sandbox: use `cargo xtask interop FILTER`");
    let checks = checks(true)?;
    let check = checks.iter().find(|check| check.name == name).context("no such check")?;
    let summary = (check.run)(&Sandbox::of(name)?)?;
    sandbox::ensure_alone()?;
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
