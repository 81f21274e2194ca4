//! Two public MCP Apps behind the gateway. The official client reads a page and calls their tools, as a
//! client that renders Apps would.

use anyhow::{Result, ensure};
use serde_json::json;

use super::sandbox::{Sandbox, stdio_entry};
use crate::install::{APPS, NODE_PEERS};

const PAGE: &str = "ui://monitor/system-monitor/mcp-app.html";
const MIME_TYPE: &str = "text/html;profile=mcp-app";

pub(super) fn use_apps(sandbox: &Sandbox, era: &str) -> Result<String> {
    let servers = json!({
        "monitor": { "command": APPS.program("mcp-system-monitor-server"), "args": ["--stdio"] },
        "clock": { "command": APPS.program("mcp-server-basic-vanillajs"), "args": ["--stdio"] },
        "memory": { "command": NODE_PEERS.program("mcp-server-memory") },
    });
    let config = sandbox.write("claude_desktop_config.json", json!({ "mcpServers": servers }))?;
    let gateway = stdio_entry(sandbox.gateway().args(["--stdio", "--config"]).arg(config));
    let calls = ["poll-system-stats", "get-time", "read_graph"];
    let job = json!({
        "era": era,
        "server": gateway,
        "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": [MIME_TYPE] } },
        "calls": calls.map(|name| json!({ "name": name, "arguments": {} })),
        "reads": [PAGE],
    });
    let report = sandbox.run_job("client", "client.ts", job)?;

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
