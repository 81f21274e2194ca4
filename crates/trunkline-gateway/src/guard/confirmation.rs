//! The elicitation form that the caller's user gets under `@confirm`.

use std::fmt::Write;

use serde_json::json;
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Answer, Ask, Error, Outcome, Result};
use trunkline_redact::escape;

use crate::catalog::{Route, Target};

pub(super) const KEY: &str = "trunkline/confirm";
/// The key of `_meta` that tells this form from a server's own.
pub(super) const MARK: &str = "trunkline/policy";
/// Nobody reads more, and a yes to arguments that weren't read is no consent.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;
/// An answer to this form takes about 60.
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) fn check_size(request: &Request) -> Result<()> {
    let arguments = request.arguments().map_or(0, |it| it.json().len());
    let what = match (arguments, request.name().len()) {
        (..=MAX_ARGUMENT_BYTES, ..=MAX_ARGUMENT_BYTES) => return Ok(()),
        (..=MAX_ARGUMENT_BYTES, _) => "its name passes",
        _ => "its arguments pass",
    };
    Err(cannot_ask(&format!("{what} the {MAX_ARGUMENT_BYTES} bytes that can be shown")))
}

/// Fails if the user can't be shown the question.
pub(super) fn about(route: &Route) -> Result<Ask> {
    let request = route.request();
    let kind = match route.target() {
        Target::Tool(_) => "Tool",
        Target::Prompt(_) => "Prompt",
        _ => "Resource",
    };
    let (server, name) = (Raw::from(route.server().name()), Raw::from(request.name()));
    let mut message = format!(
        "Allow this?\nServer: {}\n{kind}: {}",
        escape::json(server.json()),
        escape::json(name.json())
    );
    if let Some(arguments) = request.arguments() {
        let _ = write!(message, "\nArguments: {}", escape::json(arguments.json()));
    }
    let approve = json!({"type": "boolean", "title": "Approve", "description": "Let it run, once"});
    let ask = Ask::form(
        &message,
        json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]}),
    );
    let is_askable = request.capabilities().require([&ask]);
    is_askable
        .map_err(|_| cannot_ask("this client can't ask its user (it declares no elicitation)"))?;
    Ok(ask.with("_meta", Object::new().with(MARK, true)))
}

/// `None` if the retry brings no answer that fits the form.
pub(super) fn answer(request: &Request) -> Result<Option<bool>> {
    if request.params().get("inputResponses").is_some_and(|it| it.json().len() > MAX_ANSWER_BYTES) {
        return Ok(None);
    }
    let Some(answer) = request.answers()?.object(KEY).map(Answer::from) else { return Ok(None) };
    Ok(match answer.text("action").as_deref() {
        Some("accept") => answer.object("content").and_then(|it| it.get("approve")?.decode().ok()),
        Some("decline" | "cancel") => Some(false),
        _ => None,
    })
}

/// Whether an ask (elicitation) from a gateway's endpoint is the policy's `@confirm`.
///
/// A gateway removes the mark from its servers' asks. Any other peer can forge it.
pub fn is_confirmation(ask: &Ask) -> bool {
    ask.params().object("_meta").is_some_and(|meta| meta.get(MARK).is_some())
}

/// Takes the mark off any of the `asks` in a server's reply.
pub(super) fn unmark(reply: &mut Reply, asks: &[(String, Ask)]) {
    for (key, _) in asks.iter().filter(|(_, ask)| is_confirmation(ask)) {
        reply.edit("inputRequests", |all| {
            let mut ask = all.object(key).unwrap_or_default();
            ask.edit("params", |params| params.edit("_meta", |meta| drop(meta.remove(MARK))));
            all.insert(key.clone(), ask);
        });
    }
}

fn cannot_ask(reason: &str) -> Error {
    Error::new(Outcome::Denied, format!("Denied: the user must confirm this call, and {reason}."))
}
