//! Putting the gateway's own state in a reply that asks for another round.

use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Reply;

use super::rename::Renamed;
use crate::guard::envelope::{ConsentState, Envelope, Rounds};
use crate::guard::send::Sent;

pub(super) struct Sealed(Result<Reply>);

impl Sealed {
    pub(super) fn into_result(self) -> Result<Reply> {
        self.0
    }
}

pub(super) fn apply(
    result: Renamed,
    sent: &Sent,
    rounds: &Rounds,
    principal: &Principal,
) -> Sealed {
    Sealed(match result.into_result() {
        Ok(reply) if reply.needs_input() => seal(reply, sent, rounds, principal),
        other => other,
    })
}

fn seal(mut reply: Reply, sent: &Sent, rounds: &Rounds, principal: &Principal) -> Result<Reply> {
    let call = sent.call();
    let before = call.envelope.as_deref();
    let consent = before.and_then(|before| before.consent.as_ref());
    let consent = consent.map(|it| ConsentState::new(it.need.clone(), it.grant.clone()));
    let next = Envelope {
        round: before.map_or(0, |before| before.round) + 1,
        consent: consent.transpose()?,
        parked_at: sent.parked_at.filter(|_| reply.get("requestState").is_some()),
        state: reply.get("requestState").cloned(),
    };
    let sealed = rounds.seal(&next, &call.route, principal)?;
    if next.state.is_some() || next.consent.is_some() {
        reply.insert("requestState", sealed);
    }
    if next.parked_at.is_some() {
        rounds.parked.tag_state(&mut reply, rounds.limits.state_lifetime);
    }
    Ok(reply)
}
