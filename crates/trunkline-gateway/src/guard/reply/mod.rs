//! The way back: what a server's reply, error or notification passes before a caller sees it.

mod asks;
mod forms;
mod inspect;
mod rename;
mod seal;
mod unambiguous;

use trunkline::Result;
use trunkline::endpoint::Caller;
use trunkline::wire::Reply;

use super::Rules;
use super::send::Sent;
use crate::catalog::{Route, Viewer};

/// What became of a call. [`release`] is the only way to it.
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
    rules: &Rules,
    viewer: &Viewer,
) -> Result<Reply> {
    let (route, principal) = (&sent.audited().call().route, &viewer.principal);
    let unambiguous = unambiguous::check(result, route.server().name());
    let askable = asks::check(unambiguous, &sent, principal).await;
    let inspected = inspect::check(askable, route, viewer);
    let renamed = rename::apply(inspected, route);
    let result = seal::apply(renamed, &sent, rules, principal).into_result();
    sent.finish(&result).await;
    result
}

/// The caller as the server of one call gets them: each notification takes the way back.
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

/// Discovery runs nothing and may ask nothing, and the catalog has vetted its instructions.
pub(super) fn for_discovery(reply: Reply) -> Result<Reply> {
    unambiguous::check_discovery(reply)
}
