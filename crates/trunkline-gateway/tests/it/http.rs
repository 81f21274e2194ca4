//! The gateway's HTTP routes and settings, with hand-written requests.

use std::net::SocketAddr;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinHandle;
use trunkline::client::Target;
use trunkline::endpoint::{BoxFuture, Caller, Endpoint};
use trunkline::wire::{Reply, Request};
use trunkline::{Result, Server};
use trunkline_gateway::Gateway;
use trunkline_gateway::config::{Config, ServerConfig, Transport};

struct Serving {
    gateway: Gateway,
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

async fn serve(servers: Vec<ServerConfig>, settings: impl FnOnce(&mut Config)) -> Serving {
    let mut config = Config::default();
    config.servers = servers;
    config.set_listen(([127, 0, 0, 1], 0).into());
    settings(&mut config);
    let gateway = crate::user::start(config).await;
    let bound = gateway.bind().await.unwrap();
    let (address, (stop, stopped)) = (bound.address(), oneshot::channel());
    let task = tokio::spawn(bound.serve(async { drop(stopped.await) }));
    Serving { gateway, address, stop, task }
}

pub(crate) fn entry(name: &str, endpoint: Arc<dyn Endpoint>) -> ServerConfig {
    ServerConfig::new(name, Transport::supplied(move || Target::from(endpoint.clone())))
}

pub(crate) fn saying(name: &'static str) -> Arc<dyn Endpoint> {
    let say = move || async move { format!("I am {name}") };
    Server::new(name, "1").tool("say", "Says its name", say).into_endpoint().unwrap()
}

/// Sends one request, and leaves the response to be read.
pub(crate) async fn send(address: SocketAddr, line: &str, headers: &str, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!(
        "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

pub(crate) async fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    (text[9..12].parse().unwrap(), text)
}

pub(crate) async fn get(address: SocketAddr, path: &str) -> (u16, String) {
    response(send(address, &format!("GET {path}"), "Host: balancer.example", "").await).await
}

pub(crate) async fn post(
    address: SocketAddr,
    path: &str,
    headers: &str,
    method: &str,
    params: Value,
) -> TcpStream {
    let name = params["name"].as_str().map(|name| format!("\r\nMcp-Name: {name}"));
    let headers = format!(
        "{headers}\r\nContent-Type: application/json\r\nMCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: {method}{}",
        name.unwrap_or_default()
    );
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    send(address, &format!("POST {path}"), &headers, &body.to_string()).await
}

pub(crate) fn meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

pub(crate) async fn call(
    address: SocketAddr,
    path: &str,
    headers: &str,
    tool: &str,
) -> (u16, String) {
    let params = json!({ "name": tool, "_meta": meta() });
    response(post(address, path, headers, "tools/call", params).await).await
}

#[track_caller]
pub(crate) fn assert_is((status, text): (u16, String), expected: u16, part: &str) {
    assert!(status == expected && text.contains(part), "expected {expected} and {part:?}: {text}");
}

pub(crate) const LOCAL: &str = "Host: localhost";

#[tokio::test]
async fn the_catalog_and_each_server_have_a_path() {
    let serving = serve(vec![entry("a", saying("a")), entry("my/b c", saying("b"))], |_| {}).await;
    for (path, tool, said) in [
        ("/mcp", "a__say", "I am a"),
        ("/mcp/?from=test", "a__say", "I am a"),
        ("/mcp/a", "say", "I am a"),
        ("/mcp/a/", "say", "I am a"),
        ("/mcp/my%2Fb%20c", "say", "I am b"),
        ("/mcp/a", "a__say", "Unknown tool"),
    ] {
        assert_is(call(serving.address, path, LOCAL, tool).await, 200, said);
    }
    for path in ["/", "/mcpa", "/mcp/absent", "/mcp/a/say", "/mcp/%ff"] {
        assert_is(call(serving.address, path, LOCAL, "say").await, 404, "/mcp/NAME");
    }
}

#[tokio::test]
async fn the_public_url_and_the_allowed_origins_apply_on_every_path() {
    let serving = serve(vec![entry("a", saying("a"))], |config| {
        config.public_url = Some("https://mcp.example.com:8443/tools".into());
        config.allowed_origins = vec!["https://app.example.com".into()];
    })
    .await;
    for (path, tool) in [("/mcp", "a__say"), ("/mcp/a", "say")] {
        for (headers, status, part) in [
            ("Host: mcp.example.com", 200, "I am a"),
            ("Host: other.example.com", 403, "public_url"),
            ("Host: mcp.example.com\r\nOrigin: https://app.example.com", 200, "allow-origin"),
            ("Host: mcp.example.com\r\nOrigin: https://other.example.com", 403, "allowed origins"),
        ] {
            assert_is(call(serving.address, path, headers, tool).await, status, part);
        }
    }
}

#[tokio::test]
async fn a_request_without_its_meta_works_only_under_lenient() {
    for (lenient, status, part) in [(false, 400, "clientCapabilities"), (true, 200, "I am a")] {
        let serving = serve(vec![entry("a", saying("a"))], |it| it.lenient = lenient).await;
        let sent = post(serving.address, "/mcp/a", LOCAL, "tools/call", json!({ "name": "say" }));
        assert_is(response(sent.await).await, status, part);
    }
}

#[tokio::test]
async fn the_configured_size_limit_applies() {
    let serving = serve(Vec::new(), |config| config.limits.message_size = 50).await;
    assert_is(call(serving.address, "/mcp", LOCAL, "say").await, 413, "50 bytes");
}

#[tokio::test]
async fn it_is_ready_once_every_server_has_answered() {
    struct Late(Arc<Semaphore>, Arc<dyn Endpoint>);

    impl Endpoint for Late {
        fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
            Box::pin(async move {
                drop(self.0.acquire().await);
                self.1.call(request, caller).await
            })
        }
    }

    let started = Arc::new(Semaphore::new(0));
    let late = Arc::new(Late(started.clone(), saying("late")));
    let serving = serve(vec![entry("late", late)], |_| {}).await;
    assert_is(get(serving.address, "/healthz").await, 200, "alive");
    assert_is(get(serving.address, "/readyz").await, 503, "starting");
    started.add_permits(1);
    serving.gateway.settled().await;
    assert_is(get(serving.address, "/readyz").await, 200, "ready");
}

#[tokio::test]
async fn while_draining_it_is_alive_and_not_ready_and_finishes_its_calls() {
    let (entered, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (entered.clone(), release.clone());
    let slow = Server::new("slow", "1").tool("wait", "Waits", move || {
        let (entered, release) = signals.clone();
        async move {
            entered.notify_one();
            release.notified().await;
            "finished"
        }
    });
    let Serving { address, stop, task, .. } =
        serve(vec![entry("slow", slow.into_endpoint().unwrap())], |_| {}).await;
    let filter = json!({ "notifications": { "toolsListChanged": true }, "_meta": meta() });
    let subscription = post(address, "/mcp/slow", LOCAL, "subscriptions/listen", filter).await;
    subscription.peek(&mut [0]).await.unwrap();
    let running = tokio::spawn(call(address, "/mcp", LOCAL, "slow__wait"));
    entered.notified().await;

    drop(stop);
    assert_is(response(subscription).await, 200, r#""resultType":"complete""#);
    assert_is(get(address, "/readyz").await, 503, "draining");
    assert_is(get(address, "/healthz").await, 200, "alive");
    release.notify_one();
    assert_is(running.await.unwrap(), 200, "finished");
    task.await.unwrap().unwrap();
}

#[tokio::test]
async fn it_listens_beyond_loopback_only_if_told_that_anyone_may_call() {
    let gateway = async |address: &str, anonymous| {
        let mut config = Config::default();
        config.set_listen(address.parse().unwrap());
        config.anonymous = anonymous;
        crate::user::start(config).await
    };
    for address in ["0.0.0.0:0", "[::]:0"] {
        let error = format!("{:#}", gateway(address, false).await.bind().await.unwrap_err());
        assert!(error.contains(address) && error.contains("anonymous = true"), "{error}");
    }
    assert!(gateway("0.0.0.0:0", true).await.bind().await.unwrap().address().ip().is_unspecified());
}
