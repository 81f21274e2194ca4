//! Builds a host for a test: a scripted model, an in-process server, and a user who records events.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use trunkline::client::Target;
use trunkline::endpoint::BoxFuture;
use trunkline::{Answer, Ask, Client, Result, Server};
use trunkline_host::{Call, ChatTurn, Consent, Event, Host, HostBuilder, Model, User};

use crate::scripted::Scripted;

pub(crate) fn builder(model: &Scripted, target: impl Into<Target>) -> HostBuilder {
    let model = Model::builder(model.model()).base_url(&model.base_url()).key("test-key");
    Host::builder(model.build().unwrap(), Client::builder(target))
}

/// Every call is agreed to.
pub(crate) async fn host(model: &Scripted, server: Server) -> Host {
    builder(model, server.into_endpoint().unwrap()).allow("*").connect().await.unwrap()
}

pub(crate) fn outcomes(turn: &ChatTurn) -> Vec<&'static str> {
    turn.calls.iter().map(|record| record.outcome.as_str()).collect()
}

/// Gives its consents in order and then says no. It fills in every form with `{"ok": true}`.
#[derive(Clone, Default)]
pub(crate) struct ScriptedUser {
    consents: Arc<Mutex<VecDeque<Consent>>>,
    notes: Arc<Mutex<Vec<String>>>,
}

impl ScriptedUser {
    pub(crate) fn saying(consents: &[Consent]) -> Self {
        Self { consents: Arc::new(Mutex::new(consents.to_vec().into())), ..Self::default() }
    }

    /// The notes that start with this word.
    pub(crate) fn notes(&self, kind: &str) -> Vec<String> {
        let notes = self.notes.lock();
        notes.iter().filter_map(|it| it.strip_prefix(kind)).map(|it| it.trim().into()).collect()
    }

    fn decide(&self, note: String) -> Consent {
        self.notes.lock().push(note);
        self.consents.lock().pop_front().unwrap_or(Consent::No)
    }
}

impl User for ScriptedUser {
    fn consent<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Consent> {
        let note = format!("consent {} {} {}", call.server, call.tool, call.arguments);
        Box::pin(async { self.decide(note) })
    }

    fn answer<'a>(&'a self, server: &'a str, ask: Ask) -> BoxFuture<'a, Result<Answer>> {
        self.notes.lock().push(format!("ask {server}: {}", ask.message()));
        Box::pin(async { Ok(Answer::form(json!({"ok": true}))) })
    }

    fn may_sample<'a>(&'a self, server: &'a str, prompt: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move { self.decide(format!("sample {server}: {prompt}")) == Consent::Yes })
    }

    fn hear(&self, event: Event<'_>) {
        self.notes.lock().push(match event {
            Event::Text(text) => format!("text {text}"),
            Event::LeftOut { tool, reason, .. } => format!("left {tool}: {reason}"),
            Event::Ended(record) => format!("ended {} {}", record.call.tool, record.outcome),
            _ => return,
        });
    }
}
