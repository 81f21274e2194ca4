//! The official TypeScript and Python clients call five public servers through one gateway, which
//! is configured by a Claude Desktop file. They also call the samples, which has them check the
//! SDK's derived schemas and answer its asks.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Check;
use super::sandbox::{Sandbox, argv, built};
use crate::install::{self, NODE_PEERS, PYTHON_PEERS};
use crate::workspace::source;

const FILE_TEXT: &str = "Zürich → 東京, \"quoted\"\nand a second line";
const COMMIT_SUBJECT: &str = "Lay the first cable";

/// Makes the command that runs a client script.
pub(super) type Script = fn() -> Result<Command>;

#[derive(Clone, Copy)]
struct Era {
    name: &'static str,
    revision: &'static str,
}

const ERAS: [Era; 2] = [
    Era { name: "modern", revision: "2026-07-28" },
    Era { name: "legacy", revision: "2025-11-25" },
];

pub(super) fn checks() -> Vec<Check> {
    let mut checks = Vec::new();
    for (language, script) in [("typescript", typescript as Script), ("python", python)] {
        for era in ERAS {
            let mut check = |route, run: fn(&Sandbox, Script, Era) -> Result<String>| {
                let name = format!("sdk/{language}/{}/{route}", era.name);
                checks.push(Check::new(name, move |sandbox| run(sandbox, script, era)));
            };
            check("http", over_http);
            check("stdio", over_stdio);
            check("samples-http", samples_over_http);
            check("samples-stdio", samples_over_stdio);
        }
    }
    checks
}

pub(crate) fn typescript() -> Result<Command> {
    let mut node = Command::new(NODE_PEERS.program("node")?);
    node.arg(install::typescript_dir()?.join("client.ts"));
    Ok(node)
}

pub(crate) fn python() -> Result<Command> {
    let mut python = Command::new(PYTHON_PEERS.program("python")?);
    python.arg(source("interop/python/client.py"));
    Ok(python)
}

fn over_http(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let config = desktop_config(sandbox)?;
    let gateway = sandbox.listen_until_ready(sandbox.gateway()?.arg("--config").arg(config))?;
    let server = json!({ "url": gateway.url() });
    let summary = make_calls(sandbox, script, era, server, &public_calls(sandbox))?;
    gateway.stop()?;
    Ok(summary)
}

fn over_stdio(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let config = desktop_config(sandbox)?;
    let gateway = argv(sandbox.gateway()?.args(["--stdio", "--config"]).arg(config));
    let server = json!({ "command": gateway[0], "args": gateway[1..] });
    make_calls(sandbox, script, era, server, &public_calls(sandbox))
}

// With no configuration, the gateway serves the samples.
fn samples_over_http(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let gateway = sandbox.listen_until_ready(&mut sandbox.gateway()?)?;
    let server = json!({ "url": gateway.url() });
    let summary = make_calls(sandbox, script, era, server, &sample_calls(sandbox)?)?;
    gateway.stop()?;
    Ok(summary)
}

fn samples_over_stdio(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let gateway = argv(sandbox.gateway()?.arg("--stdio"));
    let server = json!({ "command": gateway[0], "args": gateway[1..] });
    make_calls(sandbox, script, era, server, &sample_calls(sandbox)?)
}

/// Writes the file, and what its servers serve.
pub(super) fn desktop_config(sandbox: &Sandbox) -> Result<PathBuf> {
    let repository = sandbox.path("repository");
    fs::create_dir(&repository)?;
    sandbox.write("repository/note.txt", FILE_TEXT)?;
    for step in [&["init"][..], &["add", "."], &["commit", "--message", COMMIT_SUBJECT]] {
        let identity = ["-c", "user.name=interop", "-c", "user.email=interop@example.com"];
        let mut git = Command::new("git");
        sandbox.output("git", git.args(identity).args(step).current_dir(&repository))?;
    }
    let servers = json!({
        "everything": { "command": NODE_PEERS.program("mcp-server-everything")? },
        "filesystem": {
            "command": NODE_PEERS.program("mcp-server-filesystem")?,
            "args": [repository],
        },
        "memory": {
            "command": NODE_PEERS.program("mcp-server-memory")?,
            "env": { "MEMORY_FILE_PATH": sandbox.path("memory.jsonl") },
        },
        "time": {
            "command": PYTHON_PEERS.program("mcp-server-time")?,
            "args": ["--local-timezone", "UTC"],
        },
        "git": {
            "command": PYTHON_PEERS.program("mcp-server-git")?,
            "args": ["--repository", repository],
        },
    });
    sandbox.write("claude_desktop_config.json", json!({ "mcpServers": servers }))
}

