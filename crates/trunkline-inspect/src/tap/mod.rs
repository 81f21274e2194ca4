//! Proxies that record the traffic between a client and a server.
//!
//! [`stdio()`] and [`Proxy`] forward the bytes unchanged, within one transport. [`bridge`] joins
//! two different transports, and so rebuilds each message. Give each a tracer, such as one from
//! [`append_to`](crate::trace::append_to).

mod http;
mod stdio;

use std::sync::Arc;

use trunkline::client::{Connection, Connector};
use trunkline::model::Capabilities;
use trunkline::trace::Tracer;
use trunkline::{AskKind, Frontend, Result, Sealer};

pub use self::http::Proxy;
pub use self::stdio::stdio;

const CLIENT: &str = "client";
const SERVER: &str = "server";
const BRIDGE: &str = "tap";

/// Connects to a server, and offers it to clients of any transport and revision. Both hops are
/// recorded: `client` to `tap`, and `tap` to `server`.
pub async fn bridge(server: Connector, tracer: &Tracer) -> Result<(Frontend, Connection)> {
    let asks = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];
    let server = server.capabilities(Capabilities::answering(&asks));
    let connection = server.trace(tracer, BRIDGE, SERVER).connect().await?;
    let frontend = Frontend::new(Arc::new(connection.clone()), Sealer::random()?);
    Ok((frontend.trace(tracer, BRIDGE), connection))
}
