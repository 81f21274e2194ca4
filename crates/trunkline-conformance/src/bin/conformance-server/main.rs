//! The tools, resources and prompts that the official conformance suite calls, on the SDK's public
//! API alone. The suite chooses their names and most of their texts.

mod input_requests;
mod prompts;
mod resources;
mod tools;

use std::net::SocketAddr;

use clap::Parser;
use trunkline::http::Listener;
use trunkline::{Era, Result, Server};

/// Serve what the MCP conformance suite calls, on standard input and output unless told to listen
#[derive(Parser)]
#[command(name = "conformance-server")]
struct Options {
    /// Serve HTTP on this address; port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Answer only the clients of one era: auto, modern or legacy
    #[arg(long, default_value = "auto", value_parser = era)]
    era: Era,
}

fn era(name: &str) -> serde_json::Result<Era> {
    serde_json::from_value(name.into())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let server = Server::new("conformance-server", env!("CARGO_PKG_VERSION"));
    let parts = [tools::add, input_requests::add, resources::add, prompts::add];
    let frontend = parts.iter().fold(server, |server, add| add(server)).into_frontend()?;
    let frontend = frontend.era(options.era);
    let Some(address) = options.listen else { return frontend.serve_stdio().await };
    let listener = Listener::bind(address).await?.threads(1);
    eprintln!("Listening on http://{}/mcp", listener.address());
    listener.serve_mcp(frontend.into_http(), std::future::pending()).await
}
