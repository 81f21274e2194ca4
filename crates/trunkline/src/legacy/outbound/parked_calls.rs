//! Calls that stay open at a legacy server while their client gets the answer to an ask.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;

use super::call::{LegacyCall, PendingAsk};
use crate::task::Task;
use crate::wire::Request;
use crate::{Error, Limits, Outcome, Result, seal};

/// One session's parked calls, by the random token that is their `requestState`.
pub(super) struct ParkedCalls {
    calls: Arc<Mutex<HashMap<String, ParkedCall>>>,
    limits: Limits,
}

struct ParkedCall {
    call: LegacyCall,
    pending: PendingAsk,
    digest: [u8; 32],
    _expiry: Task,
}

impl ParkedCalls {
    pub(super) fn new(limits: Limits) -> Self {
        Self { calls: Arc::default(), limits }
    }

    pub(super) fn park(
        &self,
        request: &Request,
        call: LegacyCall,
        pending: PendingAsk,
    ) -> Result<String> {
        let (token, digest) = (seal::random_token()?, request.digest());
        let mut calls = self.calls.lock();
        let limit = self.limits.concurrent_calls;
        if calls.len() >= limit {
            let message =
                format!("{limit} calls are waiting for an answer, the limit (concurrent_calls)");
            return Err(Error::new(Outcome::Denied, message));
        }
        let (all, expiring, lifetime) =
            (Arc::downgrade(&self.calls), token.clone(), self.limits.state_lifetime);
        let expiry = Task::spawn(async move {
            tokio::time::sleep(lifetime).await;
            drop(all.upgrade().and_then(|all| all.lock().remove(&expiring)));
        });
        calls.insert(token.clone(), ParkedCall { call, pending, digest, _expiry: expiry });
        Ok(token)
    }

    /// Each token works once, and only for the request that it was given to.
    pub(super) fn take(&self, token: &str, request: &Request) -> Result<(LegacyCall, PendingAsk)> {
        let digest = request.digest();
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

pub(super) fn not_parked() -> Error {
    seal::bad_state(
        "no call is waiting for it; it was used or altered, expired, or the server restarted. \
         The call may have done part of its work",
    )
}
