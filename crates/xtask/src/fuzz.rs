//! `cargo xtask fuzz`: runs libFuzzer on each of the project's own parsers, for a limited time.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::process;
use crate::workspace::{self, read, selected, source};

pub(crate) fn run(filters: &[&str]) -> Result<()> {
    let seconds: u32 = env::var("FUZZ_SECONDS")
        .map_or(Ok(60), |it| it.parse())
        .context("FUZZ_SECONDS must be a whole number")?;
    let mut readers = seeds()?;
    readers.retain(|(name, _)| selected(name, filters));
    ensure!(!readers.is_empty(), "no reader matches {filters:?}");

    let mut build = workspace::cargo();
    build.env("RUSTC_WORKSPACE_WRAPPER", source("crates/xtask/fuzz/instrument"));
    process::run(build.args(["build", "--workspace", "--example", "fuzz"]))?;

    for (name, seeds) in readers {
        // The corpus is kept, so that each run continues the last.
        let directory = workspace::target("fuzz").join(name);
        fs::create_dir_all(directory.join("corpus"))?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(directory.join(format!("corpus/seed-{number}")), seed)?;
        }
        let mut fuzzer = Command::new(workspace::target("debug/examples/fuzz"));
        fuzzer.current_dir(&directory).env("FUZZ_READER", name);
        fuzzer.args(["corpus", "-timeout=10", &format!("-max_total_time={}", seconds.max(1))]);
        let log = directory.join("run");
        process::output(&mut fuzzer, &log)
            .with_context(|| format!("{name} failed on an input in {}", directory.display()))?;
        let stderr = read(log.with_added_extension("err"))?;
        println!("{name}: {}", stderr.lines().last().unwrap_or_default());
    }
    Ok(())
}

/// Each reader's name, and good inputs to start from.
fn seeds() -> Result<Vec<(&'static str, Vec<String>)>> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
        "progressToken": 1,
    });
    let request =
        |method, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let text = "a \"quoted\" line\nand é 😀 \u{1} \\ ".repeat(4);
    let call = request(
        "tools/call",
        json!({ "name": "echo", "arguments": { "message": text }, "_meta": meta }),
    );
    let client = json!({ "name": "a", "version": "1" });
    let initialize = request(
        "initialize",
        json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client }),
    );
    let add = request("tools/call", json!({ "name": "add", "arguments": { "a": 1, "b": -2.5e3 } }));
    let reply =
        json!({ "jsonrpc": "2.0", "id": 1, "result": { "resultType": "complete", "content": [] } });
    let post = "POST /mcp HTTP/1.1\r\nHost: localhost:80\r\nOrigin: http://[::1]:80\r\n\
        Content-Type: application/json\r\nAccept: application/json, text/event-stream;q=0.5\r\n";
    let routing = "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\n\
        Mcp-Name: =?base64?ZWNobw==?=\r\n";
    let servers = r#"{ // mine
        "mcpServers": { "a": { "command": "npx", "args": ["${A:-b}"], "env": { "B": "${env:B}" } },
            "b": { "type": "http", "url": "https://example.com/mcp", "headers": { "A": "b" }, } } }"#;
    Ok(vec![
        ("json", vec![call.to_string(), json!(text).to_string(), r#""\ud83d\ude00\/""#.into()]),
        ("envelope", vec![format!("{call}\n{reply}\n"), format!("{initialize}\n[{add},{add}]\n")]),
        ("headers", vec![format!("{post}{routing}\r\n{call}"), format!("{post}\r\n{initialize}")]),
        (
            "trace",
            vec![format!("{call}\n{reply}\n"), read(source("crates/xtask/fuzz/trace.jsonl"))?],
        ),
        (
            "config-toml",
            vec![
                read(source("deploy/trunkline.toml"))?,
                read(source("examples/service-desk/trunkline.toml"))?,
            ],
        ),
        ("config-json", vec![servers.into()]),
    ])
}
