//! Streamable HTTP as a client.

pub(crate) mod address;
mod address_space;
mod body;
mod connection_limit;
mod cookies;
mod event_stream;
#[cfg(feature = "auth")]
pub(crate) mod fetch;
mod http1;
mod http_client;
mod legacy;
#[cfg(feature = "auth")]
mod oauth;
mod outgoing;
mod param_headers;
mod reply_memory;
mod resolver;
mod response;
mod route;
mod sender;
mod streamable;

pub use address::Address;
pub(crate) use address_space::AddressSpace;
pub use route::is_loopback;
pub use sender::{Chunks, Sender};
