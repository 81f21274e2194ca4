//! A server whose lists, answers and health a test controls, and which records what it is sent.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use trunkline::client::Target;
use trunkline::endpoint::{BoxFuture, Caller, Changes, Endpoint, Principal};
use trunkline::http::Listener;
use trunkline::model::{Change, Discovery, Filter, Freshness, List};
use trunkline::wire::{Object, Raw, Reply, Request, method};
use trunkline::{Era, Error, Frontend, Result, Sealer};
use trunkline_gateway::config::{ServerConfig, Transport};

type Answerer = Arc<dyn Fn(Request, Caller) -> BoxFuture<'static, Result<Reply>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Fake {
    name: String,
    script: Arc<Mutex<Script>>,
    pub(crate) changes: Changes,
    is_up: watch::Sender<bool>,
}

#[derive(Default)]
pub(crate) struct Script {
    /// `{principal}` in an item becomes the name of whoever lists.
    pub(crate) lists: HashMap<List, Vec<Raw>>,
    /// What it lists instead to a client that doesn't declare MCP Apps.
    pub(crate) lists_without_apps: HashMap<List, Vec<Raw>>,
    pub(crate) hints: Option<Freshness>,
    pub(crate) instructions: Option<&'static str>,
    pub(crate) capabilities: Value,
    /// How long it takes over each method.
    pub(crate) delays: HashMap<&'static str, Duration>,
    pub(crate) refusals: HashMap<&'static str, Error>,
    pub(crate) connections: usize,
    requests: Vec<Request>,
    answerer: Option<Answerer>,
}

impl Fake {
    /// It answers a call, a get or a read with its own name and the name that it was sent.
    pub(crate) fn new(name: &str, tools: &[&str]) -> Self {
        let changing = json!({ "listChanged": true, "subscribe": true });
        let capabilities = json!({ "tools": changing, "prompts": changing, "resources": changing });
        let script = Arc::new(Mutex::new(Script { capabilities, ..Script::default() }));
        let is_up = watch::Sender::new(true);
        let fake = Self { name: name.into(), script, changes: Changes::default(), is_up };
        fake.set_tools(tools);
        fake
    }

