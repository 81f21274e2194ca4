//! Serving Streamable HTTP: a tower [`Service`] that answers, and a [`Listener`] to run it on.

mod admission;
mod authenticator;
pub(crate) mod body;
mod connection;
mod connections;
pub(crate) mod delivery;
mod endless;
mod farewell;
mod interceptor;
pub(crate) mod headers;
mod listener;
mod load;
mod notes;
mod origins;
mod recording;
mod responder;
pub(crate) mod response;
mod service;
mod socket;
mod tls;
mod watchdog;
mod watched;
mod workers;

pub use authenticator::{Authenticator, Rejection, bearer_token};
pub use interceptor::{Intercepted, Interceptor, MessageKind, Verdict};
pub use listener::Listener;
pub use origins::refuse_web_page;
pub use response::Body;
pub use service::Service;
pub use tls::Tls;
