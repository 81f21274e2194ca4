//! The host through its public API.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test's helpers fail as its body does"
)]

mod consent;
mod conversation;
mod fixtures;
mod models;
mod offer;
mod results;
mod scripted;
