//! Real clients work through `tap`, and what it records can be explained and replayed.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::agents::{add, stdio_target};
use super::peers::{SDK_CLIENTS, SdkClient};
use super::sandbox::{Sandbox, argv, binary, stdio_entry};
use super::{Check, ensure_text};
use crate::install::{NODE_PEERS, PYTHON_PEERS};

const TRACE: &str = "trace.jsonl";

/// A public server, and a call to it that works.
struct PublicServer {
    server: Command,
    tool: &'static str,
    arguments: Value,
    expected: &'static str,
    bad_arguments: Value,
}

pub(super) fn checks() -> Vec<Check> {
    let mut checks = Vec::new();
    for (client, script) in SDK_CLIENTS {
        for (server, peer) in [("everything", everything as fn() -> _), ("time", time)] {
            let name = format!("tap/{client}/{server}");
            checks
                .push(Check::new(name, move |sandbox| record_and_replay(sandbox, script, peer()?)));
        }
    }
    checks
}

pub(super) fn agent_checks() -> Vec<Check> {
    vec![
        Check::new("agent/claude/tap/stdio", claude_on_stdio),
        Check::new("agent/claude/tap/http", claude_on_http),
    ]
}

/// Built on the TypeScript SDK.
fn everything() -> Result<PublicServer> {
    Ok(PublicServer {
        server: Command::new(NODE_PEERS.program("mcp-server-everything")?),
        tool: "get-sum",
        arguments: json!({ "a": 19, "b": 23 }),
        expected: "is 42",
        bad_arguments: json!({ "a": "nineteen" }),
    })
}

/// Built on the Python SDK.
fn time() -> Result<PublicServer> {
    Ok(PublicServer {
        server: Command::new(PYTHON_PEERS.program("mcp-server-time")?),
        tool: "convert_time",
        arguments: json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" }),
        expected: "T21:00:00+09:00",
        bad_arguments: json!({ "time": 12 }),
    })
}

fn record_and_replay(sandbox: &Sandbox, script: SdkClient, peer: PublicServer) -> Result<String> {
    let calls = json!([
        { "name": peer.tool, "arguments": peer.arguments },
        { "name": "no_such_tool", "arguments": {} },
        { "name": peer.tool, "arguments": peer.bad_arguments },
    ]);
    let results = |log: &str, server: &Command| -> Result<Value> {
        let server = stdio_entry(server);
        let job = json!({ "era": "modern", "server": server, "calls": calls, "answer": {} });
        Ok(sandbox.run_job(log, script()?, job)?["results"].take())
    };
    let recorded = results("client", tap(sandbox)?.arg("--").args(argv(&peer.server)))?;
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

    let replayed = results("client-of-replay", &replay(sandbox)?)?;
    for index in 0..explained.len() {
        for key in ["content", "isError", "error"] {
            let (was, is) = (&recorded[index][key], &replayed[index][key]);
            ensure!(was == is, "{key} of call {index} was {was}, and is {is} from replay");
        }
    }
    Ok(format!("explain says {}; replay gives the same results", verdicts.join(", ")))
}

fn claude_on_stdio(sandbox: &Sandbox) -> Result<String> {
    let demo = argv(binary("trunkline")?.args(["sample", "demo"]));
    let live = add(sandbox, "claude", "add", stdio_target(tap(sandbox)?.arg("--").args(demo)))?;
    ensure_add_was_ok(sandbox)?;
    ensure_same(live, &add(sandbox, "claude", "add", stdio_target(&replay(sandbox)?))?)
}

fn claude_on_http(sandbox: &Sandbox) -> Result<String> {
    let demo = sandbox.listen("demo", binary("trunkline")?.args(["sample", "demo"]))?;
    let tap = sandbox.listen("tap", tap(sandbox)?.args(["--url", &demo.url()?]))?;
    let live = add(sandbox, "claude", "add", vec!["--url".into(), tap.url()?])?;
    tap.stop()?;
    demo.stop()?;
    ensure_add_was_ok(sandbox)?;
    let replay = sandbox.listen("replay", &mut replay(sandbox)?)?;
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
    let output =
        binary("trunkline")?.args(["explain", "--json"]).arg(sandbox.path(TRACE)).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("explain: {}", String::from_utf8_lossy(&output.stderr)))?;
    sandbox.write("explain.json", &report)?;
    let calls = report["calls"].as_array().context("explain lists no calls")?;
    Ok(calls.iter().filter(|call| call["method"] == "tools/call").cloned().collect())
}

fn tap(sandbox: &Sandbox) -> Result<Command> {
    let mut tap = binary("trunkline")?;
    tap.args(["tap", "--trace"]).arg(sandbox.path(TRACE));
    Ok(tap)
}

fn replay(sandbox: &Sandbox) -> Result<Command> {
    let mut replay = binary("trunkline")?;
    replay.arg("replay").arg(sandbox.path(TRACE));
    Ok(replay)
}
