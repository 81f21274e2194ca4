//! Sending a call to its server.

use std::time::Duration;

use trunkline::Result;
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::Answer;
use trunkline::wire::{Object, Raw, Reply};

use super::consent::ConsentedCall;
use super::intent::Audited;
use super::recheck::Rechecked;
use super::reply::{self, Received};
use crate::catalog::{Target, Viewer};
use crate::upstream::Outgoing;

/// How long a denial waits for the server to hear that its form was declined.
const DECLINE_TIMEOUT: Duration = Duration::from_secs(2);

/// A call that has been sent, or has failed to be.
pub(super) struct Sent {
    audited: Audited,
    /// The instance that answered, if it keeps state. The call is parked there if it asked something.
    pub(super) parked_at: Option<usize>,
}

pub(super) async fn send(rechecked: Rechecked, caller: Caller, viewer: &Viewer) -> Received {
    let audited = rechecked.into_audited();
    let call = audited.call();
    let outgoing = Outgoing {
        request: call.route.request(),
        caller: reply::for_call(caller, &call.route, viewer),
        parked_at: call.envelope.as_ref().and_then(|envelope| envelope.parked_at),
        only_reads: matches!(call.route.target(), Target::Resource(_))
            && !call.route.request().is_retry(),
        may_have_run: &call.consent.may_have_run,
    };
    let sent = call.route.server().instances.send(audited.ticket(), outgoing).await;
    let parked_at = sent.as_ref().ok().and_then(|(parked_at, _)| *parked_at);
    Received::new(Sent { audited, parked_at }, sent.map(|(_, reply)| reply))
}

impl Sent {
    /// Declines a call's asks. A server that sent `state` may be holding the call open, and would
    /// until it expired.
    pub(super) async fn decline(&self, principal: &Principal, state: &Raw, keys: &[String]) {
        let call = self.call();
        let mut request = call.route.request().clone();
        let answers = Object::from_iter(keys.iter().map(|key| (key, Answer::decline())));
        request.params_mut().insert("requestState", state.clone());
        request.params_mut().insert("inputResponses", answers);
        let outgoing = Outgoing {
            request: &request,
            caller: Caller::new(principal.clone()),
            parked_at: self.parked_at,
            only_reads: false,
            may_have_run: &call.consent.may_have_run,
        };
        let declined = call.route.server().instances.send(self.audited.ticket(), outgoing);
        let _whatever_it_says = tokio::time::timeout(DECLINE_TIMEOUT, declined).await;
    }

    pub(super) fn call(&self) -> &ConsentedCall {
        self.audited.call()
    }

    pub(super) fn finish(self, result: &Result<Reply>) -> impl Future<Output = ()> + use<> {
        self.audited.finish(result.as_ref().map_or_else(trunkline::Error::outcome, Reply::outcome))
    }
}
