//! The SDK through its public API.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test's helpers fail as its body does"
)]

mod any_bytes;
mod client;
mod detection;
mod floods;
#[cfg(feature = "http")]
mod http_client;
#[cfg(feature = "http")]
mod http_server;
mod json_text;
mod large_lists;
mod late_timers;
mod legacy_clients;
mod legacy_limits;
mod legacy_servers;
#[cfg(feature = "full-schema")]
mod lenient_schemas;
mod lists;
#[cfg(feature = "full-schema")]
mod mending;
mod message_limits;
#[cfg(feature = "auth")]
mod oauth;
#[cfg(feature = "full-schema")]
mod patterns;
mod peer;
mod plain_schemas;
#[cfg(feature = "full-schema")]
mod schema_costs;
mod schema_walk;
mod server;
mod shares;
mod stdio;
mod work;
