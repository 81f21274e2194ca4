//! The official TypeScript and Python clients call five public servers through one gateway, which
//! is configured by a Claude Desktop file. They also call the samples, and so validate the SDK's
//! derived schemas and answer its elicitations.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, stdio_entry};
use crate::era::Era;
use crate::install::{NODE_PEERS, PYTHON_PEERS};
use crate::process::argv;
use crate::workspace::trunkline;

const FILE_TEXT: &str = "Zürich → 東京, \"quoted\"\nand a second line";
const COMMIT_SUBJECT: &str = "Lay the first cable";

pub(super) fn run(sandbox: &Sandbox, script: &str, era: Era, route: &str) -> Result<String> {
    // With no configuration, the gateway serves the samples.
    let mut serve = sandbox.gateway();
    let calls = if route.starts_with("samples-") {
        sample_calls(sandbox)?
    } else {
        serve.arg("--config").arg(desktop_config(sandbox)?);
        public_calls(sandbox)
    };
    if route.ends_with("stdio") {
        return make_calls(sandbox, script, era, stdio_entry(serve.arg("--stdio")), &calls);
    }
    let gateway = sandbox.listen_until_ready(&mut serve)?;
    let summary = make_calls(sandbox, script, era, json!({ "url": gateway.url()? }), &calls)?;
    gateway.stop().map(|()| summary)
}

/// Writes a Claude Desktop file for the five public servers, and the repository that they serve.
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
        "everything": { "command": NODE_PEERS.program("mcp-server-everything") },
        "filesystem": {
            "command": NODE_PEERS.program("mcp-server-filesystem"),
            "args": [repository],
        },
        "memory": {
            "command": NODE_PEERS.program("mcp-server-memory"),
            "env": { "MEMORY_FILE_PATH": sandbox.path("memory.jsonl") },
        },
        "time": {
            "command": PYTHON_PEERS.program("mcp-server-time"),
            "args": ["--local-timezone", "UTC"],
        },
        "git": {
            "command": PYTHON_PEERS.program("mcp-server-git"),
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
    let desk = argv(trunkline(&["sample", "desk", "--state"]).arg(sandbox.path("state")));
    let mut diagnose = trunkline(&["call", "start_diagnosis", "host=laptop-42", "--json", "--"]);
    let handle =
        sandbox.json("diagnose", diagnose.args(desk))?["result"]["structuredContent"].take();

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
    script: &str,
    era: Era,
    server: Value,
    calls: &[Call],
) -> Result<String> {
    let answer = json!({ "approve": true });
    let job = json!({ "era": era, "server": server, "calls": calls, "answer": answer });
    let Report { protocol_version, tools, results } =
        serde_json::from_value(sandbox.run_job("client", script, job)?)?;
    let expected = era.revision();
    ensure!(protocol_version == expected, "negotiated {protocol_version}, not {expected}");
    ensure!(results.len() == calls.len(), "{} results of {} calls", results.len(), calls.len());
    for (Call { name, expected, .. }, result) in calls.iter().zip(&results) {
        ensure!(tools.iter().any(|tool| tool == name), "{name} is not among {tools:?}");
        super::ensure_text(result, expected).context(*name)?;
    }
    Ok(format!("{protocol_version}, {} tools, {} calls", tools.len(), calls.len()))
}
