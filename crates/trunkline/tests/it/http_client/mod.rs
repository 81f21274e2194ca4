//! The HTTP client, against servers on loopback that say exactly what each test needs.

mod content_encoding;
mod cookies;
mod failures;
mod floods;
mod headers;
mod http_sse;
mod keep_alive;
mod memory;
mod mock;
mod probe;
mod routes;
mod sessions;
mod streams;

use trunkline::model::ToolOutput;
use trunkline::{Client, Error, Result};

use self::mock::{Mock, Received};

/// Calls a tool, and lets `respond` deal with the request.
async fn call(
    client: &Client,
    mock: &mut Mock,
    respond: impl AsyncFnOnce(Received),
) -> Result<ToolOutput> {
    tokio::join!(client.call("work", ()), async { respond(mock.expect("tools/call").await).await })
        .0
}

fn detail<'a>(error: &'a Error, label: &str) -> &'a str {
    error
        .details()
        .find(|(it, _)| *it == label)
        .unwrap_or_else(|| panic!("no {label} in {error:?}"))
        .1
}
