//! Serving a legacy client from an endpoint that knows only the current revision.

mod asks;
mod downgrade;
mod handshake;
#[cfg(feature = "http")]
pub(crate) mod http;
mod session;
mod session_memory;
#[cfg(feature = "http")]
mod session_table;
mod stdio;
mod subscriptions;

pub(crate) use downgrade::ToolListCache;
pub(crate) use session_memory::SessionMemory;
pub(crate) use stdio::StdioClient;
