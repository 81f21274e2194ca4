//! Whether a client will read a server's message as the guard does.
//!
//! Only what decides how a message is handled is checked. A server's own data, in a result, in
//! `_meta` or in an error, may have both `id` and `ID`.

use trunkline::wire::keys::{self, Ambiguity};
use trunkline::wire::{Notification, Object, Raw, Reply};
use trunkline::{Error, Outcome, Result};

const RESULT: [&str; 9] = [
    "isError",
    "resultType",
    "_meta",
    "inputRequests",
    "requestState",
    "completion",
    "instructions",
    "ttlMs",
    "cacheScope",
];
const ERROR_DATA: [&str; 2] = ["requiredCapabilities", Outcome::KEY];
const ASK_PARAMS: [&str; 7] =
    ["mode", "message", "requestedSchema", "url", "tools", "toolChoice", "_meta"];
const FORM_FIELD: [&str; 9] =
    ["type", "title", "description", "format", "writeOnly", "enum", "oneOf", "anyOf", "items"];

pub(super) struct Unambiguous<T>(T);

impl<T> Unambiguous<T> {
    pub(super) fn into_inner(self) -> T {
        self.0
    }
}

pub(super) fn check(result: Result<Reply>, server: &str) -> Unambiguous<Result<Reply>> {
    let checked = match &result {
        Ok(reply) => check_result(reply),
        Err(error) => among_own_data(error.data(), &ERROR_DATA),
    };
    Unambiguous(match checked {
        Ok(()) => result,
        Err(why) => Err(refusal(&format!("Server {server:?}"), &why)),
    })
}

/// Discovery runs nothing and may ask nothing, and the catalog has filtered its instructions.
pub(crate) fn check_discovery(reply: Reply) -> Result<Reply> {
    check_result(&reply).map_err(|why| refusal("The server", &why))?;
    match reply.is_complete() {
        true => Ok(reply),
        false => Err(Error::new(Outcome::Protocol, "The server's discovery is no complete result")),
    }
}

/// Nobody waits for a notification, so one that is ambiguous is dropped.
pub(super) fn check_notification(notification: Notification) -> Option<Unambiguous<Notification>> {
    let params = notification.params();
    let checked = members(params, &["uri", "level", "progressToken", "_meta"]).and_then(|()| {
        among_own_data(params.get("_meta"), &["io.modelcontextprotocol/subscriptionId"])
    });
    checked.inspect_err(|why| tracing::debug!("a notification was dropped: {why}")).ok()?;
    Some(Unambiguous(notification))
}

fn check_result(reply: &Reply) -> Result<(), Ambiguity> {
    members(reply, &RESULT)?;
    // Only a failure is named there.
    among_own_data(reply.get("_meta").filter(|_| reply.is_true("isError")), &[Outcome::KEY])?;
    open(reply.get("completion"), &["values"])?;
    for (_, ask) in open(reply.get("inputRequests"), &[])?.iter() {
        let ask = open(Some(ask), &["method", "params"])?;
        let params = open(ask.get("params"), &ASK_PARAMS)?;
        among_own_data(params.get("_meta"), &[crate::guard::confirmation::MARK])?;
        let schema = open(params.get("requestedSchema"), &["properties"])?;
        // Every field is looked at, so two may have like names.
        for (_, field) in schema.object("properties").unwrap_or_default().iter() {
            open(open(Some(field), &FORM_FIELD)?.get("items"), &FORM_FIELD)?;
        }
    }
    Ok(())
}

/// The checked members of `value`. What is absent, or no object, has none.
fn open(value: Option<&Raw>, known: &[&str]) -> Result<Object, Ambiguity> {
    let Some(object) = value.and_then(Raw::object) else { return Ok(Object::new()) };
    members(&object, known).map(|()| object)
}

/// Checks the `known` members alone.
fn among_own_data(value: Option<&Raw>, known: &[&str]) -> Result<(), Ambiguity> {
    let Some(object) = value.and_then(Raw::object) else { return Ok(()) };
    let is_known = |key: &&str| known.iter().any(|known| keys::are_alike(known, key));
    keys::check(object.iter().map(|(key, _)| key).filter(is_known), known)
}

fn members(object: &Object, known: &[&str]) -> Result<(), Ambiguity> {
    keys::check(object.iter().map(|(key, _)| key), known)
}

/// The key is the server's own text, so only the log has it.
fn refusal(server: &str, why: &Ambiguity) -> Error {
    tracing::warn!("{server} sent an ambiguous reply. {why}");
    let message = format!(
        "{server} sent a reply with a key that is repeated, or differs from another only in case. \
         Clients would read it in different ways, so it was refused. The request may have run."
    );
    Error::new(Outcome::Protocol, message)
}
