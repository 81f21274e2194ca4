//! The official TypeScript and Python clients call five public servers through one gateway, which
//! is configured by a Claude Desktop file.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Check;
use super::sandbox::{Sandbox, argv};
use crate::install::{self, NODE_PEERS, PYTHON_PEERS};
use crate::workspace::source;

const FILE_TEXT: &str = "Zürich → 東京, \"quoted\"\nand a second line";
const COMMIT_SUBJECT: &str = "Lay the first cable";

/// Makes the command that runs a client script.
type Script = fn() -> Result<Command>;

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
            let name = format!("sdk/{language}/{}", era.name);
            checks.push(Check::new(format!("{name}/http"), move |s| over_http(s, script, era)));
            checks.push(Check::new(format!("{name}/stdio"), move |s| over_stdio(s, script, era)));
        }
    }
    checks
}

fn typescript() -> Result<Command> {
    let mut node = Command::new(NODE_PEERS.program("node")?);
    node.arg(install::typescript_dir()?.join("client.ts"));
    Ok(node)
}

fn python() -> Result<Command> {
    let mut python = Command::new(PYTHON_PEERS.program("python")?);
    python.arg(source("interop/python/client.py"));
    Ok(python)
}

fn over_http(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let config = desktop_config(sandbox)?;
    let gateway = sandbox.listen_until_ready(sandbox.gateway()?.arg("--config").arg(config))?;
    let summary = call_every_server(sandbox, script, era, json!({ "url": gateway.url() }))?;
    gateway.stop()?;
    Ok(summary)
}

fn over_stdio(sandbox: &Sandbox, script: Script, era: Era) -> Result<String> {
    let config = desktop_config(sandbox)?;
    let gateway = argv(sandbox.gateway()?.args(["--stdio", "--config"]).arg(config));
    call_every_server(sandbox, script, era, json!({ "command": gateway[0], "args": gateway[1..] }))
}

/// Writes the file, and what its servers serve.
fn desktop_config(sandbox: &Sandbox) -> Result<PathBuf> {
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

fn calls(sandbox: &Sandbox) -> Vec<Call> {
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

/// What a client script prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    protocol_version: String,
    tools: Vec<String>,
    results: Vec<Value>,
}

fn call_every_server(sandbox: &Sandbox, script: Script, era: Era, server: Value) -> Result<String> {
    let calls = calls(sandbox);
    let job = json!({ "era": era.name, "server": server, "calls": calls });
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
