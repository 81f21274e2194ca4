//! What a gateway tells a monitoring system.

mod collector;
mod floods;
mod logs;
mod metrics;
mod spans;

use std::io::Read;
use std::net::TcpStream;

use serde_json::Value;

use crate::support::{MODERN, http};

const DEMO: &str = "trunkline sample demo";

fn open(method: &str, url: &str, headers: &str, body: &str) -> TcpStream {
    http::open("1.0", method, url, &format!("Content-Type: application/json\r\n{headers}"), body)
}

/// [`open`], with the headers that fit a modern request.
fn post(url: &str, headers: &str, request: &Value) -> TcpStream {
    let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
    let name = params["name"].as_str().or(params["uri"].as_str());
    let name = name.map(|name| format!("Mcp-Name: {name}\r\n")).unwrap_or_default();
    let headers =
        format!("MCP-Protocol-Version: {MODERN}\r\nMcp-Method: {method}\r\n{name}{headers}");
    open("POST", url, &headers, &request.to_string())
}

/// The whole response, with its head.
fn read(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}
