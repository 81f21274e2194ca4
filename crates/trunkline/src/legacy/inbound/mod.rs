//! Serving a legacy client from an endpoint that knows only the current revision.

mod conversation;
mod downgrade;
mod hello;
#[cfg(feature = "http")]
pub(crate) mod http;
mod questions;
mod session;
#[cfg(feature = "http")]
mod sessions;
mod updates;

pub(crate) use conversation::Conversation;
pub(crate) use downgrade::OlderTools;
pub(crate) use session::Session;
#[cfg(feature = "http")]
pub(crate) use sessions::Sessions;
