//! The steps that a server's reply, error or notification passes before a caller sees it.

mod asks;
mod inspect;
mod rename;
mod seal;
mod secret_forms;
mod unambiguous;

use std::sync::Arc;

use trunkline::endpoint::Caller;
use trunkline::wire::Reply;
use trunkline::{Result, work};

use self::asks::RefusedAsks;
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
    Received { mut sent, result }: Received,
    rounds: &Arc<Rounds>,
    viewer: &Viewer,
) -> Result<Reply> {
    let size = match &result {
        // Sealing reads the request again.
        Ok(reply) if reply.needs_input() => reply.size() + sent.call().route.request().size(),
        Ok(reply) => reply.size(),
        Err(error) => error.data().map_or(0, |data| data.json().len()),
    };
    let asks_the_policy = inspect::asks_the_policy(&sent.call().route, viewer);
    let (result, refused) = if size < work::LARGE && !asks_the_policy {
        pass_steps(result, &sent, rounds, viewer)
    } else {
        let owner = match size < work::LARGE {
            true => viewer.principal.name().to_owned(),
            // The connection parses under this name, so it reads no faster than these steps run.
            false => format!("server {:?}", sent.call().route.server().name()),
        };
        let (rounds, viewer) = (rounds.clone(), viewer.clone());
        let job = move || (pass_steps(result, &sent, &rounds, &viewer), sent);
        let passed;
        (passed, sent) = Box::pin(work::offload(&owner, job)).await;
        passed
    };
    if let Some(RefusedAsks { state, keys }) = refused {
        Box::pin(sent.decline(&viewer.principal, &state, &keys)).await;
    }
    sent.finish(&result).await;
    result
}

fn pass_steps(
    result: Result<Reply>,
    sent: &Sent,
    rounds: &Rounds,
    viewer: &Viewer,
) -> (Result<Reply>, Option<RefusedAsks>) {
    let route = &sent.call().route;
    let unambiguous = unambiguous::check(result, route.server().name());
    let (asks_checked, refused) = asks::check(unambiguous, route);
    let inspected = inspect::check(asks_checked, route, viewer);
    let renamed = rename::apply(inspected, route);
    (seal::apply(renamed, sent, rounds, &viewer.principal).into_result(), refused)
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
