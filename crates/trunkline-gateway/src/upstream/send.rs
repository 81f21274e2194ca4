//! What may be sent to a server on a caller's behalf. Its connections don't leave this module tree.
//!
//! A request that acts takes the proof that it was [`Audited`]. Without that there are only lists, discovery and
//! subscriptions, whose methods are fixed here.

use std::sync::atomic::{AtomicBool, Ordering};

use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::wire::{Object, Reply, Request, method};
use trunkline::{Era, Result};

use super::reach::was_refused;
use super::{Aim, Repeat, Upstream};
use crate::guard::Audited;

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

impl Upstream {
    /// Also returns the instance that answered, if it is one where a call that asks is parked.
    pub(crate) async fn send(
        &self,
        _: &Audited,
        Outgoing { request, caller, parked_at, only_reads, may_have_run }: Outgoing<'_>,
    ) -> Result<(Option<usize>, Reply)> {
        let _place = if parked_at.is_some() { self.resume() } else { self.admit()? };
        let aim = parked_at.map_or(Aim::Call(caller.principal()), Aim::Parked);
        let repeat = if only_reads { Repeat::Once } else { Repeat::Never };
        let sent = self.reach_patiently(aim, repeat, |way| {
            let (request, caller) = (request.clone(), caller.clone());
            let parked_at = (way.connection.era() == Era::Legacy).then_some(way.instance);
            async move {
                let before = may_have_run.swap(true, Ordering::AcqRel);
                let result = way.connection.call(request, caller).await;
                if result.as_ref().is_err_and(was_refused) {
                    may_have_run.store(before, Ordering::Release);
                }
                Ok((parked_at, result?))
            }
        });
        sent.await
    }

    /// What the server says of itself to the client that made `asked`.
    pub(crate) async fn discover(&self, asked: &Request, principal: &Principal) -> Result<Reply> {
        let mut request = self.request_like(asked, method::DISCOVER, Object::new());
        request.set_capabilities(self.with_apps(request.capabilities()));
        let _place = self.admit()?;
        let sent = self.reach_patiently(Aim::First, Repeat::Once, |way| {
            let (request, caller) = (request.clone(), Caller::new(principal.clone()));
            async move { way.connection.call(request, caller).await }
        });
        sent.await
    }

    /// A request of the gateway's own, with a client's capabilities and `_meta`.
    pub(super) fn request_like(&self, asked: &Request, method: &str, params: Object) -> Request {
        let mut request = Request::new(method, params);
        request.set_capabilities(asked.capabilities().limited_to(self.asks()));
        request.meta_mut().clone_from(asked.meta());
        asked.log_level().into_iter().for_each(|level| request.set_log_level(level));
        request
    }
}
