//! The Streamable HTTP server, driven with hand-written HTTP so that no client can hide a fault.

mod access;
mod draining;
mod listener;
mod overload;
mod requests;
mod session_table;
mod sessions;
mod shares;
mod streams;

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::{BodyExt, Full};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tower_service::Service as _;
use trunkline::endpoint::Principal;
use trunkline::http::{Body, Rejection, Service, bearer_token};
use trunkline::{Args, Context, Limits, Server, State, ToolResult};

const VERSION: &str = "2026-07-28";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

/// Lets a test hold calls to `wait`, and see what becomes of them.
#[derive(Clone)]
struct Gate {
    releases: Arc<Semaphore>,
    report: mpsc::UnboundedSender<&'static str>,
    reports: Arc<Mutex<mpsc::UnboundedReceiver<&'static str>>>,
}

impl Gate {
    fn new() -> Self {
        let (report, reports) = mpsc::unbounded_channel();
        Self { releases: Arc::new(Semaphore::new(0)), report, reports: Arc::new(reports.into()) }
    }

    fn release(&self) {
        self.releases.add_permits(1);
    }

    /// `started`, then `finished` or `dropped`.
    async fn next(&self) -> &'static str {
        self.reports.lock().await.recv().await.unwrap()
    }

    fn enter(&self) -> CallGuard {
        self.report.send("started").unwrap();
        CallGuard { gate: self.clone(), end: "dropped" }
    }
}

struct CallGuard {
    gate: Gate,
    end: &'static str,
}

impl CallGuard {
    fn finish(mut self) {
        self.end = "finished";
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        self.gate.report.send(self.end).unwrap();
    }
}

async fn echo(Args(Text { text }): Args<Text>) -> String {
    text
}

async fn wait(cx: Context, gate: State<Gate>, Args(Text { text }): Args<Text>) -> String {
    let visit = gate.enter();
    cx.progress(1.0, None, None).await;
    gate.releases.acquire().await.unwrap().forget();
    visit.finish();
    text
}

async fn flood(cx: Context, gate: State<Gate>) -> String {
    let (_visit, filler) = (gate.enter(), "x".repeat(1 << 16));
    for step in 0..u32::MAX {
        cx.progress(step.into(), None, Some(&filler)).await;
    }
    String::new()
}

async fn ask(cx: Context) -> ToolResult<String> {
    let Text { text } = cx.ask("text", "Say something").await?;
    Ok(text)
}

fn server(gate: &Gate) -> Server {
    Server::new("test", "1.0.0")
        .state(gate.clone())
        .tool("echo", "Repeats the text", echo)
        .tool("wait", "Repeats the text once the gate opens", wait)
        .tool("flood", "Reports progress without end", flood)
        .tool("ask", "Repeats the user's answer", ask)
        .tool("whoami", "Names the caller", |cx: Context| async move {
            cx.principal().name().to_owned()
        })
}

fn limits(set: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    set(&mut limits);
    limits
}

fn serve(server: Server) -> Service {
    server.into_frontend().unwrap().into_http()
}

fn service() -> Service {
    serve(server(&Gate::new()))
}

/// Takes `Bearer token-of-NAME` for NAME.
fn by_token(request: &Parts) -> Result<Principal, Rejection> {
    let name = bearer_token(request).and_then(|token| token.strip_prefix("token-of-"));
    Ok(Principal::new(name.ok_or_else(|| Rejection::unauthorized("Send a token"))?, []))
}

/// Builds an HTTP request.
#[derive(Clone)]
struct Post {
    method: Method,
    headers: HeaderMap,
    body: Value,
}

impl Post {
    /// With no MCP header.
    fn bare(body: Value) -> Self {
        Self { method: Method::POST, headers: HeaderMap::new(), body }
            .header("host", "localhost:8000")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    /// A correct request of the current revision.
    fn request(method: &str, mut params: Value) -> Self {
        params["_meta"] = json!({ VERSION_KEY: VERSION, CAPABILITIES_KEY: {} });
        Self::bare(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
            .header("mcp-protocol-version", VERSION)
            .header("mcp-method", method)
    }

    fn call(tool: &str, text: &str) -> Self {
        Self::request("tools/call", json!({ "name": tool, "arguments": { "text": text } }))
            .header("mcp-name", tool)
    }

    fn listen() -> Self {
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        Self::request("subscriptions/listen", filter)
    }

    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
        self
    }

    fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    fn edit(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.body);
        self
    }

    fn with_progress(self) -> Self {
        self.edit(|body| body["params"]["_meta"]["progressToken"] = json!("p"))
    }

    async fn send(&self, service: &Service) -> Reply {
        self.send_text(service, &self.body.to_string()).await
    }

    async fn send_text(&self, service: &Service, text: &str) -> Reply {
        self.send_body(service, Full::new(Bytes::from(text.to_owned()))).await
    }

    async fn send_body<B>(&self, service: &Service, body: B) -> Reply
    where
        B: http_body::Body<Data: Send> + Send + 'static,
    {
        let mut request = Request::new(body);
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = self.headers.clone();
        let (head, body) = service.clone().call(request).await.unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// Sends it from a task, which a test can abort as a client would disconnect.
    fn spawn(self, service: &Service) -> tokio::task::JoinHandle<Reply> {
        let service = service.clone();
        tokio::spawn(async move { self.send(&service).await })
    }
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Body,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    async fn json(self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_slice(&self.body.collect().await.unwrap().to_bytes()).unwrap()
    }

    /// The text of a tool's result.
    async fn text(self) -> String {
        assert_eq!(self.status, 200);
        text_of(&self.json().await).to_owned()
    }

    /// Checks the status and the JSON-RPC code, and returns the error's message.
    async fn error(self, status: u16, code: i64) -> String {
        let (actual, body) = (self.status, self.json().await);
        assert_eq!((actual, body["error"]["code"].as_i64()), (status, Some(code)), "{body}");
        body["error"]["message"].as_str().unwrap().to_owned()
    }

    /// The next piece of an event stream, as it is written.
    async fn frame(&mut self) -> Option<String> {
        let data = self.body.frame().await?.unwrap().into_data().unwrap();
        Some(String::from_utf8(data.into()).unwrap())
    }

    /// The next message of an event stream.
    async fn event(&mut self) -> Option<Value> {
        assert_eq!((self.status, self.header("content-type")), (200, Some("text/event-stream")));
        loop {
            if let Some(data) = self.frame().await?.strip_prefix("event: message\ndata: ") {
                let line = data.strip_suffix("\n\n").unwrap();
                assert!(!line.contains(['\r', '\n']), "{line:?}");
                return Some(serde_json::from_str(line).unwrap());
            }
        }
    }
}

fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[track_caller]
fn assert_names(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}
