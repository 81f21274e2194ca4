//! Serving Streamable HTTP: a tower [`Service`] that answers, and a [`Listener`] to run it on.

mod acceptor;
mod admission;
mod authenticator;
mod body;
pub(crate) mod delivery;
mod eviction;
pub(crate) mod headers;
pub(crate) mod http1;
mod interceptor;
pub(crate) mod lifecycle;
mod listener;
mod load;
mod origins;
mod recording;
mod responder;
pub(crate) mod response;
mod service;
mod socket;
mod tls;
mod workers;

pub use authenticator::{Authenticator, Rejection, bearer_token};
pub use body::read_body;
pub use headers::RequestCheck;
pub use interceptor::{Intercepted, Interceptor, Verdict};
pub use listener::Listener;
pub use origins::refuse_web_page;
pub use response::Body;
pub use service::Service;
pub use tls::Tls;
