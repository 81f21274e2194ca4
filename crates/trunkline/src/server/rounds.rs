//! What a handler has asked and learned so far. Between rounds it lives in a sealed `requestState`.

use std::collections::BTreeMap;

use parking_lot::Mutex;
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
pub(super) struct Rounds {
    /// The answers that came with this request, not yet checked.
    offered: Object,
    carried: Mutex<Carried>,
    open: Mutex<Vec<(String, Ask)>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Carried {
    round: usize,
    /// The keys that the last round asked for. `None` in a request that came without state.
    asked: Option<Vec<String>>,
    answers: BTreeMap<String, Raw>,
    steps: BTreeMap<String, Raw>,
}

impl Rounds {
    /// With `foreign_state`, the handler reads `requestState` itself.
    pub(super) fn resume(
        server: &Dispatcher,
        request: &Request,
        caller: &Caller,
        foreign_state: bool,
    ) -> Result<Self> {
        let carried = match server.sealer.open_state(PURPOSE, caller.principal(), request) {
            Ok(Some(state)) => serde_json::from_slice(&state)
                .map_err(|_| seal::bad_state("another version of the server made it"))?,
            Err(error) if !foreign_state => return Err(error),
            Ok(None) | Err(_) => Carried::default(),
        };
        Ok(Self { offered: request.answers()?, carried: carried.into(), open: Mutex::default() })
    }

    /// The answer as `read` takes it, or an error that ends the round if there is none that fits.
    pub(super) fn ask<T>(
        &self,
        key: &str,
        ask: Ask,
        read: impl FnOnce(Answer) -> Option<T>,
    ) -> ToolResult<T> {
        let mut carried = self.carried.lock();
        // An answer to a question that the last round didn't put was given without seeing it.
        let was_asked = carried.asked.as_ref().is_none_or(|asked| asked.iter().any(|it| it == key));
        let answer =
            carried.answers.get(key).or(self.offered.get(key).filter(|_| was_asked)).cloned();
        if let Some(raw) = answer
            && let Some(answer) = raw.object().map(Answer)
            && fits(&ask, &answer)?
            && let Some(value) = read(answer)
        {
            carried.answers.insert(key.to_owned(), raw);
            return Ok(value);
        }
        carried.answers.remove(key);
        let mut open = self.open.lock();
        if open.iter().all(|(open, _)| open != key) {
            open.push((key.to_owned(), ask));
        }
        Err(ToolError::new(format!("The question {key:?} has no answer yet.")))
    }

    pub(super) fn recall(&self, key: &str) -> Option<Raw> {
        self.carried.lock().steps.get(key).cloned()
    }

    pub(super) fn remember(&self, key: &str, value: Raw) {
        self.carried.lock().steps.insert(key.to_owned(), value);
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.open.lock().is_empty()
    }

    pub(super) fn input_required(
        &self,
        server: &Dispatcher,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        if !request.may_ask() {
            return Err(Error::protocol(format!("{} can't ask the client", request.method())));
        }
        let asks = std::mem::take(&mut *self.open.lock());
        request.capabilities().require(asks.iter().map(|(_, ask)| ask))?;
        let mut carried = self.carried.lock();
        require_another(carried.round, server.limits.ask_rounds)?;
        carried.round += 1;
        carried.asked = Some(asks.iter().map(|(key, _)| key.clone()).collect());
        let state = serde_json::to_vec(&*carried).map_err(|it| Error::protocol(it.to_string()))?;
        let lifetime = server.limits.state_lifetime;
        let state =
            server.sealer.seal_state(PURPOSE, caller.principal(), request, &state, lifetime)?;
        Ok(Reply::input_required(asks, Some(&state)))
    }
}
