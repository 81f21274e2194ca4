//! Authorization over HTTP.
//!
//! A client gets its tokens with [`OAuth`].

pub(crate) mod client;

pub use client::{Login, OAuth};
