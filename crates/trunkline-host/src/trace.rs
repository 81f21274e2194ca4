//! Records the user's and the model's steps in a trace. The client records the servers' messages.

use trunkline::trace::{Event, Recorder, Side, Tracer};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Result};

use crate::message::{CallResult, Part, Reply};
use crate::model::ModelRequest;
use crate::{Call, CallRecord, Consent, Model};

pub(crate) struct StepRecorder {
    user: Recorder,
    model: Recorder,
}

impl StepRecorder {
    pub(crate) fn new(tracer: &Tracer, model: &Model) -> Self {
        model.key.iter().for_each(|key| tracer.conceal(key));
        Self { user: tracer.link("user", "host"), model: tracer.link("host", "model") }
    }

    pub(crate) fn prompt(&self, text: &str) {
        step(&self.user, Side::Client, "prompt", Object::new().with("text", text));
    }

    pub(crate) fn consent(&self, call: &Call, consent: Consent) {
        let answer = match consent {
            Consent::Yes => "yes",
            Consent::No => "no",
            Consent::Always => "always",
        };
        let data = Object::new().with("tool", &*call.tool).with("answer", answer);
        step(&self.user, Side::Client, "consent", data);
    }

    pub(crate) fn answer(&self, answer: &Result<String>) {
        match answer.as_deref() {
            Ok(text) => step(&self.user, Side::Server, "answer", Object::new().with("text", text)),
            Err(error) => failure(&self.user, error),
        }
    }

    pub(crate) fn request(&self, model: &Model, request: ModelRequest<'_>) {
        let data = Object::new()
            .with("model", model.to_string())
            .with("tools", request.tools.len() as u64)
            .with("messages", request.messages.len() as u64);
        step(&self.model, Side::Client, "request", data);
    }

    pub(crate) fn reply(&self, reply: &Result<Reply>) {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return failure(&self.model, error),
        };
        let calls = reply.proposals.iter().map(|proposal| {
            let call = Object::new().with("id", &*proposal.id).with("tool", &*proposal.name);
            call.with("arguments", proposal.written())
        });
        let data = Object::new().with("text", &*reply.text).with("calls", Raw::from_iter(calls));
        step(&self.model, Side::Server, "reply", data);
    }

    pub(crate) fn result(&self, record: &CallRecord, result: &CallResult) {
        let data = Object::new()
            .with("id", &*result.id)
            .with("tool", &*record.call.tool)
            .with("outcome", record.outcome.as_str())
            .with("text", Part::text_of(&result.parts));
        step(&self.model, Side::Client, "result", data);
    }
}

fn failure(link: &Recorder, error: &Error) {
    let data = Object::new().with("outcome", error.outcome().as_str());
    step(link, Side::Server, "failure", data.with("text", error.message()));
}

fn step(link: &Recorder, from: Side, name: &str, data: Object) {
    link.record(from, Event::Step { name: name.into(), data });
}
