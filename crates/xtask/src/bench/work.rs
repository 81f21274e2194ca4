//! The request that a case repeats, and the check that each reply must pass.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::stage::Server;

const REVISION: &str = "2026-07-28";
const LISTEN: &str = "subscriptions/listen";

pub(super) struct Work {
    method: &'static str,
    /// The tool and its arguments, for a call.
    call: Option<(&'static str, Value)>,
    is_right: Box<dyn Fn(&Value) -> bool>,
}

impl Work {
    pub(super) fn add() -> Self {
        Self {
            method: "tools/call",
            call: Some(("add", json!({ "a": 19, "b": 23 }))),
            is_right: Box::new(|result| {
                result["isError"] != true
                    && result["content"][0]["text"] == "The sum is 42"
                    && result["structuredContent"]["sum"].as_f64() == Some(42.0)
            }),
        }
    }

    pub(super) fn list(count: usize) -> Self {
        let is_whole = |tool: &Value| tool["name"].is_string() && tool["inputSchema"].is_object();
        Self {
            method: "tools/list",
            call: None,
            is_right: Box::new(move |result| {
                let tools = result["tools"].as_array();
                tools.is_some_and(|tools| tools.len() == count && tools.iter().all(is_whole))
            }),
        }
    }

    pub(super) fn echo(length: usize) -> Self {
        let message = "x".repeat(length);
        Self {
            method: "tools/call",
            call: Some(("echo", json!({ "message": message }))),
            is_right: Box::new(move |result| result["content"][0]["text"] == *message),
        }
    }

    /// Its result comes only when the server stops.
    pub(super) fn listen() -> Self {
        let is_right = Box::new(|result: &Value| result["resultType"] == "complete");
        Self { method: LISTEN, call: None, is_right }
    }

    /// The request up to its id. The id and a closing brace complete it.
    pub(super) fn opening(&self, prefix: &str) -> String {
        let mut params = json!({});
        if let Some((tool, arguments)) = &self.call {
            params = json!({ "name": format!("{prefix}{tool}"), "arguments": arguments });
        }
        if self.method == LISTEN {
            params["notifications"] = json!({ "toolsListChanged": true });
        }
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{params},"id":"#, self.method)
    }

    pub(super) fn http_request(&self, server: &Server, id: u64, host: SocketAddr) -> String {
        let prefix = server.prefix;
        let token = server.token.as_ref().map(|token| format!("Authorization: Bearer {token}\r\n"));
        let body = format!("{}{id}}}", self.opening(prefix));
        let name = self.call.as_ref().map(|(tool, _)| format!("Mcp-Name: {prefix}{tool}\r\n"));
        format!(
            "POST /mcp HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {REVISION}\r\n\
             Mcp-Method: {}\r\n{}{}Content-Length: {}\r\n\r\n{body}",
            self.method,
            name.unwrap_or_default(),
            token.unwrap_or_default(),
            body.len(),
        )
    }
}

/// Checks every reply, cheaply enough to keep a server busy: bytes that equal those last found
/// right aren't parsed again.
pub(super) struct Checker<'a> {
    work: &'a Work,
    last: Option<Accepted>,
}

#[derive(Default)]
struct Accepted {
    reply: Vec<u8>,
    id: u64,
    result: String,
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

impl<'a> Checker<'a> {
    pub(super) fn new(work: &'a Work) -> Self {
        Self { work, last: None }
    }

    /// Returns the id of a right reply.
    pub(super) fn check(&mut self, reply: &[u8]) -> Result<u64> {
        if let Some(last) = self.last.as_ref().filter(|last| last.reply == reply) {
            return Ok(last.id);
        }
        let wrong = || format!("wrong reply: {:.500}", String::from_utf8_lossy(reply));
        let Reply { id, result } = serde_json::from_slice(reply).with_context(wrong)?;
        let result = result.get();
        if self.last.as_ref().is_none_or(|last| last.result != result) {
            ensure!((self.work.is_right)(&serde_json::from_str(result)?), wrong());
        }
        let last = self.last.get_or_insert_default();
        reply.clone_into(&mut last.reply);
        result.clone_into(&mut last.result);
        last.id = id;
        Ok(id)
    }

    pub(super) fn last_reply(&self) -> &[u8] {
        self.last.as_ref().map_or(&[], |last| &last.reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_reply_fails_even_after_right_ones() {
        let reply = |id, sum| {
            let content = json!([{ "type": "text", "text": "The sum is 42" }]);
            let result = json!({ "content": content, "structuredContent": { "sum": sum } });
            json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string().into_bytes()
        };
        let work = Work::add();
        let mut checker = Checker::new(&work);
        assert!(checker.check(b"").is_err());
        for id in [1, 1, 2] {
            assert_eq!(checker.check(&reply(id, 42)).unwrap(), id);
        }
        for _ in 0..2 {
            assert!(checker.check(&reply(2, 41)).is_err());
        }
        assert!(checker.check(br#"{"jsonrpc":"2.0","id":2,"error":{"code":-32602}}"#).is_err());
    }
}
