//! HTTP by hand, so that a test decides every byte and shares no code with the binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use super::MODERN;

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    /// In lower case.
    pub(crate) head: String,
    pub(crate) body: Value,
}

/// Posts a request with the headers that fit it.
pub(crate) fn post(url: &str, request: &Value) -> Response {
    let (method, name) = (request["method"].as_str().unwrap(), request["params"]["name"].as_str());
    post_as(url, method, name, &request.to_string())
}

pub(crate) fn post_as(url: &str, method: &str, name: Option<&str>, body: &str) -> Response {
    let name = name.map(|name| format!("Mcp-Name: {name}\r\n")).unwrap_or_default();
    let headers = format!(
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
         MCP-Protocol-Version: {MODERN}\r\nMcp-Method: {method}\r\n{name}"
    );
    send("POST", url, &headers, body)
}

pub(crate) fn get(url: &str) -> Response {
    send("GET", url, "", "")
}

/// Sends a request, and leaves the response unread. A `Host` among the headers replaces the URL's.
pub(crate) fn open(version: &str, method: &str, url: &str, headers: &str, body: &str) -> TcpStream {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {host}\r\n") };
    let head = format!("{host}Content-Length: {}\r\n{headers}", body.len());
    let request = format!("{method} /{path} HTTP/{version}\r\n{head}\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

pub(crate) fn send(method: &str, url: &str, headers: &str, body: &str) -> Response {
    let stream = open("1.1", method, url, headers, body);
    let (head, body) = read_message(&stream);
    let body = serde_json::from_str(&body).unwrap_or_else(|_| body.into());
    Response { status: head[9..12].parse().unwrap(), head, body }
}

/// Passes each connection to a free port on to `accept`. Returns the URL of `/mcp` there.
pub(crate) fn listen(accept: impl FnMut(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(accept));
    url
}

/// Answers every request with this status and a page. Returns its URL and the heads that it gets.
pub(crate) fn refusing(status: &'static str) -> (String, Receiver<String>) {
    let (sender, heads) = mpsc::channel();
    let rest = "Connection: close\r\nContent-Length: 9\r\n\r\n<p>No</p>";
    let url = listen(move |mut stream| {
        let _ = sender.send(read_message(&stream).0);
        let _ = write!(stream, "HTTP/1.1 {status}\r\n{rest}");
    });
    (url, heads)
}

pub(crate) fn read_message(stream: &TcpStream) -> (String, String) {
    let (head, body) = read_binary_message(stream);
    (head, String::from_utf8(body).unwrap())
}

pub(crate) fn read_binary_message(stream: &TcpStream) -> (String, Vec<u8>) {
    let (mut reader, mut head, mut body) = (BufReader::new(stream), String::new(), Vec::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    reader.take(length.map_or(0, |it| it.parse().unwrap())).read_to_end(&mut body).unwrap();
    (head, body)
}
