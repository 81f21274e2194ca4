//! `initialize`, from the client's side.

use super::upgrade;
use crate::client::ConnectOptions;
use crate::endpoint::{Caller, Principal};
use crate::legacy::{self, INITIALIZE, VERSIONS};
use crate::model::{Discovery, Freshness};
use crate::transport::link::Link;
use crate::wire::{Object, Reply, Request, excerpt};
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
        Error::protocol(format!(
            "{} answered initialize with revision {:?}, which is none of {}",
            options.label,
            excerpt(&answered),
            VERSIONS.join(", ")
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
