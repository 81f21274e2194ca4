//! The configuration's tests, through its public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod client_formats;
mod client_switches;
mod clients;
mod errors;
mod imports;
mod inheritance;
mod machine;
mod restrictions;
mod state_dir;
mod trunkline_toml;
mod variables;
