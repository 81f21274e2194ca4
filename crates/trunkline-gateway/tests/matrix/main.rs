//! Every pairing of revision and transport, directly and through the gateway.
//!
//! It is a binary of its own because `cargo xtask interop` runs it too, and then checks each message
//! that passed against the schema of its revision.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod eras;
mod hop;
mod instances;
mod principals;
mod transcript;
