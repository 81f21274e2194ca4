//! Sending a caller's request to a server.
//!
//! That takes the audit log's [`RunningCall`] for it. Without one there are only lists, discovery and
//! subscriptions, whose methods are fixed in `upstream`.

use std::sync::atomic::{AtomicBool, Ordering};

use trunkline::Result;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::wire::{Object, Reply, Request, method};

use super::failover::was_refused;
use super::{Instances, Placement, Retry};
use crate::audit::RunningCall;

pub(crate) struct Outgoing<'a> {
    pub(crate) request: &'a Request,
    pub(crate) caller: Caller,
    /// The instance where the call waits for this retry.
    pub(crate) parked_at: Option<usize>,
    /// Whether it can go to a second instance when the first leaves it unanswered.
    pub(crate) only_reads: bool,
    /// Set unless the request has certainly not run, also when the sending is cancelled.
    pub(crate) may_have_run: &'a AtomicBool,
}

impl Instances {
    /// Also returns the instance that answered if it keeps state, since a call that asks is parked there.
    pub(crate) async fn send(
        &self,
        _: &RunningCall,
        Outgoing { request, caller, parked_at, only_reads, may_have_run }: Outgoing<'_>,
    ) -> Result<(Option<usize>, Reply)> {
        let principal = caller.principal();
        let _counted =
            if parked_at.is_some() { self.resume(principal) } else { self.admit(principal)? };
        let placement = parked_at.map_or(Placement::Call(principal), Placement::Parked);
        let retry = if only_reads { Retry::Once } else { Retry::Never };
        let sent = self.with_failover_across_restart(placement, retry, |chosen| {
            let (request, caller) = (request.clone(), caller.clone());
            let parked_at = chosen.connection.keeps_state().then_some(chosen.instance);
            async move {
                let before = may_have_run.swap(true, Ordering::AcqRel);
                let result = chosen.connection.call(request, caller).await;
                if result.as_ref().is_err_and(was_refused) {
                    may_have_run.store(before, Ordering::Release);
                }
                Ok((parked_at, result?))
            }
        });
        sent.await
    }

    /// The server's discovery result for the client that sent `asked`.
    pub(crate) async fn discover(&self, asked: &Request, principal: &Principal) -> Result<Reply> {
        let mut request = self.request_like(asked, method::DISCOVER, Object::new());
        request.set_capabilities(self.with_apps(request.capabilities()));
        let _counted = self.admit(principal)?;
        let sent = self.with_failover_across_restart(Placement::First, Retry::Once, |chosen| {
            let (request, caller) = (request.clone(), Caller::new(principal.clone()));
            async move { chosen.connection.call(request, caller).await }
        });
        sent.await
    }

    /// The server's discovery result for the gateway itself.
    pub(in crate::upstream) async fn rediscover(&self) -> Result<Reply> {
        let mut request = Request::new(method::DISCOVER, Object::new());
        request.set_capabilities(self.own_capabilities());
        let sent = self.with_failover(Placement::First, Retry::Once, |chosen| {
            let request = request.clone();
            async move { chosen.connection.call(request, Caller::new(Principal::local())).await }
        });
        sent.await
    }

    /// A request of the gateway's own, with a client's capabilities and `_meta`.
    pub(super) fn request_like(&self, asked: &Request, method: &str, params: Object) -> Request {
        let mut request = Request::new(method, params);
        request.set_capabilities(asked.capabilities().limited_to(self.allowed_asks()));
        request.meta_mut().clone_from(asked.meta());
        asked.log_level().into_iter().for_each(|level| request.set_log_level(level));
        request
    }
}
