//! An MCP client of either era. It never retries, so it hides no failure.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::era::Era;
use crate::http::{self, Message};

#[derive(Clone)]
pub(super) struct Client {
    pub(super) era: Era,
    /// Empty for none.
    pub(super) token: String,
    /// The `X-Request-Id` of each request, by which nginx's log tells where it went.
    pub(super) sent: Vec<u64>,
    /// The last message that answered an elicitation.
    pub(super) last_answer: Value,
    address: SocketAddr,
    pub(super) session: Option<String>,
}

impl Client {
    /// A client that has sent nothing yet.
    pub(super) fn new(address: SocketAddr, era: Era, token: &str) -> Self {
        let (token, sent) = (token.into(), Vec::new());
        Self { era, token, sent, last_answer: Value::Null, address, session: None }
    }

    pub(super) fn connect(address: SocketAddr, era: Era, token: &str) -> Result<Self> {
        let mut client = Self::new(address, era, token);
        if era == Era::Legacy {
            let mut response = client.post(&client.first_request())?;
            let answer = response.next_json()?;
            ensure!(answer["result"]["protocolVersion"] == era.revision(), "initialize: {answer}");
            client.session = Some(response.header("Mcp-Session-Id").context("no session")?.into());
            client.send_one_way(
                &json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            )?;
        }
        Ok(client)
    }

    /// The first request that a client of this era would send.
    pub(super) fn first_request(&self) -> Value {
        if self.era == Era::Modern {
            return self.request("server/discover", json!({}));
        }
        let params = json!({
            "protocolVersion": self.era.revision(),
            "capabilities": { "elicitation": {} },
            "clientInfo": { "name": "fleet-check", "version": "1" },
        });
        self.request("initialize", params)
    }

    pub(super) fn request(&self, method: &str, mut params: Value) -> Value {
        if self.era == Era::Modern {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": self.era.revision(),
                "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
            });
        }
        json!({ "jsonrpc": "2.0", "id": next_id(), "method": method, "params": params })
    }

    pub(super) fn call_request(&self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    pub(super) fn tools(&mut self) -> Result<Vec<String>> {
        let Reply(answer) = self.exchange(&self.request("tools/list", json!({})))?;
        let tools = answer["result"]["tools"].as_array().with_context(|| answer.to_string())?;
        Ok(tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.into())).collect())
    }

    /// A call that must not elicit.
    pub(super) fn call(&mut self, tool: &str, arguments: Value) -> Result<Reply> {
        let (answer, question) = self.call_and_answer(tool, arguments, || Ok(false))?;
        ensure!(question.is_none(), "{tool} asked {question:?}");
        Ok(answer)
    }

    /// A call that must elicit once. Returns the question too.
    pub(super) fn call_eliciting(
        &mut self,
        tool: &str,
        arguments: Value,
        approves: impl FnOnce() -> Result<bool>,
    ) -> Result<(Reply, String)> {
        let (answer, question) = self.call_and_answer(tool, arguments, approves)?;
        let question = question.with_context(|| format!("{tool} asked nothing: {answer}"))?;
        Ok((answer, question))
    }

    fn call_and_answer(
        &mut self,
        tool: &str,
        arguments: Value,
        approves: impl FnOnce() -> Result<bool>,
    ) -> Result<(Reply, Option<String>)> {
        let request = self.call_request(tool, arguments);
        let mut response = self.post(&request)?;
        let first = response.next_json()?;
        let question = |ask: &Value| ask["params"]["message"].as_str().map(String::from);
        if self.era == Era::Legacy && first["method"] == "elicitation/create" {
            let answer =
                json!({ "jsonrpc": "2.0", "id": first["id"], "result": form(approves()?) });
            self.send_one_way(&answer)?;
            self.last_answer = answer;
            return Ok((Reply(response.next_json()?), question(&first)));
        }
        let Some((_, ask)) = only_input_request(&first).filter(|_| self.era == Era::Modern) else {
            return Ok((Reply(first), None));
        };
        let retry = retry(request, &first, approves()?)?;
        let answer = self.exchange(&retry)?;
        self.last_answer = retry;
        Ok((answer, question(ask)))
    }

    /// Makes a modern call's first round, and returns the retry that approves, unsent.
    pub(super) fn approval_of(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let request = self.call_request(tool, arguments);
        let Reply(asked) = self.exchange(&request)?;
        retry(request, &asked, true)
    }

    pub(super) fn exchange(&mut self, request: &Value) -> Result<Reply> {
        self.post(request)?.next_json().map(Reply)
    }

    fn send_one_way(&mut self, message: &Value) -> Result<()> {
        let mut response = self.post(message)?;
        let status = response.status();
        ensure!(status == 202, "got {status} for {message}: {}", response.text()?);
        Ok(())
    }

    pub(super) fn post(&mut self, message: &Value) -> Result<Message> {
        let id = next_id();
        self.sent.push(id);
        let (id, bearer) = (id.to_string(), format!("Bearer {}", self.token));
        let modern = Some(message).filter(|_| self.era == Era::Modern);
        let has_version = modern.is_some() || self.session.is_some();
        let headers = [
            ("Content-Type", Some("application/json")),
            ("Accept", Some("application/json, text/event-stream")),
            ("X-Request-Id", Some(id.as_str())),
            ("Authorization", (!self.token.is_empty()).then_some(bearer.as_str())),
            ("MCP-Protocol-Version", has_version.then(|| self.era.revision())),
            ("Mcp-Session-Id", self.session.as_deref()),
            ("Mcp-Method", modern.and_then(|it| it["method"].as_str())),
            ("Mcp-Name", modern.and_then(|it| it["params"]["name"].as_str())),
        ];
        let headers: Vec<_> = headers.iter().filter_map(|&(name, it)| Some((name, it?))).collect();
        http::send(self.address, "POST /mcp", &headers, &message.to_string())
    }
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn form(approve: bool) -> Value {
    json!({ "action": "accept", "content": { "approve": approve } })
}

