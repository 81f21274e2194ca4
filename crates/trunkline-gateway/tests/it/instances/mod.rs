//! A server with several URLs.

mod balance;
mod faults;
mod sessions;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use trunkline::endpoint::{BoxFuture, Principal};
use trunkline::http::{Body, Listener, Rejection, Service};
use trunkline::model::Capabilities;
use trunkline::wire::{Reply, Request, method};
use trunkline::{Answer, Ask, Era, Frontend, Result, Sealer};
use trunkline_gateway::Gateway;
use trunkline_gateway::config::{ServerConfig, Transport};

use crate::fake::{Fake, reply};
use crate::user::{EVERY_ASK, User, retry, settled};

const NAMES: [&str; 3] = ["a", "b", "c"];
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Well,
    /// It refuses every request as Trunkline does, without running it.
    Overloaded,
    /// A proxy passes each call or read on, and then answers with this status itself.
    Proxied(StatusCode),
    /// It takes each call and never answers.
    Stuck,
}

/// Each of its tools answers with the instance's name: `t` at once, and `ask` after a question.
struct Instance {
    fake: Fake,
    era: Era,
    health: Arc<Mutex<Health>>,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>,
}

impl Instance {
    async fn new(name: &'static str, era: Era) -> Self {
        let health = Arc::new(Mutex::new(Health::Well));
        let seen = health.clone();
        let fake = Fake::new(name, &["t", "ask"]).answering(move |request, _| {
            let is_stuck = *seen.lock() == Health::Stuck;
            async move {
                if is_stuck {
                    std::future::pending::<()>().await;
                } else if request.name() == "ask" && !request.is_retry() {
                    let ask = Ask::form("Sure?", json!({ "type": "object", "properties": {} }));
                    return Ok(Reply::input_required([("q", ask)], Some("x")));
                }
                let content = json!([{ "type": "text", "text": name }]);
                Ok(reply(&json!({ "content": content, "contents": [] }).to_string()))
            }
        });
        // With no subscription, only a request can show that an instance is gone.
        fake.script().capabilities = json!({ "tools": {}, "resources": {} });
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        let mut instance = Self { fake, era, health, address, running: None };
        instance.start().await;
        instance
    }

    async fn start(&mut self) {
        let listener = Listener::bind(self.address).await.unwrap().threads(1);
        self.address = listener.address();
        let health = self.health.clone();
        let authenticate = move |_: &http::request::Parts| match *health.lock() {
            Health::Overloaded => Err(Rejection::unavailable("too busy")),
            _ => Ok(Principal::local()),
        };
        let frontend = Frontend::new(Arc::new(self.fake.clone()), Sealer::random().unwrap());
        let service = frontend.era(self.era).into_http().authenticator(authenticate);
        let (proxy, (stop, stopped)) =
            (Proxy(service.clone(), self.health.clone()), oneshot::channel());
        let shutdown = async move {
            stopped.await.unwrap_or(());
            service.drain().await;
        };
        self.running = Some((stop, tokio::spawn(listener.serve(proxy, shutdown))));
    }

    async fn stop(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        drop(stop);
        task.await.unwrap().unwrap();
    }

    /// Ends it without waiting for its calls.
    async fn kill(&mut self) {
        let (_stop, task) = self.running.take().unwrap();
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        // Its connections end in tasks of their own.
        sleep(Duration::from_millis(100)).await;
    }

    fn set(&self, health: Health) {
        *self.health.lock() = health;
    }

    fn calls(&self) -> usize {
        self.fake.requests(method::CALL_TOOL).len()
    }
}

#[derive(Clone)]
struct Proxy(Service, Arc<Mutex<Health>>);

impl<B> tower_service::Service<http::Request<B>> for Proxy
where
    Service: tower_service::Service<
            http::Request<B>,
            Future = BoxFuture<'static, Result<http::Response<Body>, Infallible>>,
        >,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (health, acts) = (*self.1.lock(), request.headers().contains_key("mcp-name"));
        let response = self.0.call(request);
        Box::pin(async move {
            match (response.await, health) {
                (_, Health::Proxied(status)) if acts => Ok(Body::text(status, "no answer")),
                (response, _) => response,
            }
        })
    }
}

/// Three instances, each of which has answered a call, and a user of their gateway.
async fn three(era: Era) -> (Vec<Instance>, Gateway, User) {
    let mut instances = Vec::new();
    for name in NAMES {
        instances.push(Instance::new(name, era).await);
    }
    let urls = instances.iter().map(|it| format!("http://{}/mcp", it.address)).collect();
    let mut server = ServerConfig::new("s", Transport::http(urls, Vec::new()));
    server.timeout = TIMEOUT;
    let gateway = settled([server]).await;
    let user = User::at(&gateway, Some("s")).declaring(Capabilities::answering(&EVERY_ASK));
    until_all_answer(&user).await;
    (instances, gateway, user)
}

/// Each call is a stranger's, so that no session holds it to an instance.
async fn until_all_answer(user: &User) {
    let mut seen = BTreeSet::new();
    while seen.len() < NAMES.len() {
        let stranger = format!("stranger {}", getrandom::u64().unwrap());
        seen.insert(user.named(&stranger).call("t").await);
        sleep(Duration::from_millis(50)).await;
    }
}

/// Who answers so many calls in a row, in alphabetical order.
async fn answerers(user: &User, calls: usize) -> String {
    let mut names = Vec::new();
    for _ in 0..calls {
        names.push(user.call("t").await);
    }
    names.sort();
    names.concat()
}

/// Calls `ask`, and returns the retry that answers it.
async fn asked(user: &User) -> Request {
    let request = Request::call_tool("ask", json!({}));
    retry(request.clone(), &user.send(request).await.unwrap(), Answer::form(json!({})))
}

fn total(instances: &[Instance]) -> usize {
    instances.iter().map(Instance::calls).sum()
}

/// Makes a call in a task of its own, and returns when an instance has it.
async fn begin(
    user: &User,
    instances: &[Instance],
) -> JoinHandle<Result<(trunkline::Outcome, String)>> {
    let (before, user) = (total(instances), user.clone());
    let call = tokio::spawn(async move { user.try_call("t").await });
    while total(instances) == before {
        sleep(Duration::from_millis(5)).await;
    }
    call
}
