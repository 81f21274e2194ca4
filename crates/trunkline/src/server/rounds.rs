//! A handler's asks, answers and `once` values, kept between rounds in a sealed `requestState`.

use std::collections::BTreeMap;

use antidote::Mutex;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::dispatch::Dispatcher;
use super::{ToolError, ToolResult};
use crate::endpoint::Caller;
use crate::endpoint::rounds::{fits, require_another};
use crate::model::{Answer, Ask};
use crate::wire::{Object, Raw, Reply, Request};
use crate::{Error, Result, seal};

const PURPOSE: &str = "handler";

#[derive(Debug)]
pub(super) struct Rounds(Mutex<Round>);

#[derive(Debug)]
struct Round {
    state: SealedState,
    /// The answers that came with this request, by key. Each is taken by one question.
    offered: Object,
    open: Vec<(String, Ask)>,
}

/// An answer belongs to a question, not to its key: a yes to "Delete a?" must not answer "Delete
/// b?". So both `asked` and `answers` hold [`fingerprint`]s.
#[derive(Debug, Default, Serialize, Deserialize)]
struct SealedState {
    round: usize,
    /// What the last round asked. `None` in a request that came without state.
    asked: Option<Vec<String>>,
    answers: BTreeMap<String, Raw>,
    steps: BTreeMap<String, Raw>,
}

impl Rounds {
    /// With `foreign_state`, the handler reads `requestState` itself.
    pub(super) fn resume(
        dispatcher: &Dispatcher,
        request: &Request,
        caller: &Caller,
        foreign_state: bool,
    ) -> Result<Self> {
        let state = match dispatcher.sealer.open_state(PURPOSE, caller.principal(), request) {
            Ok(Some(state)) => serde_json::from_slice(&state)
                .map_err(|_| seal::bad_state("another version of the server made it"))?,
            Err(error) if !foreign_state => return Err(error),
            Ok(None) | Err(_) => SealedState::default(),
        };
        Ok(Self(Mutex::new(Round { state, offered: request.answers()?, open: Vec::new() })))
    }

    /// The answer, converted by `read`. Without a valid one, an error that ends the round.
    ///
    /// The question is put, and its answer kept, even if the future is never awaited.
    pub(super) fn ask<T>(
        &self,
        key: &str,
        ask: Ask,
        owner: &str,
        read: impl FnOnce(Answer) -> Option<T> + Send,
    ) -> impl Future<Output = ToolResult<T>> + Send {
        let question = fingerprint(key, &ask);
        let answer = self.0.lock().answer(key, &question);
        if answer.is_none() {
            self.0.lock().put(key, &question, &ask);
        }
        async move {
            if let Some(answer) = answer
                && fits(&ask, &answer, owner).await?
                && let Some(value) = read(answer)
            {
                return Ok(value);
            }
            self.0.lock().put(key, &question, &ask);
            Err(ToolError::new(format!("The question {key:?} has no answer yet.")))
        }
    }

    pub(super) fn recall(&self, key: &str) -> Option<Raw> {
        self.0.lock().state.steps.get(key).cloned()
    }

    pub(super) fn remember(&self, key: &str, value: Raw) {
        self.0.lock().state.steps.insert(key.to_owned(), value);
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.0.lock().open.is_empty()
    }

    pub(super) fn input_required(
        &self,
        dispatcher: &Dispatcher,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        if !request.may_ask() {
            return Err(Error::protocol(format!("{} can't ask the client", request.method())));
        }
        let Round { state, open, .. } = &mut *self.0.lock();
        let asks = std::mem::take(open);
        request.capabilities().require(asks.iter().map(|(_, ask)| ask))?;
        require_another(state.round, dispatcher.server.limits.ask_rounds)?;
        state.round += 1;
        state.asked = Some(asks.iter().map(|(key, ask)| fingerprint(key, ask)).collect());
        let state = serde_json::to_vec(&*state).map_err(|it| Error::protocol(it.to_string()))?;
        let lifetime = dispatcher.server.limits.state_lifetime;
        let state =
            dispatcher.sealer.seal_state(PURPOSE, caller.principal(), request, &state, lifetime)?;
        Ok(Reply::input_required(asks, Some(&state)))
    }
}

impl Round {
    /// It is kept for later rounds, each of which checks it again.
    fn answer(&mut self, key: &str, question: &str) -> Option<Answer> {
        let SealedState { asked, answers, .. } = &mut self.state;
        let was_asked = asked.as_ref().is_none_or(|asked| asked.iter().any(|it| it == question));
        if was_asked && !answers.contains_key(question) {
            answers.insert(question.into(), self.offered.remove(key)?);
        }
        answers.get(question)?.object().map(Answer)
    }

    /// Puts a question, and forgets any answer that it had.
    fn put(&mut self, key: &str, question: &str, ask: &Ask) {
        self.state.answers.remove(question);
        if self.open.iter().all(|(open, _)| open != key) {
            self.open.push((key.to_owned(), ask.clone()));
        }
    }
}

fn fingerprint(key: &str, ask: &Ask) -> String {
    let ask = Raw::from(ask.clone());
    BASE64_URL_SAFE_NO_PAD.encode(seal::digest(&[key.as_bytes(), ask.json().as_bytes()]))
}
