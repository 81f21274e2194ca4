//! The samples, as a client sees them.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as its body does")]

mod demo;
mod desk;
mod remediation;
mod workshops;

use serde_json::Value;
use trunkline::{Client, Server};

async fn connect(server: Server) -> Client {
    Client::in_process(server).await.unwrap()
}

/// The structured result of a call, which the client has checked against the output schema.
async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    client.call(tool, arguments).await.unwrap().structured().unwrap()
}