fn only_input_request(response: &Value) -> Option<(&String, &Value)> {
    response["result"]["inputRequests"].as_object().filter(|asks| asks.len() == 1)?.iter().next()
}

fn retry(mut request: Value, asked: &Value, approve: bool) -> Result<Value> {
    let (key, _) =
        only_input_request(asked).with_context(|| format!("expected one ask, got {asked}"))?;
    request["id"] = next_id().into();
    request["params"]["inputResponses"] = json!({ key: form(approve) });
    request["params"]["requestState"] = asked["result"]["requestState"].clone();
    Ok(request)
}

/// The response that ends a request.
pub(super) struct Reply(pub(super) Value);

impl Reply {
    /// The `trunkline/outcome` label. A JSON-RPC error with no label is `error`.
    pub(super) fn outcome(&self) -> &str {
        const LABEL: &str = "trunkline/outcome";
        let (result, error) = (&self.0["result"], &self.0["error"]);
        if result["isError"] == true {
            result["_meta"][LABEL].as_str().unwrap_or("tool_failed")
        } else if result["content"].is_array() {
            "ok"
        } else {
            error["data"][LABEL].as_str().unwrap_or("error")
        }
    }

    /// Fails unless it has that outcome, and `needle` in its text.
    pub(super) fn must_be(&self, outcome: &str, needle: &str) -> Result<&Self> {
        let text = self.0["result"]["content"][0]["text"].as_str();
        let text = text.or(self.0["error"]["message"].as_str()).unwrap_or_default();
        let is_right = self.outcome() == outcome && text.contains(needle);
        ensure!(is_right, "expected {outcome} with {needle:?}, got {self}");
        Ok(self)
    }

    pub(super) fn must_refuse_state(&self, reason: &str) -> Result<()> {
        let error = &self.0["error"];
        let says = |needle| error["message"].as_str().is_some_and(|it| it.contains(needle));
        let is_right = error["code"] == -32602 && says("requestState") && says(reason);
        ensure!(is_right, "expected -32602 for a requestState, with {reason:?}, got {self}");
        Ok(())
    }

    pub(super) fn data(&self) -> Result<Value> {
        Ok(self.must_be("ok", "")?.0["result"]["structuredContent"].clone())
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
