//! The calls running in one session, and the server's requests that each owes a response to.

use std::collections::BTreeMap;
use std::sync::Arc;

use antidote::Mutex;

use super::upgrade;
use crate::endpoint::Caller;
use crate::model::{Answer, Capabilities};
use crate::task::detach;
use crate::transport::link::Link;
use crate::wire::{Id, Message, Notification, Reply, method};
use crate::{Error, Result};

/// A server's requests that may wait on one call.
const MOST_OWED: usize = 64;

#[derive(Default)]
pub(super) struct Roster(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    next_key: u64,
    oldest_first: BTreeMap<u64, Entry>,
}

struct Entry {
    caller: Caller,
    capabilities: Capabilities,
    /// Each request's id, and whether it is for the user.
    owed: Vec<(Id, bool)>,
}

impl Roster {
    pub(super) fn enrol(
        self: &Arc<Self>,
        caller: Caller,
        capabilities: Capabilities,
        link: Arc<dyn Link>,
    ) -> Place {
        let mut calls = self.0.lock();
        let key = calls.next_key;
        calls.next_key += 1;
        calls.oldest_first.insert(key, Entry { caller, capabilities, owed: Vec::new() });
        Place { roster: self.clone(), key, link }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().oldest_first.is_empty()
    }

    /// Gives a request that names no call to the oldest one that can take it, since it would fail
    /// any other. A call that already waits for an answer is passed over if it can be: its handler
    /// is the least likely to be asking.
    pub(super) fn assign(&self, request: Notification) -> bool {
        let ask = upgrade::ask(&request.method, request.params.clone());
        let mut calls = self.0.lock();
        let entry = calls.oldest_first.values_mut().min_by_key(|entry| {
            (entry.capabilities.require(&ask).is_err(), !entry.owed.is_empty())
        });
        entry.is_some_and(|entry| {
            entry.owed.len() < MOST_OWED
                && entry.caller.offer(request.clone())
                && entry.owe(&request)
        })
    }
}

impl Entry {
    fn owe(&mut self, request: &Notification) -> bool {
        let Some(id) = &request.id else { return false };
        if self.owed.iter().all(|(owed, _)| owed != id) {
            self.owed.push((id.clone(), request.method() == method::ELICIT));
        }
        true
    }
}

/// One call's place in a [`Roster`]. Dropping it turns down whatever the call still owes.
pub(super) struct Place {
    roster: Arc<Roster>,
    key: u64,
    link: Arc<dyn Link>,
}

impl Place {
    pub(super) fn owe(&self, request: &Notification) {
        self.roster.0.lock().oldest_first.get_mut(&self.key).map(|entry| entry.owe(request));
    }

    pub(super) async fn respond(&self, id: Id, response: Result<Reply>) -> Result<()> {
        if let Some(entry) = self.roster.0.lock().oldest_first.get_mut(&self.key) {
            entry.owed.retain(|(owed, _)| *owed != id);
        }
        self.link.send(Message::Response(Some(id), response)).await
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let entry = self.roster.0.lock().oldest_first.remove(&self.key);
        for (id, is_for_the_user) in entry.into_iter().flat_map(|entry| entry.owed) {
            let response = match is_for_the_user {
                true => Ok(Reply(Answer::cancel().into())),
                false => Err(nobody_to_ask()),
            };
            respond_later(self.link.clone(), id, response);
        }
    }
}

pub(super) fn respond_later(link: Arc<dyn Link>, id: Id, response: Result<Reply>) {
    detach(async move { drop(link.send(Message::Response(Some(id), response)).await) });
}

pub(super) fn nobody_to_ask() -> Error {
    Error::invalid_request("This client answers only during a tool call, a prompt or a read")
}
