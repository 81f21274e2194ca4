//! `initialize`, from the client's side.

use super::{Terms, upgrade};
use crate::endpoint::{Caller, Principal};
use crate::legacy::{self, INITIALIZE, VERSIONS};
use crate::model::{Discovery, Freshness};
use crate::transport::link::Link;
use crate::wire::{Object, Reply, Request, excerpt};
use crate::{Error, Outcome, Result};

/// What a server said in answer to `initialize`.
pub(super) struct Greeting {
    pub(super) version: &'static str,
    pub(super) discovery: Discovery,
}

pub(super) async fn initialize(link: &dyn Link, terms: &Terms, offered: &str) -> Result<Greeting> {
    let mut capabilities = match terms.shared {
        true => terms.capabilities.limited_to(&[]).to_object(),
        false => terms.capabilities.to_object(),
    };
    if terms.offers_roots() {
        capabilities.edit("roots", |roots| roots.insert("listChanged", true));
    }
    let params = Object::new()
        .with("protocolVersion", offered)
        .with("capabilities", capabilities)
        .with("clientInfo", terms.client.clone());
    let result = request(link, INITIALIZE, params).await?;
    let answered = result.text("protocolVersion").unwrap_or_default();
    let version = legacy::known(&answered).ok_or_else(|| {
        Error::protocol(format!(
            "{} answered initialize with revision {:?}, which is none of {}",
            terms.label,
            excerpt(&answered),
            VERSIONS.join(", ")
        ))
    })?;
    Ok(Greeting { version, discovery: discovery(&result) })
}

/// A request that the adapter makes for itself.
pub(super) async fn request(link: &dyn Link, method: &str, params: Object) -> Result<Reply> {
    let request = upgrade::older_request(Request::new(method, params));
    link.call(request, Caller::new(Principal::local())).await
}

/// A handshake has no effect to wonder about, so a lost one is a failure to connect.
pub(super) fn not_connected(error: Error) -> Error {
    match error.outcome() {
        Outcome::OutcomeUnknown => error.with_outcome(Outcome::Transport),
        _ => error,
    }
}

pub(super) fn too_slow(terms: &Terms) -> Error {
    let Terms { label, startup_timeout, .. } = terms;
    Error::transport(format!("{label} didn't answer within {startup_timeout:?} (startup_timeout)"))
}

fn discovery(result: &Object) -> Discovery {
    let mut capabilities = result.object("capabilities").unwrap_or_default();
    // The tasks of 2025-11-25 are not those of the extension that replaced them.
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
