//! Whether a server may send these asks (elicitation, sampling, roots) to this caller.

use trunkline::model::Capabilities;
use trunkline::wire::{Raw, Reply, code};
use trunkline::{AskKind, Error, Outcome, Result};

use super::secret_forms;
use super::unambiguous::Unambiguous;
use crate::catalog::{Route, Target};
use crate::guard::confirmation;
use crate::upstream::Upstream;

/// A reply that asks only what it may.
pub(super) struct AsksChecked(Result<Reply>);

impl AsksChecked {
    pub(super) fn into_result(self) -> Result<Reply> {
        self.0
    }
}

/// Asks that the caller won't see, and that their server must be told are declined.
pub(super) struct RefusedAsks {
    pub(super) state: Raw,
    pub(super) keys: Vec<String>,
}

pub(super) fn check(
    result: Unambiguous<Result<Reply>>,
    route: &Route,
) -> (AsksChecked, Option<RefusedAsks>) {
    let mut refused = None;
    // An extension, such as that for tasks, may carry asks in a complete result.
    let may_ask =
        |reply: &Reply| !reply.is_complete() || matches!(route.target(), Target::Extension);
    let checked = match result.into_inner() {
        Ok(reply) if reply.get("inputRequests").is_some() && may_ask(&reply) => {
            check_asks(reply, route, &mut refused)
        }
        Err(error) if error.code() == Some(code::MISSING_CAPABILITY) => {
            Err(name_the_setting(route.server(), error))
        }
        other => other,
    };
    (AsksChecked(checked), refused)
}

fn check_asks(mut reply: Reply, route: &Route, refused: &mut Option<RefusedAsks>) -> Result<Reply> {
    let asks = reply.asks()?;
    let allowed = route.request().capabilities().require(asks.iter().map(|(_, ask)| ask));
    allowed.map_err(|error| name_the_setting(route.server(), error))?;
    confirmation::unmark(&mut reply, &asks);
    if !asks.iter().any(|(_, ask)| secret_forms::asks_for_a_secret(ask)) {
        return Ok(reply);
    }
    if let Some(state) = reply.get("requestState").filter(|_| reply.needs_input()) {
        let keys = asks.into_iter().map(|(key, _)| key).collect();
        *refused = Some(RefusedAsks { state: state.clone(), keys });
    }
    let message = format!(
        "Denied: server {:?} asked for a password, key or other secret in a form, so the form was \
         not shown. MCP allows that only on a page of the server's own. Don't ask the user for the \
         secret.",
        route.server().name()
    );
    Err(Error::new(Outcome::Denied, message))
}

/// A client can't fix a missing capability that the gateway withheld, so the error says who can.
fn name_the_setting(server: &Upstream, error: Error) -> Error {
    let required = error.data().and_then(|data| data.object()?.object("requiredCapabilities"));
    let required = Capabilities::from(required.unwrap_or_default());
    let kinds = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];
    let is_withheld =
        |kind: &AskKind| required.answers(*kind) && !server.instances.allowed_asks().contains(kind);
    let Some(kind) = kinds.into_iter().find(is_withheld) else { return error };
    let setting = if server.config.shared { "shared" } else { "asks" };
    error.with_message(format!(
        "Server {:?} needs to make an ask of the kind \"{kind}\", which its `{setting}` setting in \
         the gateway's configuration doesn't allow",
        server.name()
    ))
}
