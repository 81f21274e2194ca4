//! Real clients work through `tap`, and what it records can be explained and replayed.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::agents::{add, stdio_target};
use super::ensure_text;
use super::sandbox::{Sandbox, stdio_entry};
use crate::install::{NODE_PEERS, PYTHON_PEERS};
use crate::process::argv;
use crate::workspace::trunkline;

const TAP: &[&str] = &["tap", "--trace"];

/// A public server, and a call to it that works.
pub(super) struct PublicServer {
    server: Command,
    tool: &'static str,
    arguments: Value,
    expected: &'static str,
    bad_arguments: Value,
}

/// Built on the TypeScript SDK.
pub(super) fn everything() -> PublicServer {
    PublicServer {
        server: NODE_PEERS.command("mcp-server-everything"),
        tool: "get-sum",
        arguments: json!({ "a": 19, "b": 23 }),
        expected: "is 42",
        bad_arguments: json!({ "a": "nineteen" }),
    }
}

/// Built on the Python SDK.
pub(super) fn time() -> PublicServer {
    PublicServer {
        server: PYTHON_PEERS.command("mcp-server-time"),
        tool: "convert_time",
        arguments: json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" }),
        expected: "T21:00:00+09:00",
        bad_arguments: json!({ "time": 12 }),
    }
}

pub(super) fn record_and_replay(
    sandbox: &Sandbox,
    script: &str,
    peer: PublicServer,
) -> Result<String> {
    let calls = json!([
        { "name": peer.tool, "arguments": peer.arguments },
        { "name": "no_such_tool", "arguments": {} },
        { "name": peer.tool, "arguments": peer.bad_arguments },
    ]);
    let results = |log: &str, server: &Command| -> Result<Value> {
        let server = stdio_entry(server);
        let job = json!({ "era": "modern", "server": server, "calls": calls, "answer": {} });
        Ok(sandbox.run_job(log, script, job)?["results"].take())
    };
    let recorded = results("client", with_trace(sandbox, TAP).arg("--").args(argv(&peer.server)))?;
    ensure_text(&recorded[0], peer.expected)?;

    let explained = explained_calls(sandbox)?;
    ensure!(explained.len() == 3, "explain shows {explained:?} for three calls");
    let mut verdicts = Vec::new();
    for (call, right) in explained.iter().zip(["ok", "unknown_tool", "invalid_arguments"]) {
        let is_uncertain = right != "ok" && call["outcome"] != "ok" && call["doubt"].is_string();
        ensure!(
            call["outcome"] == right || is_uncertain,
            "expected {right}, but explain says {call}"
        );
        verdicts.push(if call["outcome"] == right { right } else { "uncertain" });
    }

    let replayed = results("client-of-replay", &with_trace(sandbox, &["replay"]))?;
    for index in 0..explained.len() {
        for key in ["content", "isError", "error"] {
            let (was, is) = (&recorded[index][key], &replayed[index][key]);
            ensure!(was == is, "{key} of call {index} was {was}, and is {is} from replay");
        }
    }
    Ok(format!("explain says {}; replay gives the same results", verdicts.join(", ")))
}

pub(super) fn claude_on_stdio(sandbox: &Sandbox) -> Result<String> {
    let demo = argv(&trunkline(&["sample", "demo"]));
    let live =
        add(sandbox, "claude", "add", stdio_target(with_trace(sandbox, TAP).arg("--").args(demo)))?;
    ensure_add_was_ok(sandbox)?;
    ensure_same(
        live,
        &add(sandbox, "claude", "add", stdio_target(&with_trace(sandbox, &["replay"])))?,
    )
}

pub(super) fn claude_on_http(sandbox: &Sandbox) -> Result<String> {
    let demo = sandbox.listen("demo", &mut trunkline(&["sample", "demo"]))?;
    let tap = sandbox.listen("tap", with_trace(sandbox, TAP).args(["--url", &demo.url()?]))?;
    let live = add(sandbox, "claude", "add", vec!["--url".into(), tap.url()?])?;
    tap.stop()?;
    demo.stop()?;
    ensure_add_was_ok(sandbox)?;
    let replay = sandbox.listen("replay", &mut with_trace(sandbox, &["replay"]))?;
    let replayed = add(sandbox, "claude", "add", vec!["--url".into(), replay.url()?])?;
    replay.stop()?;
    ensure_same(live, &replayed)
}

fn ensure_same(live: String, replayed: &str) -> Result<String> {
    ensure!(live == replayed, "through tap {live}, but from replay {replayed}");
    Ok(live + ", through tap and from replay")
}

fn ensure_add_was_ok(sandbox: &Sandbox) -> Result<()> {
    let calls = explained_calls(sandbox)?;
    let is_ok = matches!(&calls[..], [call] if call["name"] == "add" && call["outcome"] == "ok");
    ensure!(is_ok, "explain shows {calls:?} for one call of add");
    Ok(())
}

/// The tool calls in the recording, as `explain` reports them.
fn explained_calls(sandbox: &Sandbox) -> Result<Vec<Value>> {
    // Its exit status says whether the calls failed, and some are meant to.
    let output = with_trace(sandbox, &["explain", "--json"]).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("explain: {}", String::from_utf8_lossy(&output.stderr)))?;
    sandbox.write("explain.json", &report)?;
    let calls = report["calls"].as_array().context("explain lists no calls")?;
    Ok(calls.iter().filter(|call| call["method"] == "tools/call").cloned().collect())
}

/// `trunkline`, with the recording's path after `args`.
fn with_trace(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = trunkline(args);
    command.arg(sandbox.path("trace.jsonl"));
    command
}