#[derive(Serialize)]
struct Call {
    name: &'static str,
    arguments: Value,
    /// Text that only a server which did the work can return.
    #[serde(skip)]
    expected: &'static str,
}

fn public_calls(sandbox: &Sandbox) -> Vec<Call> {
    let call = |name, arguments, expected| Call { name, arguments, expected };
    let cable = json!({ "name": "cable", "entityType": "thing", "observations": ["is laid"] });
    let noon =
        json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
    let note = sandbox.path("repository/note.txt");
    vec![
        call("everything__get-sum", json!({ "a": 19, "b": 23 }), "is 42"),
        call("filesystem__read_text_file", json!({ "path": note }), FILE_TEXT),
        call("memory__create_entities", json!({ "entities": [cable] }), "cable"),
        call("memory__read_graph", json!({}), "is laid"),
        call("time__convert_time", noon, "T21:00:00+09:00"),
        call("git__git_log", json!({ "repo_path": sandbox.path("repository") }), COMMIT_SUBJECT),
    ]
}

fn sample_calls(sandbox: &Sandbox) -> Result<Vec<Call>> {
    // The handle comes from another instance of `desk`, which shares the gateway's state.
    let desk =
        argv(built("trunkline")?.args(["sample", "desk", "--state"]).arg(sandbox.path("state")));
    let mut diagnose = built("trunkline")?;
    diagnose.args(["call", "start_diagnosis", "host=laptop-42", "--json", "--"]).args(desk);
    let mut report: Value = serde_json::from_str(&sandbox.output("diagnose", &mut diagnose)?)?;
    let handle = report["result"]["structuredContent"].take();

    let call = |name, arguments, expected| Call { name, arguments, expected };
    Ok(vec![
        call("demo__add", json!({ "a": 19, "b": 23 }), "The sum is 42"),
        call("workshops__read_workshop", json!({ "workshop_id": "W2" }), r#""capacity":null"#),
        call("workshops__read_workshop", json!({ "workshop_id": "W99" }), "not_found"),
        call("desk__search_kb", json!({ "query": "vpn" }), "Renewing a VPN certificate"),
        call("desk__run_remediation", handle, r#""applied":{"host":"laptop-42""#),
    ])
}

/// What a client script prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    protocol_version: String,
    tools: Vec<String>,
    results: Vec<Value>,
}

fn make_calls(
    sandbox: &Sandbox,
    script: Script,
    era: Era,
    server: Value,
    calls: &[Call],
) -> Result<String> {
    let answer = json!({ "approve": true });
    let job = json!({ "era": era.name, "server": server, "calls": calls, "answer": answer });
    let output = sandbox.output("client", script()?.arg(sandbox.write("job.json", job)?))?;
    let Report { protocol_version, tools, results } =
        serde_json::from_str(&output).context("reading the client's report")?;

    ensure!(
        protocol_version == era.revision,
        "negotiated {protocol_version}, not {}",
        era.revision
    );
    ensure!(results.len() == calls.len(), "{} results of {} calls", results.len(), calls.len());
    for (Call { name, expected, .. }, result) in calls.iter().zip(&results) {
        ensure!(tools.iter().any(|tool| tool == name), "{name} is not among {tools:?}");
        super::ensure_text(result, expected).context(*name)?;
    }
    Ok(format!("{protocol_version}, {} tools, {} calls", tools.len(), calls.len()))
}
