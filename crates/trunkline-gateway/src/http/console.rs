//! The trait by which a web console is mounted beside the gateway's routes.

use std::io;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Body;

/// Where the console is, below the gateway's base URL.
pub const CONSOLE_PATH: &str = "/console";

/// A web console, which answers at [`CONSOLE_PATH`] and below once it is given to
/// [`Bound::mount`](super::Bound::mount). The gateway doesn't authenticate its requests.
pub trait Pages: Send + Sync + 'static {
    /// Answers one request.
    fn respond(
        &self,
        request: Request<UnsyncBoxBody<Bytes, io::Error>>,
    ) -> BoxFuture<'static, Response<Body>>;

    /// Ends responses that stay open, such as event streams, because the gateway is stopping.
    fn drain(&self);
}

pub(super) fn is_for_console(path: &str) -> bool {
    path.strip_prefix(CONSOLE_PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
