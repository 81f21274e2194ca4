//! The one trait that everything is built from.
//!
//! A server is an [`Endpoint`]. So is a connection to a remote server, and so is a gateway, which
//! is an endpoint over other endpoints. An endpoint sees only the current revision of the protocol,
//! and no transport. Dropping the future of a call cancels it.
//!
//! # A proxy
//!
//! This one starts a server of any revision, and refuses to call one of its tools:
//!
//! ```no_run
//! use std::sync::Arc;
//! use trunkline::client::{Connection, Connector};
//! use trunkline::endpoint::{BoxFuture, Caller, Endpoint};
//! use trunkline::wire::{Reply, Request, method};
//! use trunkline::{Error, Frontend, Outcome, Program, Result, Sealer};
//!
//! struct NoDelete(Connection);
//!
//! impl Endpoint for NoDelete {
//!     fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
//!         if request.method() == method::CALL_TOOL && request.name() == "delete" {
//!             return Box::pin(async { Err(Error::new(Outcome::Denied, "Deleting is off")) });
//!         }
//!         self.0.call(request, caller)
//!     }
//! }
//!
//! # async fn run() -> Result<()> {
//! let server = Connector::new(Program::new("files-server")).connect().await?;
//! Frontend::new(Arc::new(NoDelete(server)), Sealer::random()?).proxy().serve_stdio().await
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Keep state between the rounds of an ask | [`Sealer::seal_state`](crate::Sealer::seal_state) |
//! | Merge or cache lists | [`Freshness`](crate::model::Freshness), [`Connection::keeps_state`](crate::client::Connection::keeps_state) |
//! | Relay changes and notifications | [`Changes`], [`Filter`](crate::model::Filter), [`Caller::filtered`] |
//! | Record traffic, or relay a process's bytes | [`trace`](crate::trace), [`Program::start`](crate::Program::start) |

mod call;
mod caller;
mod changes;
mod client_session;
mod principal;
pub(crate) mod rounds;

use std::pin::Pin;
use std::sync::Arc;

pub use call::{Call, Event};
pub use caller::Caller;
pub(crate) use caller::Channel;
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
