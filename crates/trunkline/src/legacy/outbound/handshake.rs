//! `initialize` from the client's side, and what its failure, or the probe's, says about a server.

use super::upgrade;
use crate::client::ConnectOptions;
use crate::endpoint::{Caller, Principal};
use crate::legacy::{self, INITIALIZE, VERSIONS};
use crate::model::{Discovery, Freshness};
use crate::transport::link::Link;
use crate::wire::{Object, Raw, Reply, Request, VERSION, code, excerpt};
use crate::{Error, Outcome, Result};

pub(super) struct InitializeResult {
    pub(super) version: &'static str,
    pub(super) discovery: Discovery,
}

pub(super) async fn initialize(
    link: &dyn Link,
    options: &ConnectOptions,
    offered: &str,
) -> Result<InitializeResult> {
    let mut capabilities = match options.shared {
        true => options.capabilities.limited_to(&[]).to_object(),
        false => options.capabilities.to_object(),
    };
    if options.offers_roots() {
        capabilities.edit("roots", |roots| roots.insert("listChanged", true));
    }
    let params = Object::new()
        .with("protocolVersion", offered)
        .with("capabilities", capabilities)
        .with("clientInfo", options.client_info.clone());
    let result = request(link, INITIALIZE, params).await?;
    let answered = result.text("protocolVersion").unwrap_or_default();
    let version = legacy::known(&answered).ok_or_else(|| {
        let (label, answered, known) = (&options.label, excerpt(&answered), VERSIONS.join(", "));
        Error::protocol(format!(
            "{label} answered initialize with revision {answered:?}, which is none of {known}"
        ))
    })?;
    Ok(InitializeResult { version, discovery: discovery(&result) })
}

/// A request that the adapter makes for itself.
pub(super) async fn request(link: &dyn Link, method: &str, params: Object) -> Result<Reply> {
    let request = upgrade::legacy_request(Request::new(method, params));
    link.call(request, Caller::new(Principal::local())).await
}

/// A handshake has no side effects, so an unknown outcome is simply a failure to connect.
pub(super) fn not_connected(error: Error) -> Error {
    match error.outcome() {
        Outcome::OutcomeUnknown => error.with_outcome(Outcome::Transport),
        _ => error,
    }
}

pub(super) fn too_slow(options: &ConnectOptions) -> Error {
    let ConnectOptions { label, startup_timeout, .. } = options;
    Error::transport(format!("{label} didn't answer within {startup_timeout:?} (startup_timeout)"))
}

fn discovery(result: &Object) -> Discovery {
    let mut capabilities = result.object("capabilities").unwrap_or_default();
    // The `tasks` capability of 2025-11-25 is incompatible with the extension that replaced it.
    capabilities.remove("tasks");
    let mut info = result.object("serverInfo").unwrap_or_default();
    info.insert_default("name", "");
    info.insert_default("version", "");
    let mut discovery = Reply::complete(Discovery::new(info, capabilities));
    if let Some(instructions) = result.get("instructions").filter(|it| it.text().is_some()) {
        discovery.insert("instructions", instructions.clone());
    }
    Freshness::NONE.stamp(&mut discovery);
    Discovery(discovery.into())
}

/// When both requests failed: the error closer to the cause, with the other as a detail.
pub(super) fn more_informative(probe: Error, initialize: Error) -> Error {
    let weight = |error: &Error| match (error.http_status(), error.code()) {
        (Some(401), _) => 4,
        (Some(403), _) => 3,
        (Some(500..), _) => 1,
        // A modern server's normal answer to `initialize`.
        (Some(400 | 404 | 405), None) | (_, Some(code::METHOD_NOT_FOUND)) => 0,
        _ => 2,
    };
    let (told, label, other) = match weight(&initialize) > weight(&probe) {
        true => (initialize, "probe", probe),
        false => (probe, "initialize", initialize),
    };
    match told.http_status() == other.http_status() && told.code() == other.code() {
        true => told,
        false => told.with_detail(label, other.message()),
    }
}

pub(super) fn has_ended(error: &Error) -> bool {
    error.code().is_none()
        && matches!(error.outcome(), Outcome::Transport | Outcome::OutcomeUnknown)
}

pub(super) fn wants_modern(error: &Error) -> bool {
    supported(error).is_some_and(|listed| listed.iter().any(|it| it == VERSION))
}

/// The revisions that a -32022 lists.
pub(super) fn supported(error: &Error) -> Option<Vec<String>> {
    let data = error.data().filter(|_| error.code() == Some(code::UNSUPPORTED_VERSION))?;
    versions(data.object()?.get("supported"))
}

pub(super) fn versions(list: Option<&Raw>) -> Option<Vec<String>> {
    list?.decode().ok()
}
