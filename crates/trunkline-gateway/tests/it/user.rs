//! A gateway's clients: one that calls its endpoints, and one that writes lines to it.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use trunkline::endpoint::{Call, Caller, Endpoint, Event, Principal};
use trunkline::model::{Capabilities, Change, Filter, List, ToolOutput};
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Answer, AskKind, Outcome, Result};
use trunkline_gateway::config::{Config, ServerConfig};
use trunkline_gateway::{Gateway, ServerState, State};

use crate::guarded::told;

pub(crate) const EVERY_ASK: [AskKind; 4] =
    [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];

pub(crate) fn configure(servers: impl IntoIterator<Item = ServerConfig>) -> Config {
    let mut config = Config::default();
    config.servers.extend(servers);
    config
}

thread_local! {
    /// Each test has a thread, so these are removed when it ends.
    static STATES: RefCell<Vec<TempDir>> = const { RefCell::new(Vec::new()) };
}

pub(crate) async fn start(config: Config) -> Gateway {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().to_owned();
    STATES.with_borrow_mut(|states| states.push(directory));
    start_in(path, config).await
}

pub(crate) async fn start_in(path: PathBuf, config: Config) -> Gateway {
    let settings = config.clone();
    // A paused clock would jump ahead while the database's own thread works, except during this.
    let state = spawn_blocking(move || Handle::current().block_on(State::open(&path, &settings)));
    Gateway::start(config, &state.await.unwrap().unwrap()).await.unwrap()
}

pub(crate) async fn settled(servers: impl IntoIterator<Item = ServerConfig>) -> Gateway {
    start_settled(configure(servers)).await
}

pub(crate) async fn start_settled(config: Config) -> Gateway {
    let gateway = start(config).await;
    gateway.settled().await;
    gateway
}

