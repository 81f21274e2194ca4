//! `cargo xtask interop`: Trunkline's binaries against real clients, real servers and the official
//! conformance suite.
//!
//! A check runs in a [`Sandbox`], and passes only if it also leaves no process behind.

mod agents;
mod apps;
mod commands;
mod conformance;
mod conformance_results;
mod console;
mod faulty_lists;
mod init;
mod model;
mod oauth;
mod sandbox;
mod schemas;
mod sdks;
mod servers;
mod tap;

use std::os::unix::process::parent_id;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::sandbox::Sandbox;
use crate::era::ERAS;
use crate::install::SDK_CLIENTS;
use crate::workspace::{build, selected};
use crate::{check, install};

type Check = check::Check<Sandbox>;

/// The checks, by name. The last ones need `full`.
fn checks(full: bool) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for (language, script) in SDK_CLIENTS {
        for era in ERAS {
            for route in ["http", "stdio", "samples-http", "samples-stdio"] {
                let name = format!("sdk/{language}/{era}/{route}");
                checks.push(Check::new(name, move |it| sdks::run(it, script, era, route)));
            }
            let name = format!("strict/{language}/{era}");
            checks.push(Check::new(name, move |it| faulty_lists::run(it, script, era)));
        }
        for (server, peer) in [("everything", tap::everything as fn() -> _), ("time", tap::time)] {
            let name = format!("tap/{language}/{server}");
            checks.push(Check::new(name, move |it| tap::record_and_replay(it, script, peer())));
        }
    }
    checks.extend(conformance::checks()?);
    checks.extend([
        Check::new("apps/modern", |it| apps::use_apps(it, "modern")),
        Check::new("apps/legacy", |it| apps::use_apps(it, "legacy")),
        Check::new("call/elicitation-through-gateway", commands::call_eliciting),
        Check::new("call/streamable-http", |it| commands::call_on_http(it, "streamableHttp")),
        Check::new("call/http-sse", |it| commands::call_on_http(it, "sse")),
        Check::new("console/team", |it| console::team(it, "team")),
        Check::new("console/slips", |it| console::team(it, "slips")),
        Check::new("console/one-time-link", |it| console::run_browser(it, "link", &[])),
        Check::new("console/provider", console::provider),
        Check::new("doctor/public-servers", commands::doctor_on_stdio),
        Check::new("doctor/streamable-http", |it| commands::doctor_on_http(it, "streamableHttp")),
        Check::new("doctor/http-sse", |it| commands::doctor_on_http(it, "sse")),
        Check::new("oauth/login-call-refresh-logout", oauth::user_login),
        Check::new("oauth/gateway-with-a-login", oauth::gateway_with_a_login),
        Check::new("oauth/gateway-with-client-credentials", oauth::client_credentials),
        Check::new(schemas::NAME, schemas::validate),
    ]);
    if !full {
        return Ok(checks);
    }
    for agent in ["claude", "codex"] {
        let mut check = |route, run: fn(&Sandbox, &str) -> Result<String>| {
            checks.push(Check::new(format!("agent/{agent}/{route}"), move |it| run(it, agent)));
        };
        check("direct/stdio", agents::direct_stdio);
        check("direct/http", |it, agent| agents::direct_http(it, agent, "auto"));
        check("direct/http-modern", |it, agent| agents::direct_http(it, agent, "modern"));
        check("direct/http-legacy", |it, agent| agents::direct_http(it, agent, "legacy"));
        check("gateway/stdio", agents::gateway_stdio);
        check("gateway/http", agents::gateway_http);
        check("init", init::compare);
    }
    checks.extend([
        Check::new("agent/claude/tap/stdio", tap::claude_on_stdio),
        Check::new("agent/claude/tap/http", tap::claude_on_http),
        Check::new("model/openai", |it| model::add(it, "openai")),
        Check::new("model/anthropic", |it| model::add(it, "anthropic")),
        Check::new("model/outgrown", model::context_overflow),
    ]);
    checks.extend(servers::checks()?);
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
    Ok(check::run_all(&checks, |check| Sandbox::of(&check.name).run_check(&check.name)))
}

/// Runs one check, from inside its sandbox.
pub(crate) fn run_isolated(name: &str) -> Result<()> {
    ensure!(parent_id() == 1, "not in a sandbox: use `cargo xtask interop FILTER`");
    let checks = checks(true)?;
    let check = checks.iter().find(|check| check.name == name).context("no such check")?;
    let summary = (check.run)(&Sandbox::of(name))?;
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
