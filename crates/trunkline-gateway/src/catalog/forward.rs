//! The second step of a request: sending it to its server, and mapping the result back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Answer, Ask, Capabilities};
use trunkline::wire::{Object, Raw, Reply, Request, code};
use trunkline::{AskKind, Era, Error, Outcome, Result};

use super::route::{Route, Subject};
use super::{Naming, forms, uri};
use crate::policy::asker;
use crate::upstream::{Aim, Repeat, Upstream};

/// A task is fetched by an id that names no server, so only a server alone can offer one.
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// How long a denial waits for the server to hear that its form was declined.
const DECLINE_PATIENCE: Duration = Duration::from_secs(2);

/// What the gateway's own `requestState` holds. The server sees one identity for every caller, so
/// only this seal ties its state to a principal.
#[derive(Default, Serialize, Deserialize)]
struct Carried {
    round: usize,
    /// The instance of a legacy server where the call waits. A modern one holds nothing.
    parked_at: Option<usize>,
    state: Option<Raw>,
}

impl Route {
    pub(crate) async fn send(self, caller: Caller) -> Result<Reply> {
        let Self { server, mut request, subject, naming } = self;
        let carried = unwrap_state(&server, &mut request, caller.principal())?;
        let capabilities = offered(&server, &request, naming);
        request.set_capabilities(capabilities.clone());
        if let Subject::Tool(_) = &subject {
            // Progress renews the timeout, whether or not the client wants to hear of it.
            request.want_progress();
        }

        let (aim, repeat) = match &subject {
            Subject::Discovery => (Aim::First, Repeat::Once),
            Subject::Resource(_) if !request.is_retry() => {
                (Aim::Call(caller.principal()), Repeat::Once)
            }
            _ => (aim_of(carried.parked_at, &caller), Repeat::Never),
        };
        let _place = if carried.parked_at.is_some() { server.resume() } else { server.admit()? };
        let sent = server.reach_patiently(aim, repeat, |way| {
            let (request, caller) = (request.clone(), caller.clone());
            let parked_at = (way.connection.era() == Era::Legacy).then_some(way.instance);
            async move { Ok((parked_at, way.connection.call(request, caller).await?)) }
        });
        let (parked_at, mut reply) = match sent.await {
            Ok(answer) => answer,
            Err(error) => return map_error(&server, &subject, naming, error),
        };

        // An extension, such as that for tasks, may carry asks in a complete result.
        if reply.needs_input() || matches!(subject, Subject::Extension) {
            let asks = reply.asks()?;
            let allowed = capabilities.require(asks.iter().map(|(_, ask)| ask));
            allowed.map_err(|error| blame_setting(&server, error))?;
            asker::unmark(&mut reply, &asks);
            if asks.iter().any(|(_, ask)| forms::asks_for_a_secret(ask)) {
                Box::pin(decline(&server, parked_at, request, &caller, &reply, asks)).await;
                let message = format!(
                    "Denied: server {:?} asked for a password, key or other secret in a form, so \
                     the form was not shown. MCP allows that only on a page of the server's own. \
                     Don't ask the user for the secret.",
                    server.name()
                );
                return Err(Error::new(Outcome::Denied, message));
            }
        }
        if reply.needs_input() {
            let carried = Carried { round: carried.round + 1, parked_at, state: None };
            wrap_state(&server, &request, caller.principal(), carried, &mut reply)?;
        } else if naming == Naming::Merged {
            qualify(server.name(), &subject, request.name(), &mut reply);
        }
        Ok(reply)
    }
}

fn aim_of(parked_at: Option<usize>, caller: &Caller) -> Aim<'_> {
    parked_at.map_or(Aim::Call(caller.principal()), Aim::Parked)
}

/// A server that sent state may be holding the call open, and would until it expired.
async fn decline(
    server: &Upstream,
    parked_at: Option<usize>,
    mut request: Request,
    caller: &Caller,
    reply: &Reply,
    asks: Vec<(String, Ask)>,
) {
    let Some(state) = reply.get("requestState").filter(|_| reply.needs_input()) else { return };
    let answers = Object::from_iter(asks.into_iter().map(|(key, _)| (key, Answer::decline())));
    request.params_mut().insert("requestState", state.clone());
    request.params_mut().insert("inputResponses", answers);
    let sent = server.reach(aim_of(parked_at, caller), Repeat::Never, |way| {
        let (request, caller) = (request.clone(), Caller::new(caller.principal().clone()));
        async move { way.connection.call(request, caller).await }
    });
    let _whatever_it_says = tokio::time::timeout(DECLINE_PATIENCE, sent).await;
}

