//! What a gateway tells a monitoring system.

mod collector;
mod logs;
mod metrics;
mod spans;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::MODERN;

const DEMO: &str = "trunkline sample demo";

/// Sends a request, and leaves the response unread. A `Host` among the headers replaces the URL's.
fn open(method: &str, url: &str, headers: &str, body: &str) -> TcpStream {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {host}\r\n") };
    let head = format!("{host}Content-Type: application/json\r\nContent-Length: {}", body.len());
    let request = format!("{method} /{path} HTTP/1.0\r\n{head}\r\n{headers}\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    stream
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
