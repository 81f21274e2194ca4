//! [`Frontend`]: an endpoint with its serving options, and the checks that every transport applies.

use std::sync::Arc;

use super::exchange::Exchange;
use crate::endpoint::{Call, Endpoint, Principal};
use crate::legacy::{self, Era};
use crate::trace::{LinkTracer, Tracer};
use crate::wire::{Id, Object, Raw, Request, VERSION, code, excerpt, key};
use crate::{Error, Limits, Result, Sealer};

/// Serves an [`Endpoint`] to clients of every revision, on stdio or HTTP.
#[derive(Debug, Clone)]
#[must_use]
pub struct Frontend {
    pub(crate) endpoint: Arc<dyn Endpoint>,
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only HTTP names its sessions"))]
    pub(crate) sealer: Sealer,
    pub(crate) limits: Limits,
    pub(crate) era: Era,
    pub(crate) is_proxy: bool,
    pub(crate) legacy_tools: Arc<legacy::ToolListCache>,
    pub(crate) legacy_memory: legacy::SessionMemory,
    pub(crate) trace: Option<Arc<LinkTracer>>,
}

impl Frontend {
    /// `sealer` seals the ids of legacy sessions.
    pub fn new(endpoint: Arc<dyn Endpoint>, sealer: Sealer) -> Self {
        Self {
            endpoint,
            sealer,
            limits: Limits::default(),
            era: Era::Auto,
            is_proxy: false,
            legacy_tools: Arc::default(),
            legacy_memory: Default::default(),
            trace: None,
        }
    }

    /// Serves one era only, as a server written for that era would.
    pub fn era(mut self, era: Era) -> Self {
        self.era = era;
        self
    }

    /// Tolerates legacy clients as the servers behind a proxy might. A client that never returns
    /// its session id is served without asks, one that doesn't answer `roots/list` has no roots,
    /// and DELETE ends a session.
    pub fn proxy(mut self) -> Self {
        self.is_proxy = true;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Records what clients send and get, on links from `client` to `name`.
    pub fn trace(mut self, tracer: &Tracer, name: &str) -> Self {
        self.trace = Some(LinkTracer::new(tracer, "client", name));
        self
    }

    /// Starts answering a modern request, which needs no session.
    pub(crate) fn start(&self, id: Id, request: Request, principal: Principal) -> Exchange {
        let endpoint = self.endpoint.clone();
        Exchange::new(id, request, |request| Call::new(endpoint, request, principal))
    }

    pub(crate) fn admit(&self, request: &Request) -> Result<()> {
        require_meta(request)?;
        require_version(request.meta.version.as_deref().unwrap_or_default())?;
        if legacy::is_legacy_only(request.method()) {
            return Err(Error::unknown_method(request.method()));
        }
        self.limit_nesting(request)
    }

    pub(crate) fn limit_nesting(&self, request: &Request) -> Result<()> {
        let limit = self.limits.nesting.min(Limits::MAX_NESTING);
        match request.deeper_than(limit) {
            None => Ok(()),
            Some(key) => Err(Error::invalid_params(format!(
                "params.{} nests deeper than the limit of {limit} levels (nesting)",
                excerpt(key)
            ))),
        }
    }
}

pub(crate) fn require_meta(request: &Request) -> Result<()> {
    let missing = match (&request.meta.version, &request.meta.capabilities) {
        (Some(_), Some(_)) => return Ok(()),
        (None, Some(_)) => format!("\"{}\"", key::VERSION),
        (Some(_), None) => format!("\"{}\"", key::CAPABILITIES),
        (None, None) => format!("\"{}\" and \"{}\"", key::VERSION, key::CAPABILITIES),
    };
    Err(Error::invalid_params(format!(
        "params._meta lacks {missing}. In revision {VERSION} every request carries its version and \
         the client's capabilities; a client of an older revision opens with initialize."
    )))
}

pub(crate) fn require_version(requested: &str) -> Result<()> {
    if requested == VERSION { Ok(()) } else { Err(unsupported_version(requested)) }
}

pub(crate) fn unsupported_version(requested: &str) -> Error {
    let requested = excerpt(requested);
    let message = format!("Unsupported protocol version {requested:?}. Use {VERSION}.");
    let data =
        Object::new().with("supported", Raw::from_iter([VERSION])).with("requested", &*requested);
    Error::rpc(code::UNSUPPORTED_VERSION, message).with_data(data)
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::invalid_request(format!(
        "The message is larger than the limit of {limit} bytes (message_size)"
    ))
}