/// Stops the gateway, and returns the text of its audit log.
pub(crate) async fn audit_log(gateway: &Gateway) -> String {
    gateway.shutdown().await;
    let files = fs::read_dir(gateway.state().dir().join("audit")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// Waits until the first server is in a state that `holds`.
pub(crate) async fn until(gateway: &Gateway, holds: impl Fn(&ServerState) -> bool) -> ServerState {
    loop {
        let change = gateway.next_change();
        let state = gateway.servers().remove(0).state;
        if holds(&state) {
            return state;
        }
        change.await;
    }
}

pub(crate) fn is_ready(state: &ServerState) -> bool {
    matches!(state, ServerState::Ready { .. })
}

pub(crate) fn is_down(state: &ServerState) -> bool {
    matches!(state, ServerState::Down(_))
}

/// On the paused clock.
pub(crate) async fn pass(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Moves the clock on. Left paused, it would jump whenever a request is on the wire.
pub(crate) async fn advance_clock(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

pub(crate) fn value(object: &Object) -> Value {
    Raw::from(object).decode().unwrap()
}

pub(crate) fn request(method: &str, params: Value) -> Request {
    Request::new(method, Raw::from(params).object().unwrap())
}

/// `request` again, with the answer to the one ask in `asked`.
pub(crate) fn retry(mut request: Request, asked: &Reply, answer: Answer) -> Request {
    let (key, _) = asked.asks().unwrap().remove(0);
    request.params_mut().insert("inputResponses", Object::new().with(key, answer));
    request.params_mut().insert("requestState", asked.get("requestState").unwrap().clone());
    request
}

/// The client's end of the gateway's stdio.
pub(crate) fn stdio(gateway: &Gateway, server: Option<&str>) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let ((input, output), frontend) = (tokio::io::split(theirs), gateway.frontend(server).unwrap());
    tokio::spawn(frontend.serve_streams(input, output, Principal::local()));
    ours
}

#[derive(Clone)]
pub(crate) struct User {
    endpoint: Arc<dyn Endpoint>,
    principal: Principal,
    capabilities: Capabilities,
}

impl User {
    pub(crate) fn of(gateway: &Gateway) -> Self {
        Self::at(gateway, None)
    }

    pub(crate) fn at(gateway: &Gateway, server: Option<&str>) -> Self {
        let (principal, capabilities) = Default::default();
        Self { endpoint: gateway.endpoint(server).unwrap(), principal, capabilities }
    }

    pub(crate) fn named(&self, name: &str) -> Self {
        self.signed_in_as(Principal::new(name, []))
    }

    pub(crate) fn member(&self, name: &str, group: &str) -> Self {
        self.signed_in_as(Principal::new(name, [group.to_owned()]))
    }

    pub(crate) fn signed_in_as(&self, principal: Principal) -> Self {
        Self { principal, ..self.clone() }
    }

    pub(crate) fn declaring(&self, capabilities: Capabilities) -> Self {
        Self { capabilities, ..self.clone() }
    }

    pub(crate) async fn send(&self, mut request: Request) -> Result<Reply> {
        request.set_capabilities(self.capabilities.clone());
        self.endpoint.call(request, Caller::new(self.principal.clone())).await
    }

    pub(crate) async fn outcome(&self, request: Request) -> Outcome {
        self.send(request).await.unwrap().outcome()
    }

    /// The outcome and the text of a tool's result.
    pub(crate) async fn told(&self, request: Request) -> (Outcome, String) {
        told(self.send(request).await.unwrap())
    }

    pub(crate) async fn result(&self, method: &str, params: Value) -> Value {
        value(&self.send(request(method, params)).await.unwrap())
    }

    pub(crate) async fn names(&self, list: List) -> Vec<String> {
        let listed = self.send(request(list.method(), json!({}))).await.unwrap();
        let items = listed.objects::<Object>(list.key());
        items.iter().map(|item| item.text(list.identifier()).unwrap().into()).collect()
    }

    pub(crate) async fn tools(&self) -> Vec<String> {
        self.names(List::Tools).await
    }

    pub(crate) async fn try_call(&self, tool: &str) -> Result<(Outcome, String)> {
        let reply = self.send(Request::call_tool(tool, json!({}))).await?;
        let output = ToolOutput::from(Object::from(reply));
        Ok((output.outcome(), output.text()))
    }

    /// The text of a call that must succeed.
    pub(crate) async fn call(&self, tool: &str) -> String {
        let (outcome, text) = self.try_call(tool).await.unwrap();
        assert_eq!(outcome, Outcome::Ok, "{text}");
        text
    }

    pub(crate) fn begin(&self, request: Request) -> Call {
        Call::new(self.endpoint.clone(), request, self.principal.clone())
    }

    /// Also returns what was acknowledged.
    pub(crate) async fn listen(&self, filter: &Filter) -> (Listener, Filter) {
        let mut call = self.begin(filter.request());
        let agreed = Filter::of(call.acknowledgement().await.unwrap().params()).unwrap();
        (Listener(call), agreed)
    }
}

pub(crate) struct Listener(pub(crate) Call);

impl Listener {
    pub(crate) async fn next(&mut self) -> Change {
        match self.0.next().await {
            Event::Notification(notification) => Change::of(&notification).unwrap(),
            Event::Done(result) => panic!("the subscription ended with {result:?}"),
        }
    }

    /// All that arrives in the next minute of the paused clock.
    pub(crate) async fn changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        let listening = async {
            loop {
                changes.push(self.next().await);
            }
        };
        let _over = tokio::time::timeout(Duration::from_secs(60), listening).await;
        changes
    }
}

/// A client on the gateway's stdio.
pub(crate) struct Wire {
    stream: BufReader<DuplexStream>,
}

impl Wire {
    pub(crate) fn to(gateway: &Gateway, server: Option<&str>) -> Self {
        Self { stream: BufReader::new(stdio(gateway, server)) }
    }

    /// Opens a session of revision 2025-11-25.
    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Value {
        let info = json!({ "name": "test", "version": "1" });
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info });
        self.write(json!({ "id": 0, "method": "initialize", "params": params })).await;
        let greeting = self.read().await["result"].take();
        self.write(json!({ "method": "notifications/initialized" })).await;
        greeting
    }

    pub(crate) async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write_line(&message.to_string()).await;
    }

    pub(crate) async fn write_line(&mut self, line: &str) {
        self.stream.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn write_modern(&mut self, id: Value, method: &str, mut params: Value) {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        self.write(json!({ "id": id, "method": method, "params": params })).await;
    }

    pub(crate) async fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stream.read_line(&mut line).await.unwrap();
        line
    }

    pub(crate) async fn read(&mut self) -> Value {
        serde_json::from_str(&self.read_line().await).unwrap()
    }
}