    pub(crate) fn with_tools(name: &str, definitions: impl ToString) -> Self {
        Self::new(name, &[]).listing(List::Tools, &definitions.to_string())
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    pub(crate) fn set_tools(&self, names: &[&str]) {
        let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } }).into();
        self.script().lists.insert(List::Tools, names.iter().map(tool).collect());
    }

    pub(crate) fn listing(self, list: List, items: &str) -> Self {
        self.script().lists.insert(list, Raw::parse(items).unwrap().items().unwrap());
        self
    }

    pub(crate) fn hinting(self, hints: Freshness) -> Self {
        self.script().hints = Some(hints);
        self
    }

    pub(crate) fn slow_at(self, method: &'static str, seconds: u64) -> Self {
        self.script().delays.insert(method, Duration::from_secs(seconds));
        self
    }

    pub(crate) fn answering<F>(
        self,
        answer: impl Fn(Request, Caller) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        self.script().answerer =
            Some(Arc::new(move |request, caller| Box::pin(answer(request, caller))));
        self
    }

    pub(crate) fn replying(self, result: &str) -> Self {
        let reply = reply(result);
        self.answering(move |_, _| std::future::ready(Ok(reply.clone())))
    }

    pub(crate) fn requests(&self, method: &str) -> Vec<Request> {
        self.script().requests.iter().filter(|it| it.method() == method).cloned().collect()
    }

    pub(crate) fn add_tool(&self, name: &str) {
        let tool = json!({ "name": name, "inputSchema": { "type": "object" } });
        self.script().lists.entry(List::Tools).or_default().push(tool.into());
        self.changes.announce(Change::Tools);
    }

    /// While it is not up, its streams are closed.
    pub(crate) fn set_up(&self, is_up: bool) {
        self.is_up.send_replace(is_up);
    }

    /// Called directly, so that it sees who is calling.
    pub(crate) fn in_process(&self) -> ServerConfig {
        let endpoint: Arc<dyn Endpoint> = Arc::new(self.clone());
        ServerConfig::new(&self.name, Transport::supplied(move || endpoint.clone().into()))
    }

    /// Behind a pair of pipes, as a process would be.
    pub(crate) fn piped(&self, era: Era) -> ServerConfig {
        let fake = self.clone();
        let connect = move || {
            fake.script().connections += 1;
            let (ours, theirs) = tokio::io::duplex(1 << 16);
            let (frontend, mut is_up) = (fake.frontend(era), fake.is_up.subscribe());
            tokio::spawn(async move {
                let (input, output) = tokio::io::split(theirs);
                tokio::select! {
                    biased;
                    _ = async { is_up.wait_for(|is_up| !is_up).await.map(drop) } => {}
                    _ = frontend.serve_streams(input, output, Principal::local()) => {}
                }
            });
            let (input, output) = tokio::io::split(ours);
            Target::streams(input, output)
        };
        let mut server = ServerConfig::new(&self.name, Transport::supplied(connect));
        server.era = era;
        server
    }

    pub(crate) async fn on_http(&self, era: Era, address: SocketAddr) -> Listening {
        let listener = Listener::bind(address).await.unwrap();
        let (address, service) = (listener.address(), self.frontend(era).into_http());
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(listener.serve_mcp(service, async { stopped.await.unwrap_or(()) }));
        Listening { address, stop, task }
    }

    fn frontend(&self, era: Era) -> Frontend {
        Frontend::new(Arc::new(self.clone()), Sealer::random().unwrap()).era(era)
    }

    fn discovery(&self) -> Reply {
        let script = self.script();
        let info = Object::new().with("name", &*self.name).with("version", "1");
        let capabilities = Raw::from(&script.capabilities).object().unwrap();
        let mut result = Reply::complete(Discovery::new(info, capabilities));
        if let Some(instructions) = script.instructions {
            result.insert("instructions", instructions);
        }
        result
    }

    fn list(&self, list: List, request: &Request, principal: &Principal) -> Reply {
        let script = self.script();
        let fill =
            |item: &Raw| Raw::parse(&item.json().replace("{principal}", principal.name())).unwrap();
        let without_apps = script.lists_without_apps.get(&list);
        let without_apps = without_apps.filter(|_| request.capabilities().apps().is_none());
        let items = without_apps.or(script.lists.get(&list)).into_iter().flatten().map(fill);
        let mut result = Object::new().with(list.key(), Raw::from_iter(items));
        script.hints.inspect(|hints| hints.stamp(&mut result));
        Reply::complete(result)
    }
}

impl Endpoint for Fake {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let (delay, refusal, answerer) = {
                let mut script = self.script();
                script.requests.push(request.clone());
                let method = request.method();
                (
                    script.delays.get(method).copied(),
                    script.refusals.get(method).cloned(),
                    script.answerer.clone(),
                )
            };
            let listed = List::of_method(request.method())
                .map(|it| self.list(it, &request, caller.principal()));
            if let Some(delay) = delay {
                tokio::time::sleep(delay).await;
            }
            match (refusal, listed, request.method(), answerer) {
                (Some(refusal), ..) => Err(refusal),
                (_, Some(listed), ..) => Ok(listed),
                (.., method::DISCOVER, _) => Ok(self.discovery()),
                (.., method::LISTEN, _) => {
                    self.changes.listen(Filter::of(request.params())?, &caller).await
                }
                (.., Some(answerer)) => answerer(request, caller).await,
                (.., None) => {
                    let text = format!("{} got {}", self.name, request.name());
                    let result = match request.method() {
                        method::READ_RESOURCE => {
                            json!({ "contents": [{ "uri": request.name(), "text": text }] })
                        }
                        _ => json!({ "content": [{ "type": "text", "text": text }] }),
                    };
                    Ok(reply(&result.to_string()))
                }
            }
        })
    }
}

pub(crate) struct Listening {
    pub(crate) address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Listening {
    pub(crate) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub(crate) async fn stop(self) -> SocketAddr {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
        self.address
    }
}

pub(crate) fn reply(members: &str) -> Reply {
    Reply::complete(Raw::parse(members).unwrap().object().unwrap())
}
