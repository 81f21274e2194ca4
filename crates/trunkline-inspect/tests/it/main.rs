//! The crate through its public API.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod explain;
mod trace_format;
mod trace_writer;
