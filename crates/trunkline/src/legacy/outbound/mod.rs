//! Connecting to a server of either era, and presenting a legacy one as a modern endpoint.

mod adapter;
mod call;
mod detect;
mod given_roots;
mod handshake;
mod links;
mod parked_calls;
mod reconnect;
mod roots;
mod running_calls;
mod session;
mod subscriptions;
mod upgrade;

use std::sync::Arc;

pub(crate) use detect::establish;

use super::Era;
use crate::client::ConnectOptions;
use crate::client::pool::{Pool, Pooled};
use crate::model::{AskKind, Discovery, Freshness};
use crate::transport::link::Remote;
use crate::wire::{Object, VERSION};

impl ConnectOptions {
    fn offers_roots(&self) -> bool {
        !self.shared && self.capabilities.answers(AskKind::Roots)
    }
}

/// A server that is ready for modern requests.
pub(crate) struct Established {
    pub(crate) remote: Arc<dyn Remote>,
    pub(crate) discovery: Discovery,
    pub(crate) version: &'static str,
    /// The same as `remote`, for a legacy server.
    pub(crate) adapter: Option<Arc<adapter::Adapter>>,
}

impl Established {
    pub(crate) fn modern(remote: Arc<dyn Remote>, discovery: Discovery) -> Self {
        Self { remote, discovery, version: VERSION, adapter: None }
    }

    pub(crate) fn era(&self) -> Era {
        if self.version == VERSION { Era::Modern } else { Era::Legacy }
    }

    /// `None` if all callers use one connection that keeps no state.
    pub(crate) fn pool(&self) -> Option<&Arc<Pool<impl Pooled>>> {
        self.adapter.as_ref().map(|adapter| &adapter.pool)
    }

    /// The cache hints on a result, unless they are only the defaults that the adapter filled in.
    pub(crate) fn hints(&self, result: &Object) -> Option<Freshness> {
        Freshness::of(result).filter(|hints| self.era() == Era::Modern || *hints != Freshness::NONE)
    }
}
