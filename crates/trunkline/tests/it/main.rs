//! The SDK through its public API.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a test's helpers fail as its body does")]

#[cfg(feature = "http")]
mod http_server;
