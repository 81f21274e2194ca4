//! Calling a server of any revision.
//!
//! Programs use a [`Client`]. A gateway, which relays asks instead of answering them, uses the
//! [`Connection`] underneath.

mod asks;
mod builder;
mod cache;
mod calls;
mod completion;
mod connection;
mod connector;
mod handle;
mod listing;
mod observers;
mod outputs;
mod recorded;
pub(crate) mod refusals;
mod sessions;
mod subscription;
mod target;
mod undeclared;

pub use builder::ClientBuilder;
pub use completion::{Completions, PartialArgument};
pub use connection::Connection;
pub use connector::Connector;
pub use handle::Client;
pub use listing::Listing;
pub use observers::{LogMessage, Progress};
pub use sessions::{ServerSession, SessionChanges, Sessions};
pub use subscription::Subscription;
pub use target::Target;

pub use crate::transport::{Pipes, Process};
