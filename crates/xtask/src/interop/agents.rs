//! Claude Code and Codex, steered by a scripted model, call `add` on the `demo` sample.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::sandbox::Sandbox;
use crate::install::{self, AGENTS};
use crate::process::argv;
use crate::workspace::trunkline;

pub(super) fn direct_stdio(sandbox: &Sandbox, agent: &str) -> Result<String> {
    add(sandbox, agent, "add", stdio_target(&trunkline(&["sample", "demo"])))
}

/// A server that answers one era alone proves that the agent spoke it.
pub(super) fn direct_http(sandbox: &Sandbox, agent: &str, era: &str) -> Result<String> {
    let demo = sandbox.listen("demo", &mut trunkline(&["sample", "demo", "--era", era]))?;
    let mut target = vec!["--url".into(), demo.url()?];
    if (agent, era) == ("codex", "modern") {
        target.push("--client-arg=--enable=mcp_2026_07_28".into());
    }
    let answer = add(sandbox, agent, "add", target)?;
    demo.stop().map(|()| answer)
}

// With no configuration, the gateway serves the samples.
pub(super) fn gateway_stdio(sandbox: &Sandbox, agent: &str) -> Result<String> {
    add(sandbox, agent, "demo__add", stdio_target(sandbox.gateway().arg("--stdio")))
}

pub(super) fn gateway_http(sandbox: &Sandbox, agent: &str) -> Result<String> {
    let gateway = sandbox.listen_until_ready(&mut sandbox.gateway())?;
    let answer = add(sandbox, agent, "demo__add", vec!["--url".into(), gateway.url()?])?;
    gateway.stop().map(|()| answer)
}

pub(super) fn stdio_target(server: &Command) -> Vec<String> {
    [vec!["--".into()], argv(server)].concat()
}

/// The runner fails unless the call succeeded and its result reached the model.
pub(super) fn add(
    sandbox: &Sandbox,
    agent: &str,
    tool: &str,
    target: Vec<String>,
) -> Result<String> {
    let script =
        json!([{ "call": tool, "arguments": { "a": 19, "b": 23 } }, { "say": "{result}" }]);
    let mut runner = runner(sandbox, agent, &script)?;
    runner.args(["--expect", "42"]).args(target);
    let answer = sandbox.output("agent", &mut runner)?;
    Ok(format!("the model saw {}", answer.lines().last().unwrap_or_default()))
}

/// The command that runs the agent with a model that follows `script`. The caller adds the servers.
pub(super) fn runner(sandbox: &Sandbox, agent: &str, script: &Value) -> Result<Command> {
    let mut runner = install::script("run_agent.py");
    runner.arg(agent).arg("--bin").arg(AGENTS.program(agent));
    runner.arg("--script").arg(sandbox.write("script.json", script)?);
    runner.arg("--log").arg(sandbox.path("model-requests.jsonl"));
    Ok(runner)
}
