//! Redaction and escaping through the public API.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as its body does")]

mod escaping;
mod secrets;
