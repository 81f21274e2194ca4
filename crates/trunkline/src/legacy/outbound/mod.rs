//! Reaching a server of either era as one modern endpoint.

mod announcer;
mod bridge;
mod crowding;
mod detect;
mod early_exit;
mod expiry;
mod flight;
mod given_roots;
mod handshake;
mod holders;
mod lease;
mod links;
mod opening_errors;
mod parking;
mod pool;
mod roots;
mod roster;
mod seat;
mod second_session;
mod subscriptions;
mod upgrade;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use detect::establish;
pub(crate) use seat::Seat;

use super::Era;
use crate::Limits;
use crate::client::Sessions;
use crate::model::{AskKind, Capabilities, Discovery, Freshness};
use crate::transport::link::{Label, Remote};
use crate::wire::{Object, Raw, Request, VERSION};

/// How to connect, and what to tell the server about the client.
#[derive(Debug, Clone)]
pub(crate) struct Terms {
    pub(crate) label: Label,
    pub(crate) era: Era,
    pub(crate) capabilities: Capabilities,
    pub(crate) client: Raw,
    pub(crate) limits: Limits,
    /// All principals use one legacy session, which is offered no asks.
    pub(crate) shared: bool,
    pub(crate) sessions: Sessions,
    pub(crate) startup_timeout: Duration,
}

impl Terms {
    fn offers_roots(&self) -> bool {
        !self.shared && self.capabilities.answers(AskKind::Roots)
    }

    /// A request that the connection makes for itself.
    pub(crate) fn request(&self, method: &str, params: Object) -> Request {
        let mut request = Request::new(method, params);
        request.set_capabilities(self.capabilities.clone());
        request.meta.client = Some(self.client.clone());
        request
    }
}

/// A server that is ready for modern requests.
pub(crate) struct Established {
    pub(crate) remote: Arc<dyn Remote>,
    pub(crate) discovery: Discovery,
    pub(crate) version: &'static str,
    /// The sessions of a legacy server.
    pub(crate) pool: Option<Arc<pool::Pool>>,
}

impl Established {
    pub(crate) fn modern(remote: Arc<dyn Remote>, discovery: Discovery) -> Self {
        Self { remote, discovery, version: VERSION, pool: None }
    }

    pub(crate) fn era(&self) -> Era {
        if self.version == VERSION { Era::Modern } else { Era::Legacy }
    }

    /// The cache hints on a result, unless they are only those that the bridge had to fill in.
    pub(crate) fn hints(&self, result: &Object) -> Option<Freshness> {
        Freshness::of(result).filter(|hints| self.era() == Era::Modern || *hints != Freshness::NONE)
    }
}
