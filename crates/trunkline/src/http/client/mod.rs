//! Streamable HTTP as a client.
//!
//! The connections are pooled here, because only hyper's own connection can say that a request
//! was never written. That is what tells a call that is safe to repeat from one that may have run.

mod address;
mod agent;
#[cfg(feature = "auth")]
mod authorized;
mod body;
mod coding;
mod cookies;
mod events;
#[cfg(feature = "auth")]
pub(crate) mod fetch;
mod keep_alive;
mod legacy;
mod link;
mod marks;
mod outgoing;
mod pool;
mod response;
mod route;
mod sender;
mod zone;

pub use address::Address;
pub use route::is_loopback;
pub use sender::{Chunks, Sender};
pub(crate) use zone::Zone;
