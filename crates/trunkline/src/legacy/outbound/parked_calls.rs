//! The calls of one session that stay open at the server while their client gets the answer to an
//! ask, by the random token that is their `requestState`.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;

use super::adapter::LegacyServer;
use super::call::{LegacyCall, PendingAsk};
use crate::endpoint::Principal;
use crate::task::Task;
use crate::wire::{Request, code};
use crate::{Error, Limits, Outcome, Result, Share, Shares, seal, work};

const MIN_MEMORY: usize = 32 << 20;
/// What a parked call holds beside its request and its ask.
const OVERHEAD: usize = 8 << 10;

pub(super) struct ParkedCalls {
    calls: Arc<Mutex<HashMap<String, ParkedCall>>>,
    server: Arc<LegacyServer>,
}

struct ParkedCall {
    call: LegacyCall,
    pending: PendingAsk,
    digest: [u8; 32],
    _memory: Share,
    _expiry: Task,
}

impl ParkedCalls {
    /// The bytes for the parked calls of all the sessions of one server.
    pub(super) fn memory(limits: &Limits) -> Shares {
        Shares::new(memory_limit(limits))
    }

    pub(super) fn new(server: Arc<LegacyServer>) -> Self {
        Self { calls: Arc::default(), server }
    }

    pub(super) async fn park(
        &self,
        request: &Request,
        principal: &Principal,
        call: LegacyCall,
        pending: PendingAsk,
    ) -> Result<String> {
        let (label, limits) = (&self.server.options.label, &self.server.options.limits);
        let size = OVERHEAD + call.request_size + pending.ask.params.size();
        let memory = self.server.parked_memory.take(principal, size).map_err(|_| {
            cancelled(&format!(
                "The calls that wait for an answer at {label} fill your share of {} MiB, the \
                 limit (twice message_size)",
                memory_limit(limits) >> 20
            ))
        })?;
        let (token, digest) = (seal::random_token()?, digest(request, principal).await);
        let mut calls = self.calls.lock();
        let limit = limits.concurrent_calls;
        if calls.len() >= limit {
            let reason =
                format!("{limit} calls are waiting for an answer, the limit (concurrent_calls)");
            return Err(cancelled(&reason));
        }
        let (all, expiring, lifetime) =
            (Arc::downgrade(&self.calls), token.clone(), limits.state_lifetime);
        let expiry = Task::spawn(async move {
            tokio::time::sleep(lifetime).await;
            drop(all.upgrade().and_then(|all| all.lock().remove(&expiring)));
        });
        let parked = ParkedCall { call, pending, digest, _memory: memory, _expiry: expiry };
        calls.insert(token.clone(), parked);
        Ok(token)
    }

    /// Each token works once, and only for the request that it was given to.
    pub(super) async fn take(
        &self,
        token: &str,
        request: &Request,
        principal: &Principal,
    ) -> Result<(LegacyCall, PendingAsk)> {
        let digest = digest(request, principal).await;
        let mut calls = self.calls.lock();
        let is_its_own = calls.get(token).is_some_and(|parked| parked.digest == digest);
        let parked = is_its_own.then(|| calls.remove(token)).flatten().ok_or_else(not_parked)?;
        Ok((parked.call, parked.pending))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.lock().is_empty()
    }

    pub(super) fn clear(&self) {
        drop(std::mem::take(&mut *self.calls.lock()));
    }
}

fn memory_limit(limits: &Limits) -> usize {
    limits.message_size.saturating_mul(2).max(MIN_MEMORY)
}

/// The server has begun the call, so this is no denial. The code tells it from a lost connection,
/// which would count against the server's health.
fn cancelled(reason: &str) -> Error {
    let message = format!(
        "{reason}, so this one was cancelled. It may have done part of its work. Answer those first."
    );
    Error::rpc(code::INTERNAL_ERROR, message).with_outcome(Outcome::OutcomeUnknown)
}

async fn digest(request: &Request, principal: &Principal) -> [u8; 32] {
    let request = request.clone();
    work::offload_if_large(principal.name(), request.size(), move || request.digest()).await
}

pub(super) fn not_parked() -> Error {
    seal::bad_state(
        "no call is waiting for it; it was used or altered, expired, or the server restarted. \
         The call may have done part of its work",
    )
}
