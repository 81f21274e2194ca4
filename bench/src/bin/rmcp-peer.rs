//! The `demo` sample on the official Rust SDK, tuned as that SDK's documentation advises.
//!
//! It takes its tool definitions from a file, so that it lists exactly what Trunkline lists.

use std::sync::Arc;

use anyhow::{Context, bail};
use hyper_util::service::TowerToHyperService;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, Tool};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, tool_handler};
use serde::Deserialize;
use tokio::runtime::Builder;

const USAGE: &str = "usage: rmcp-peer http|stdio current-thread|multi-thread TOOLS_FILE";

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [transport, runtime, tools] = args.as_slice() else { bail!(USAGE) };
    let tools = serde_json::from_slice(&std::fs::read(tools)?).context("reading the tools")?;
    let demo = Arc::new(Demo::new(tools));
    let mut runtime = match runtime.as_str() {
        "current-thread" => Builder::new_current_thread(),
        "multi-thread" => Builder::new_multi_thread(),
        _ => bail!(USAGE),
    };
    let runtime = runtime.enable_all().build()?;
    match transport.as_str() {
        "http" => runtime.block_on(serve_http(demo)),
        "stdio" => runtime.block_on(serve_stdio(demo)),
        _ => bail!(USAGE),
    }
}

async fn serve_http(demo: Arc<Demo>) -> anyhow::Result<()> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(demo.clone()), sessions, config);
    bench_peers::serve_http(TowerToHyperService::new(service)).await
}

async fn serve_stdio(demo: Arc<Demo>) -> anyhow::Result<()> {
    demo.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
    Ok(())
}

struct Demo {
    tools: ToolRouter<Self>,
}

impl Demo {
    fn new(definitions: Vec<Tool>) -> Self {
        let mut tools = ToolRouter::new();
        for tool in definitions {
            tools.add_route(match tool.name.as_ref() {
                "add" => ToolRoute::new(tool, add),
                _ => ToolRoute::new(tool, echo),
            });
        }
        Self { tools }
    }
}

// By default the macro builds the router again for every request.
#[tool_handler(router = self.tools)]
impl ServerHandler for Demo {}

#[derive(Deserialize)]
struct Add {
    a: f64,
    b: f64,
}

fn add(Parameters(Add { a, b }): Parameters<Add>) -> CallToolResult {
    let sum = a + b;
    let mut result = CallToolResult::success(vec![ContentBlock::text(format!("The sum is {sum}"))]);
    result.structured_content = Some(serde_json::json!({ "sum": sum }));
    result
}

#[derive(Deserialize)]
struct Echo {
    message: String,
}

fn echo(Parameters(Echo { message }): Parameters<Echo>) -> String {
    message
}
