//! Streamable HTTP, as a server and as a client.

pub(crate) mod client;
mod descriptors;
pub(crate) mod server;

pub use client::{Address, Chunks, Sender, is_loopback};
pub use server::{
    Authenticator, Body, Intercepted, Interceptor, Listener, Rejection, RequestCheck, Service, Tls,
    Verdict, bearer_token, read_body, refuse_web_page,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Removes byte order marks from PEM text, since the parser silently skips a section after one. A
/// chain that was joined from several files has one for each.
fn strip_byte_order_marks(pem: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(pem).replace('\u{feff}', "").into_bytes()
}
