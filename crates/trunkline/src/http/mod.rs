//! Streamable HTTP, as a server and as a client.

pub(crate) mod client;
pub(crate) mod server;

pub use client::Address;
pub use server::{Authenticator, Body, Listener, Rejection, Service, Tls, bearer_token};
