//! All four providers' formats, against responses that are written out frame by frame.

mod context_overflow;
mod endpoint;
mod failures;
mod frames;
mod requests;
mod retries;
mod sampling;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use trunkline::{Client, Error, Server};
use trunkline_host::{ChatTurn, Event, Host, Model, ModelBuilder, Provider, User};
use trunkline_samples::demo;

use self::endpoint::{Endpoint, Response};

const KEY: &str = "sk-not-a-real-key";
const SUM: &str = r#"{"a":19,"b":23}"#;

fn model(provider: Provider, endpoint: &Endpoint) -> ModelBuilder {
    named(provider, "m", &endpoint.origin)
}

fn named(provider: Provider, name: &str, base_url: &str) -> ModelBuilder {
    Model::builder(&format!("{provider}:{name}")).base_url(base_url).key(KEY)
}

async fn host(model: ModelBuilder, server: Server, listener: &Listener) -> Host {
    let client = Client::builder(server.into_endpoint().unwrap());
    let host = Host::builder(model.build().unwrap(), client).user(listener.clone());
    host.allow("*").connect().await.unwrap()
}

async fn ask(model: ModelBuilder) -> ChatTurn {
    host(model, demo(0), &Listener::default()).await.ask("Add 19 and 23.").await
}

/// One question, to a model that gives these responses.
async fn exchange(
    provider: Provider,
    responses: impl IntoIterator<Item = Response>,
) -> (ChatTurn, Endpoint) {
    let endpoint = Endpoint::start(responses);
    (ask(model(provider, &endpoint)).await, endpoint)
}

/// Interrupts the question at the first text or retry, and returns the events so far.
async fn first_heard(provider: Provider, response: Response) -> Heard {
    let (endpoint, listener) = (Endpoint::start([response]), Listener::default());
    let mut host = host(model(provider, &endpoint), demo(0), &listener).await;
    let turn = host.ask_until("Hello", listener.has_heard.notified()).await;
    assert_eq!(turn.answer.unwrap_err().message(), "interrupted", "{provider}");
    listener.heard.lock().remove(0)
}

fn answer(provider: Provider, text: &str) -> Response {
    Response::ok(&[frames::text(provider, text), frames::end(provider)])
}

fn proposal(provider: Provider, name: &str, arguments: &str) -> Response {
    Response::ok(&[frames::call(provider, 0, name, arguments), frames::end_of_calls(provider)])
}

/// The message and every detail.
fn told(error: &Error) -> String {
    let details = error.details().map(|(label, text)| format!("\n{label}: {text}"));
    error.message().to_owned() + &details.collect::<String>()
}

#[track_caller]
fn assert_fails(turn: &ChatTurn, words: &str) {
    let told = told(turn.answer.as_ref().unwrap_err());
    assert!(told.contains(words), "no {words:?} in {told}");
}

#[derive(Debug, PartialEq)]
enum Heard {
    Text(String),
    Wait(Duration),
}

#[derive(Clone, Default)]
struct Listener {
    heard: Arc<Mutex<Vec<Heard>>>,
    has_heard: Arc<Notify>,
}

impl User for Listener {
    fn hear(&self, event: Event<'_>) {
        self.heard.lock().push(match event {
            Event::Text(text) => Heard::Text(text.into()),
            Event::Retrying { wait, .. } => Heard::Wait(wait),
            _ => return,
        });
        self.has_heard.notify_one();
    }
}
