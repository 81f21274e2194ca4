//! A gateway with its console, in front of a server that each test can shape.

use std::future::pending;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use trunkline::endpoint::{BoxFuture, Caller, Endpoint};
use trunkline::http::Listener;
use trunkline::wire::{Raw, Reply, Request, method};
use trunkline::{Error, Frontend, Sealer};
use trunkline_config::Config;
use trunkline_console::{Console, one_time_link};
use trunkline_gateway::audit::Log;
use trunkline_gateway::{Gateway, State};

use crate::browser::{Browser, Page};

pub(crate) const TOKENS: &str = "[auth]\ntokens = true\n[console]\noperators = 'ops'\n";
pub(crate) const GUARDED: &str =
    "[auth]\ntokens = true\n[console]\noperators = 'ops'\n[policy]\nfile = 'policy.cedar'\n";
const POLICY: &str = r#"
    @id("anyone-adds") permit (principal, action, resource == Tool::"demo/add");
    @id("no-thirteen") @reason("Not that number.") forbid (principal, action, resource == Tool::"demo/add")
    when { context.arguments.a == decimal("13.0") };
    @approval("security") permit (principal, action, resource == Tool::"demo/echo");
    @confirm permit (principal in Group::"ops", action, resource in Server::"lab");
"#;

pub(crate) struct Fixture {
    pub(crate) dir: Arc<TempDir>,
    pub(crate) gateway: Gateway,
    pub(crate) lab: Arc<ScriptedServer>,
    pub(crate) address: String,
    /// The path of a one-time link.
    pub(crate) link: String,
    servers: String,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

/// Its one tool, `work`, gives the results that it is told to, and otherwise its request.
#[derive(Default)]
pub(crate) struct ScriptedServer {
    pub(crate) tool: parking_lot::Mutex<Value>,
    pub(crate) results: parking_lot::Mutex<Vec<Value>>,
    /// It lists these after `work`.
    pub(crate) others: parking_lot::Mutex<Vec<Value>>,
    pub(crate) calls: watch::Sender<usize>,
    /// Calls wait while a test holds it.
    pub(crate) pause: tokio::sync::Mutex<()>,
}

impl Fixture {
    pub(crate) async fn new(settings: &str) -> Self {
        Self::with_tool(settings, json!({})).await
    }

    pub(crate) async fn with_tool(settings: &str, mut tool: Value) -> Self {
        tool["name"] = json!("work");
        tool["inputSchema"]["type"] = json!("object");
        let lab = Arc::new(ScriptedServer { tool: tool.into(), ..ScriptedServer::default() });
        let demo = serve(trunkline_samples::demo(0).into_frontend().unwrap()).await;
        let url = serve(Frontend::new(lab.clone(), Sealer::random().unwrap())).await;
        let servers = format!("[servers.demo]\nurl = '{demo}'\n[servers.lab]\nurl = '{url}'\n");
        Self::start(Arc::new(TempDir::new().unwrap()), settings, servers, lab).await
    }

    /// Another gateway on the same state directory.
    pub(crate) async fn second_instance(&self, settings: &str) -> Self {
        Self::start(self.dir.clone(), settings, self.servers.clone(), self.lab.clone()).await
    }

    async fn start(
        dir: Arc<TempDir>,
        settings: &str,
        servers: String,
        lab: Arc<ScriptedServer>,
    ) -> Self {
        let file = dir.path().join("trunkline.toml");
        std::fs::write(dir.path().join("policy.cedar"), POLICY).unwrap();
        std::fs::write(&file, format!("listen = '127.0.0.1:0'\n{settings}\n{servers}")).unwrap();
        let config = Config::load(&file).unwrap();
        let state = State::open(dir.path(), &config).await.unwrap();
        let gateway = Gateway::start(config, &state).await.unwrap();
        gateway.settled().await;
        let bound = gateway.bind().await.unwrap();
        bound.mount(Console::new(&gateway, bound.identity(), Some(dir.path().join("trace"))));
        let link = one_time_link(&state, bound.identity()).unwrap().replace(&bound.base_url(), "");
        let (address, (stop, stopped)) = (bound.address().to_string(), oneshot::channel());
        let serving =
            tokio::spawn(async { bound.serve(async { drop(stopped.await) }).await.unwrap() });
        Self { dir, gateway, lab, address, link, servers, stop, serving }
    }

    pub(crate) fn anonymous(&self) -> Browser {
        Browser::at(&self.address)
    }

    pub(crate) async fn token(&self, name: &str, groups: &[&str]) -> String {
        let groups: Vec<_> = groups.iter().map(|group| (*group).to_owned()).collect();
        self.gateway.state().store().create_token(name, &groups, None).await.unwrap().1
    }

    pub(crate) async fn person(&self, name: &str, groups: &[&str]) -> Browser {
        let mut browser = self.anonymous();
        browser.sign_in(&self.token(name, groups).await).await.is(303);
        browser
    }

    pub(crate) async fn operator(&self) -> Browser {
        self.person("olga", &["ops"]).await
    }

    /// The details of each audited event of this kind.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let entries = Log::of(self.gateway.state()).entries().unwrap().map(Result::unwrap);
        let entries = entries.map(|entry| serde_json::to_value(entry.fields).unwrap());
        entries.filter(|it| it["event"] == kind).map(|mut it| it["details"].take()).collect()
    }

    pub(crate) async fn stop(self) {
        self.stop.send(()).unwrap();
        self.serving.await.unwrap();
    }
}

impl Browser {
    /// Tries `SERVER/NAME` from the catalog.
    pub(crate) async fn run(&mut self, tool: &str, fields: &[(&str, &str)]) -> Page {
        let (server, name) = tool.split_once('/').unwrap();
        self.post(&format!("/console/catalog/tool?server={server}&name={name}"), fields).await
    }
}

async fn serve(frontend: Frontend) -> String {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
    let url = format!("http://{}/mcp", listener.address());
    tokio::spawn(listener.serve_mcp(frontend.into_http(), pending()));
    url
}

impl Endpoint for ScriptedServer {
    fn call(&self, request: Request, _: Caller) -> BoxFuture<'_, trunkline::Result<Reply>> {
        let result = match request.method() {
            method::DISCOVER => {
                Ok(json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }))
            }
            method::LIST_TOOLS => {
                let tools = [vec![self.tool.lock().clone()], self.others.lock().clone()].concat();
                Ok(json!({ "tools": tools, "ttlMs": 0, "cacheScope": "public" }))
            }
            method::CALL_TOOL => Ok(self.results.lock().pop().unwrap_or_else(|| {
                let text = format!("got {}", Raw::from(request.params()));
                json!({ "content": [{ "type": "text", "text": text }] })
            })),
            other => Err(Error::unknown_method(other)),
        };
        Box::pin(async move {
            if request.method() == method::CALL_TOOL {
                self.calls.send_modify(|calls| *calls += 1);
                drop(self.pause.lock().await);
            }
            result.map(|it| Reply::complete(Raw::from(it).object().unwrap()))
        })
    }
}
