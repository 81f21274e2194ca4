//! `Client`, over a server in this process.

mod asks;
mod cache;
mod calls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use antidote::Mutex;
use serde_json::{Value, json};
use trunkline::client::ClientBuilder;
use trunkline::endpoint::{BoxFuture, Caller, Changes, Endpoint};
use trunkline::model::Filter;
use trunkline::wire::{Raw, Reply, Request, method};
use trunkline::{Client, Error, Result};

type Script = dyn FnMut(&Request) -> Value + Send;

/// A server whose results a test writes, and which records its requests.
struct Scripted {
    results: Mutex<Box<Script>>,
    requests: Mutex<Vec<Request>>,
    changes: Changes,
    /// What the next subscriptions fail with.
    refusals: Mutex<Vec<Error>>,
    ignores_subscriptions: AtomicBool,
}

impl Scripted {
    fn new(results: impl FnMut(&Request) -> Value + Send + 'static) -> Arc<Self> {
        let (requests, changes, refusals, ignores_subscriptions) = Default::default();
        Arc::new(Self {
            results: Mutex::new(Box::new(results)),
            requests,
            changes,
            refusals,
            ignores_subscriptions,
        })
    }

    fn builder(self: &Arc<Self>) -> ClientBuilder {
        Client::builder(self.clone() as Arc<dyn Endpoint>)
    }

    async fn client(self: &Arc<Self>) -> Client {
        self.builder().connect().await.unwrap()
    }

    fn count(&self, method: &str) -> usize {
        self.requests.lock().iter().filter(|request| request.method() == method).count()
    }
}

impl Endpoint for Scripted {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        self.requests.lock().push(request.clone());
        Box::pin(async move {
            let result = match request.method() {
                method::DISCOVER => {
                    let announcing = json!({"listChanged": true, "subscribe": true});
                    json!({"capabilities": {"tools": announcing, "prompts": announcing, "resources": announcing}})
                }
                method::LISTEN if self.ignores_subscriptions.load(Ordering::Relaxed) => {
                    std::future::pending().await
                }
                method::LISTEN => {
                    self.refusals.lock().pop().map_or(Ok(()), Err)?;
                    return self.changes.listen(Filter::of(request.params())?, &caller).await;
                }
                _ => self.results.lock()(&request),
            };
            // Lets the script's notifications arrive before the result.
            settle().await;
            Ok(Reply::complete(Raw::from(result).object().unwrap()))
        })
    }
}

/// On a paused clock, returns once every other task has nothing left to do.
async fn settle() {
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
}
