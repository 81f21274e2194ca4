//! Calling a server of any revision.
//!
//! Programs use a [`Client`]. A gateway, which relays asks instead of answering them, uses the
//! [`Connection`] underneath.

mod builder;
mod cache;
mod callbacks;
mod calls;
mod classify;
mod completion;
mod connection;
mod connector;
mod handle;
mod listing;
pub(crate) mod pool;
mod subscription;
mod target;
mod tools;
mod undeclared_lists;

pub use builder::ClientBuilder;
pub use callbacks::{LogMessage, Progress};
pub use classify::classify;
pub use completion::{Completions, PartialArgument};
pub use connection::Connection;
pub(crate) use connector::ConnectOptions;
pub use connector::Connector;
pub use handle::Client;
pub use listing::Listing;
pub use pool::{ServerSession, SessionChanges, Sessions};
pub use subscription::Subscription;
pub use target::Target;

pub use crate::transport::{Pipes, Process};
