//! A `Server`, called in process as any transport would call it.

mod asks;
mod changes;
mod costly_checks;
#[cfg(feature = "http")]
mod headers;
mod notifications;
mod prompts;
mod resources;
mod schemas;
mod state;
mod tools;
mod validation;

use std::sync::Arc;

use serde_json::{Value, json};
use trunkline::endpoint::{Call, Endpoint, Event, Principal};
use trunkline::model::Capabilities;
use trunkline::wire::{Raw, Reply, Request};
use trunkline::{AskKind, Error, Result, Server};

fn server() -> Server {
    Server::new("sample", "1.2.3")
}

/// Why the server doesn't start.
fn fault(server: Server) -> String {
    server.into_endpoint().unwrap_err().to_string()
}

fn request(method: &str, params: Value) -> Request {
    Request::new(method, Raw::from(params).object().unwrap())
}

/// The request, from a client that answers every kind of ask.
fn answering(mut request: Request) -> Request {
    let kinds = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];
    request.set_capabilities(Capabilities::answering(&kinds));
    request
}

/// The retry of `request` that brings `answers`, and the state that came with `asked`.
fn retry(request: &Request, asked: &Value, answers: Value) -> Request {
    let mut retry = request.clone();
    retry.params_mut().insert("inputResponses", answers);
    if let Some(state) = asked.get("requestState") {
        retry.params_mut().insert("requestState", state);
    }
    retry
}

fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

/// The text of a result that failed with this outcome.
fn failure<'a>(result: &'a Value, outcome: &str) -> &'a str {
    assert_eq!(result["isError"], true, "{result}");
    assert_eq!(result["_meta"]["trunkline/outcome"], outcome, "{result}");
    text(result)
}

fn value(reply: Reply) -> Value {
    serde_json::to_value(reply).unwrap()
}

struct Running {
    endpoint: Arc<dyn Endpoint>,
    principal: Principal,
}

impl From<Server> for Running {
    fn from(server: Server) -> Self {
        Self { endpoint: server.into_endpoint().unwrap(), principal: Principal::local() }
    }
}

impl Running {
    fn as_user(&self, name: &str) -> Self {
        Self { endpoint: self.endpoint.clone(), principal: Principal::new(name, []) }
    }

    fn start(&self, request: Request) -> Call {
        Call::new(self.endpoint.clone(), request, self.principal.clone())
    }

    /// The parameters of each notification, and the result.
    async fn exchange(&self, request: Request) -> (Vec<Value>, Result<Value>) {
        let (mut call, mut heard) = (self.start(request), Vec::new());
        loop {
            match call.next().await {
                Event::Notification(it) => heard.push(json!(it.params())),
                Event::Done(result) => return (heard, result.map(value)),
            }
        }
    }

    async fn send(&self, request: Request) -> Value {
        self.exchange(request).await.1.unwrap()
    }

    async fn refusal(&self, request: Request) -> Error {
        self.exchange(request).await.1.unwrap_err()
    }

    async fn get(&self, method: &str) -> Value {
        self.send(request(method, json!({}))).await
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.send(Request::call_tool(tool, arguments)).await
    }

    async fn first_tool(&self) -> Value {
        self.get("tools/list").await["tools"][0].take()
    }
}
