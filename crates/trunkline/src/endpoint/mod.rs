//! The one trait that everything is built from.
//!
//! A server is an [`Endpoint`]. So is a connection to a remote server, and so is a gateway, which
//! is an endpoint over other endpoints. An endpoint sees only the current revision of the protocol,
//! and no transport. Dropping the future of a call cancels it.

mod call;
mod caller;
mod changes;
mod client_session;
mod principal;
pub(crate) mod rounds;

use std::pin::Pin;
use std::sync::Arc;

pub(crate) use call::Canceller;
pub use call::{Call, Event};
pub use caller::Caller;
pub use changes::{Changes, Watch};
pub(crate) use client_session::ClientSession;
pub(crate) use principal::ClientId;
pub use principal::Principal;

use crate::Result;
use crate::wire::{Reply, Request};

/// A future that can move between threads.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Anything that answers MCP requests.
pub trait Endpoint: Send + Sync + 'static {
    /// Answers one request. `subscriptions/listen` is a call that sends notifications to its caller
    /// until it is dropped.
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>>;
}

impl<E: Endpoint + ?Sized> Endpoint for Arc<E> {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        (**self).call(request, caller)
    }
}

impl std::fmt::Debug for dyn Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Endpoint")
    }
}
