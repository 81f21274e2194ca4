//! One round of a call: it answers the last elicitations, sends the request, and records the reply.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use trunkline::endpoint::{Call, Endpoint, Event};
use trunkline::model::{Capabilities, Level};
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Error, Outcome, Result};

use super::content::{self, ContentBlock};
use super::elicitation::{self, Elicitation};
use crate::access::Session;
use crate::view::{Query, duration, pretty, truncate};

/// Past this, the transcript drops notifications.
const MAX_MESSAGES: usize = 100;
const MAX_MESSAGE_BYTES: usize = 32 << 10;
const MAX_ELICITATIONS: usize = 16;

/// What a call carries from one round to the next.
#[derive(Serialize, Deserialize)]
pub(super) struct CallState {
    pub(super) arguments: Raw,
    /// The result that asked for input.
    asking: Option<Raw>,
    pub(super) transcript: Vec<Message>,
    rounds: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Message {
    pub(super) is_sent: bool,
    pub(super) title: String,
    pub(super) json: String,
}

pub(super) struct Round {
    pub(super) call_state: CallState,
    pub(super) outcome: Outcome,
    pub(super) took: String,
    pub(super) blocks: Vec<ContentBlock>,
    /// `Some`, even if empty, when the call needs another round.
    pub(super) elicitations: Option<Vec<Elicitation>>,
    /// Why the answers weren't sent.
    pub(super) error: Option<String>,
}

impl CallState {
    pub(super) fn begin(arguments: Raw) -> Self {
        Self { arguments, asking: None, transcript: Vec::new(), rounds: 0 }
    }

    pub(super) async fn advance(
        mut self,
        form: &Query,
        mut request: Request,
        endpoint: Arc<dyn Endpoint>,
        session: &Session,
    ) -> Round {
        if let Some(asking) = self.asking.as_ref().and_then(Raw::object).map(Reply::complete) {
            let mut elicitations = elicitations(&asking).unwrap_or_default();
            let answer = |it: &mut Elicitation| Ok((it.key.clone(), it.answer(form)?));
            // Refill every form before reporting an error, so that no input is lost.
            let answers: Vec<Result<_, String>> = elicitations.iter_mut().map(answer).collect();
            match answers.into_iter().collect::<Result<Object, _>>() {
                Ok(answers) if answers.is_empty() => {}
                Ok(answers) => request.params_mut().insert("inputResponses", answers),
                Err(error) => {
                    let (elicitations, error) = (Some(elicitations), Some(error));
                    return Round { elicitations, error, ..self.end(Outcome::InputRequired) };
                }
            }
            if let Some(state) = asking.get("requestState") {
                request.params_mut().insert("requestState", state.clone());
            }
        }
        let started = Instant::now();
        let result = self.exchange(request, endpoint, session).await;
        let took = duration(started.elapsed());
        let asked = |reply: &Reply| reply.needs_input().then(|| elicitations(reply)).transpose();
        match result.and_then(|reply| Ok((asked(&reply)?, reply))) {
            Ok((elicitations, reply)) => {
                self.asking = elicitations.as_ref().map(|_| Raw::from(&*reply));
                let blocks = content::of(&reply);
                Round { took, blocks, elicitations, ..self.end(reply.outcome()) }
            }
            Err(error) => {
                let blocks = vec![ContentBlock::Text(error.message().into())];
                Round { took, blocks, ..self.end(error.outcome()) }
            }
        }
    }

    async fn exchange(
        &mut self,
        mut request: Request,
        endpoint: Arc<dyn Endpoint>,
        session: &Session,
    ) -> Result<Reply> {
        self.rounds = self.rounds.saturating_add(1);
        request.set_capabilities(Capabilities::answering(&elicitation::KINDS));
        request.set_log_level(Level::Info);
        request.want_progress();
        self.record(true, request.method(), request.to_message(self.rounds));
        let mut call = Call::new(endpoint, request, session.principal.clone());
        let envelope = || Object::new().with("jsonrpc", "2.0");
        loop {
            match call.next().await {
                Event::Notification(_) if self.transcript.len() >= MAX_MESSAGES => {}
                Event::Notification(it) => {
                    let message =
                        envelope().with("method", it.method()).with("params", it.params());
                    self.record(false, it.method(), message.into());
                }
                Event::Done(result) => {
                    let (key, value) = match &result {
                        Ok(reply) => ("result", Raw::from(&**reply)),
                        Err(error) => ("error", error.to_object().into()),
                    };
                    let message = envelope().with("id", self.rounds).with(key, value);
                    self.record(false, key, message.into());
                    return result;
                }
            }
        }
    }

    fn record(&mut self, is_sent: bool, title: &str, message: Raw) {
        let json = pretty(&truncate(message.json(), MAX_MESSAGE_BYTES));
        self.transcript.push(Message { is_sent, title: title.into(), json });
    }

    fn end(self, outcome: Outcome) -> Round {
        let (took, blocks) = (String::new(), Vec::new());
        Round { call_state: self, outcome, took, blocks, elicitations: None, error: None }
    }
}

fn elicitations(asking: &Reply) -> Result<Vec<Elicitation>> {
    let asks = asking.asks()?;
    if asks.len() > MAX_ELICITATIONS {
        let message =
            format!("The server asks more than the limit of {MAX_ELICITATIONS} questions at once.");
        return Err(Error::new(Outcome::Protocol, message));
    }
    Capabilities::answering(&elicitation::KINDS).require(asks.iter().map(|(_, ask)| ask))?;
    let numbered = asks.into_iter().enumerate();
    Ok(numbered.map(|(index, (key, ask))| Elicitation::new(index, key, ask)).collect())
}
