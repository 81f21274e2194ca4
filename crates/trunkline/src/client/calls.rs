//! Taking one request to its result: its rounds of asks, and its notifications on the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Connection;
use super::asks::{Answerer, Answerers};
use super::observers::Observers;
use crate::endpoint::{BoxFuture, Call, Caller, Endpoint, Event, Principal, rounds};
use crate::model::Capabilities;
use crate::wire::{Reply, Request};
use crate::{Limits, Result};

pub(super) struct Calls {
    pub(super) connection: Connection,
    pub(super) capabilities: Capabilities,
    pub(super) answerers: Answerers,
    pub(super) limits: Limits,
    pub(super) timeout: Duration,
}

pub(super) struct Finished {
    pub(super) reply: Reply,
    /// The result depends on answers, so it holds for this call only.
    pub(super) took_rounds: bool,
}

impl Calls {
    pub(super) async fn run(
        self: &Arc<Self>,
        mut request: Request,
        observers: &Observers,
    ) -> Result<Finished> {
        observers.prepare(&mut request);
        let (answerer, retried) = (observers.asks.clone(), AtomicBool::new(false));
        let rounds = Arc::new(Rounds { calls: self.clone(), answerer, retried });
        let mut call =
            Call::running(Principal::local(), |caller| rounds.clone().drive(request, caller));
        loop {
            match call.next().await {
                Event::Notification(notification) => observers.tell(notification),
                Event::Done(reply) => {
                    return Ok(Finished {
                        reply: reply?,
                        took_rounds: rounds.retried.load(Ordering::Relaxed),
                    });
                }
            }
        }
    }

    /// Starts a request that makes no asks, for a caller that reads its events itself.
    pub(super) fn start(&self, request: Request) -> Call {
        Call::new(Arc::new(self.connection.clone()), self.declaring(request), Principal::local())
    }

    fn declaring(&self, mut request: Request) -> Request {
        if request.capabilities() == Capabilities::default() {
            request.set_capabilities(self.capabilities.clone());
        }
        request
    }
}

/// The connection as one call's rounds use it.
struct Rounds {
    calls: Arc<Calls>,
    answerer: Option<Answerer>,
    retried: AtomicBool,
}

impl Rounds {
    async fn drive(self: Arc<Self>, request: Request, caller: Caller) -> Result<Reply> {
        let calls = &self.calls;
        let answer = |ask| calls.answerers.answer(ask, self.answerer.as_ref());
        rounds::drive(&*self, calls.declaring(request), &caller, calls.limits.ask_rounds, answer)
            .await
    }
}

impl Endpoint for Rounds {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        self.retried.fetch_or(request.is_retry(), Ordering::Relaxed);
        self.calls.connection.call(request, caller)
    }
}
