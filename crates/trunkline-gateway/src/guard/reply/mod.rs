//! The steps that a server's reply, error or notification passes before a caller sees it.

mod asks;
mod inspect;
mod rename;
mod seal;
mod secret_forms;
mod unambiguous;

use trunkline::Result;
use trunkline::endpoint::Caller;
use trunkline::wire::Reply;

pub(super) use self::unambiguous::check_discovery;
use super::Rounds;
use super::send::Sent;
use crate::catalog::{Route, Viewer};

/// A call's result, which only [`release`] can take out.
pub(super) struct Received {
    sent: Sent,
    result: Result<Reply>,
}

impl Received {
    pub(super) fn new(sent: Sent, result: Result<Reply>) -> Self {
        Self { sent, result }
    }
}

pub(super) async fn release(
    Received { sent, result }: Received,
    rounds: &Rounds,
    viewer: &Viewer,
) -> Result<Reply> {
    let (route, principal) = (&sent.call().route, &viewer.principal);
    let unambiguous = unambiguous::check(result, route.server().name());
    let asks_checked = asks::check(unambiguous, &sent, principal).await;
    let inspected = inspect::check(asks_checked, route, viewer);
    let renamed = rename::apply(inspected, route);
    let result = seal::apply(renamed, &sent, rounds, principal).into_result();
    sent.finish(&result).await;
    result
}

/// Wraps the caller so that each notification of a call passes the steps.
pub(super) fn for_call(caller: Caller, route: &Route, viewer: &Viewer) -> Caller {
    let (server, naming, viewer) = (route.server().clone(), route.naming(), viewer.clone());
    caller.filtered(move |notification| {
        let unambiguous = unambiguous::check_notification(notification)?;
        let inspected = inspect::check_notification(unambiguous, &server, &viewer)?;
        Some(rename::apply_to_notification(inspected, &server, naming))
    })
}

/// The catalog renames what a subscription brings, and the guard filters it, as it is relayed.
pub(super) fn for_subscription(caller: Caller) -> Caller {
    caller.filtered(|it| Some(unambiguous::check_notification(it)?.into_inner()))
}
