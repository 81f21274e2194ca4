//! The console over HTTP, as a browser with no script meets it. `cargo xtask interop console/` has
//! a real browser.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod access;
mod approvals;
mod browser;
mod calls;
mod catalog;
mod double_taps;
mod fixture;
mod provider;
mod traces;
mod trust;
mod user_limits;
