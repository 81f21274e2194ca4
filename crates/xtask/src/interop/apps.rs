//! Two public servers on the official SDK of MCP Apps, behind the gateway, with the official client
//! in the place of one that shows their pages.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, argv};
use super::{Check, typescript};
use crate::install::{APPS, NODE_PEERS};

const PAGE: &str = "ui://monitor/system-monitor/mcp-app.html";
const MIME_TYPE: &str = "text/html;profile=mcp-app";

pub(super) fn checks() -> Vec<Check> {
    let check = |era| Check::new(format!("apps/{era}"), move |sandbox| show(sandbox, era));
    ["modern", "legacy"].map(check).into()
}

fn show(sandbox: &Sandbox, era: &str) -> Result<String> {
    let app = |name| {
        Ok::<_, anyhow::Error>(json!({ "command": APPS.program(name)?, "args": ["--stdio"] }))
    };
    let servers = json!({
        "monitor": app("mcp-system-monitor-server")?,
        "clock": app("mcp-server-basic-vanillajs")?,
        "memory": { "command": NODE_PEERS.program("mcp-server-memory")? },
    });
    let config = sandbox.write("claude_desktop_config.json", json!({ "mcpServers": servers }))?;
    let gateway = argv(sandbox.gateway()?.args(["--stdio", "--config"]).arg(config));
    let calls = ["poll-system-stats", "get-time", "read_graph"];
    let job = json!({
        "era": era,
        "server": { "command": gateway[0], "args": gateway[1..] },
        "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": [MIME_TYPE] } },
        "calls": calls.map(|name| json!({ "name": name, "arguments": {} })),
        "reads": [PAGE],
    });
    let output = sandbox.output("client", typescript()?.arg(sandbox.write("job.json", job)?))?;
    let report: Value = serde_json::from_str(&output).context("the report is not JSON")?;

    let (meta, results) = (&report["meta"], &report["results"]);
    for (tool, ui) in [
        ("monitor__get-system-info", json!({ "resourceUri": PAGE })),
        ("monitor__poll-system-stats", json!({ "visibility": ["app"] })),
        ("memory__read_graph", json!({ "visibility": ["model"] })),
    ] {
        ensure!(meta[tool]["ui"] == ui, "{tool} lacks {ui}: {meta}");
    }
    for at in [0, 1] {
        let result = &results[at];
        ensure!(result["structuredContent"].is_object(), "{} failed: {result}", calls[at]);
    }
    let refusal = results[2]["error"].as_str().unwrap_or_default();
    ensure!(refusal.contains("Unknown tool"), "a server with no App was reached: {}", results[2]);
    let page = &report["contents"][0][0];
    let html = page["text"].as_str().unwrap_or_default();
    ensure!(page["uri"] == PAGE && page["mimeType"] == MIME_TYPE, "{PAGE} was not read");
    ensure!(html.contains(calls[0]), "the page doesn't name {}", calls[0]);
    Ok(format!(
        "read a page of {} kB, and called two Apps' tools by their own names",
        html.len() / 1000
    ))
}
