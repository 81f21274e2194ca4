//! The scanner's tests, through its public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod findings;
mod long_texts;
mod shadowing;
