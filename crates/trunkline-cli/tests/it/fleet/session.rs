//! An older client that chooses the instance for each request.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{http, initialize};

pub(super) struct Session(pub(super) String);

pub(super) struct Response {
    pub(super) status: u16,
    session: String,
    body: BufReader<TcpStream>,
}

impl Session {
    pub(super) fn open(url: &str) -> Self {
        Self::of_revision("2025-11-25", url)
    }

    pub(super) fn of_revision(version: &str, url: &str) -> Self {
        let opening = initialize(version, json!({ "elicitation": {} }));
        Self(Self(String::new()).post(url, opening).session)
    }

    pub(super) fn call(&self, url: &str, tool: &str, arguments: Value) -> Response {
        let params = json!({ "name": tool, "arguments": arguments });
        self.post(url, json!({ "id": 7, "method": "tools/call", "params": params }))
    }

    pub(super) fn approve(&self, url: &str, ask: &Value) {
        assert_eq!(ask["method"], "elicitation/create", "{ask}");
        let result = json!({ "action": "accept", "content": { "approve": true } });
        assert_eq!(self.post(url, json!({ "id": ask["id"], "result": result })).status, 202);
    }

    pub(super) fn post(&self, url: &str, mut message: Value) -> Response {
        message["jsonrpc"] = "2.0".into();
        self.send("POST", url, &message.to_string())
    }

    /// HTTP/1.0 has no chunks, so a line of the body is a line on the wire.
    pub(super) fn send(&self, method: &str, url: &str, body: &str) -> Response {
        let session = match &*self.0 {
            "" => String::new(),
            id => format!("Mcp-Session-Id: {id}\r\n"),
        };
        let headers = format!("Content-Type: application/json\r\n{session}");
        let stream = http::open("1.0", method, url, &headers, body);
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while body.read_line(&mut head).unwrap() > 2 {}
        let session = head.lines().find_map(|line| line.strip_prefix("mcp-session-id: "));
        Response {
            status: head[9..12].parse().unwrap(),
            session: session.unwrap_or("").into(),
            body,
        }
    }
}

impl Response {
    pub(super) fn wait_for_end(&mut self) {
        self.body.read_to_end(&mut Vec::new()).unwrap();
    }

    /// The next message, whether the body is JSON or a stream.
    #[track_caller]
    pub(super) fn next(&mut self) -> Value {
        let read = |line: String| serde_json::from_str(line.trim_start_matches("data: ")).ok();
        self.body.by_ref().lines().map(Result::unwrap).find_map(read).expect("the body ended")
    }
}
