//! Serving Streamable HTTP: a tower [`Service`] that answers, and a [`Listener`] to run it on.

mod authenticator;
pub(crate) mod body;
mod connection;
pub(crate) mod delivery;
mod fleet;
pub(crate) mod headers;
mod listener;
mod origins;
mod recording;
pub(crate) mod response;
mod service;
mod tls;
mod watchdog;

pub use authenticator::{Authenticator, Rejection, bearer_token};
pub use fleet::{ADDRESSEE, Fleet, Tie};
pub use listener::Listener;
pub use origins::refuse_web_page;
pub use response::Body;
pub use service::Service;
pub use tls::Tls;

/// How long a server that is stopping waits for running calls.
const GRACE: std::time::Duration = std::time::Duration::from_secs(10);