/// The caller's capabilities, less what this server may not use.
fn offered(server: &Upstream, request: &Request, naming: Naming) -> Capabilities {
    let capabilities = request.capabilities().limited_to(server.asks());
    if naming == Naming::Own || capabilities == Capabilities::default() {
        return capabilities;
    }
    let mut declared = capabilities.to_object();
    if declared.object("extensions").is_none_or(|it| it.get(TASKS_EXTENSION).is_none()) {
        return capabilities;
    }
    declared.edit("extensions", |extensions| drop(extensions.remove(TASKS_EXTENSION)));
    declared.into()
}

fn purpose(server: &Upstream) -> String {
    format!("gateway to {}", server.name())
}

/// Puts the server's own state in place of the gateway's.
fn unwrap_state(
    server: &Upstream,
    request: &mut Request,
    principal: &Principal,
) -> Result<Carried> {
    if !request.is_retry() {
        return Ok(Carried::default());
    }
    let Some(opened) =
        server.shared.state.sealer().open_state(&purpose(server), principal, request)?
    else {
        return Ok(Carried::default());
    };
    let mut carried: Carried = serde_json::from_slice(&opened).map_err(|_| {
        Error::invalid_params(
            "Invalid requestState: another version of the gateway made it. Start the call again.",
        )
    })?;
    match carried.state.take() {
        Some(state) => request.params_mut().insert("requestState", state),
        None => drop(request.params_mut().remove("requestState")),
    }
    Ok(carried)
}

fn wrap_state(
    server: &Upstream,
    request: &Request,
    principal: &Principal,
    mut carried: Carried,
    reply: &mut Reply,
) -> Result<()> {
    let (sealer, limits) = (server.shared.state.sealer(), server.shared.limits);
    if carried.round > limits.ask_rounds {
        let (name, limit) = (server.name(), limits.ask_rounds);
        let message =
            format!("Server {name:?} still asks after {limit} rounds, the limit (ask_rounds)");
        return Err(Error::new(Outcome::InputRequired, message));
    }
    carried.state = reply.get("requestState").cloned();
    if carried.state.is_some() {
        let state = serde_json::to_vec(&carried)
            .map_err(|error| Error::rpc(code::INTERNAL_ERROR, error.to_string()))?;
        let lifetime = limits.state_lifetime;
        let sealed = sealer.seal_state(&purpose(server), principal, request, &state, lifetime)?;
        reply.insert("requestState", sealed);
    }
    Ok(())
}

fn qualify(server: &str, subject: &Subject, original: &str, reply: &mut Reply) {
    match subject {
        Subject::Tool(_) | Subject::Prompt(_) => uri::qualify_in_result(server, reply),
        Subject::Resource(asked) => reply.edit_each("contents", |contents| {
            let name =
                |uri: &str| if uri == original { asked.clone() } else { uri::qualify(server, uri) };
            uri::rename(contents, name)
        }),
        Subject::Completion(_) | Subject::Discovery | Subject::Extension => {}
    }
}

fn map_error(server: &Upstream, subject: &Subject, naming: Naming, error: Error) -> Result<Reply> {
    let data = error.data().and_then(Raw::object).filter(|data| data.get("uri").is_some());
    match (subject, naming, error.code(), data) {
        (.., Some(code::MISSING_CAPABILITY), _) => Err(blame_setting(server, error)),
        // The catalog declares completions for all its servers, so one without any has none to give.
        (Subject::Completion(_), Naming::Merged, Some(code::METHOD_NOT_FOUND), _) => {
            let nothing = Object::new().with("values", Raw::from_iter(Vec::<Raw>::new()));
            Ok(Reply::complete(Object::new().with("completion", nothing)))
        }
        (Subject::Resource(asked), Naming::Merged, _, Some(data)) => {
            Err(error.with_data(data.with("uri", asked.as_str())))
        }
        _ => Err(error),
    }
}

/// A client can't mend a missing capability that the gateway withheld, so the error says who can.
fn blame_setting(server: &Upstream, error: Error) -> Error {
    let required = error.data().and_then(|data| data.object()?.object("requiredCapabilities"));
    let required = Capabilities::from(required.unwrap_or_default());
    let kinds = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];
    let is_withheld = |kind: &AskKind| required.answers(*kind) && !server.asks().contains(kind);
    let Some(kind) = kinds.into_iter().find(is_withheld) else { return error };
    let setting = if server.config.shared { "shared" } else { "asks" };
    error.with_message(format!(
        "Server {:?} needs to make an ask of the kind \"{kind}\", which its `{setting}` setting in \
         the gateway's configuration doesn't allow",
        server.name()
    ))
}
