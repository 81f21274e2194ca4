//! The calls running in one session, and the server's requests that await a response from each.

use std::collections::BTreeMap;
use std::sync::Arc;

use antidote::Mutex;

use super::upgrade;
use crate::endpoint::Caller;
use crate::model::{Answer, Capabilities};
use crate::transport::link::Link;
use crate::wire::{Id, Notification, Reply, code, method};
use crate::{Error, Result, Shares};

/// The most requests from the server that may wait on one call.
const MAX_OPEN_REQUESTS: usize = 64;

/// Oldest first.
#[derive(Default)]
pub(super) struct RunningCalls(Mutex<BTreeMap<u64, RunningCall>>);

struct RunningCall {
    caller: Caller,
    capabilities: Capabilities,
    /// Each request's id, and whether it is for the user.
    open_requests: Vec<(Id, bool)>,
}

impl RunningCalls {
    pub(super) fn register(
        self: &Arc<Self>,
        caller: Caller,
        capabilities: Capabilities,
        link: Arc<dyn Link>,
    ) -> Registration {
        let mut calls = self.0.lock();
        let key = calls.last_key_value().map_or(0, |(last, _)| last + 1);
        calls.insert(key, RunningCall { caller, capabilities, open_requests: Vec::new() });
        Registration { running: self.clone(), key, link }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Assigns a request that names no call to the oldest call whose client can answer it. Calls
    /// that already wait for an answer come last, since their handlers are the least likely to be
    /// asking. Until that call reads it, it counts against `memory`.
    pub(super) fn assign(&self, request: Notification, memory: &Shares) -> Result<()> {
        let ask = upgrade::ask(&request.method, request.params.clone());
        let mut calls = self.0.lock();
        let call = calls.values_mut().min_by_key(|call| {
            (call.capabilities.require(&ask).is_err(), !call.open_requests.is_empty())
        });
        let call = call.ok_or_else(nobody_to_ask)?;
        if call.open_requests.len() >= MAX_OPEN_REQUESTS {
            return Err(Error::invalid_request(format!(
                "{MAX_OPEN_REQUESTS} requests wait for this client's answer, the limit for one \
                 call. Send it again when one has been answered."
            )));
        }
        if !call.caller.offer_request(request.clone(), memory) {
            let text = "This server's requests that the client hasn't read yet are at their limit \
                        in bytes (twice message_size). Send it again when one has been answered.";
            return Err(Error::rpc(code::INTERNAL_ERROR, text));
        }
        call.add_request(&request);
        Ok(())
    }
}

impl RunningCall {
    fn add_request(&mut self, request: &Notification) {
        let Some(id) = &request.id else { return };
        if self.open_requests.iter().all(|(open, _)| open != id) {
            self.open_requests.push((id.clone(), request.method() == method::ELICIT));
        }
    }
}

/// One call's entry in [`RunningCalls`]. Dropping it refuses the requests that are still open.
pub(super) struct Registration {
    running: Arc<RunningCalls>,
    key: u64,
    link: Arc<dyn Link>,
}

impl Registration {
    pub(super) fn add_request(&self, request: &Notification) {
        if let Some(call) = self.running.0.lock().get_mut(&self.key) {
            call.add_request(request);
        }
    }

    pub(super) fn remove_request(&self, id: &Id) {
        if let Some(call) = self.running.0.lock().get_mut(&self.key) {
            call.open_requests.retain(|(open, _)| open != id);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let call = self.running.0.lock().remove(&self.key);
        for (id, is_for_the_user) in call.into_iter().flat_map(|call| call.open_requests) {
            let response = match is_for_the_user {
                true => Ok(Reply(Answer::cancel().into())),
                false => Err(nobody_to_ask()),
            };
            self.link.multiplexer().respond(id, response);
        }
    }
}

pub(super) fn nobody_to_ask() -> Error {
    Error::invalid_request("This client answers only during a tool call, a prompt or a read")
}
