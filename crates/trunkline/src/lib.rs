//! Model Context Protocol servers and clients.
//!
//! The crate speaks revision 2026-07-28, and all four older ones to peers that need them. Your code
//! is the same for each. A [`Server`] is made of plain async functions, and a [`Client`] calls one
//! at a URL, in a child process or, as here, in this process:
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use serde_json::json;
//! use trunkline::{Args, Client, Server};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Add {
//!     a: f64,
//!     b: f64,
//! }
//!
//! async fn add(Args(Add { a, b }): Args<Add>) -> String {
//!     format!("The sum is {}", a + b)
//! }
//!
//! #[tokio::main]
//! async fn main() -> trunkline::Result<()> {
//!     let server = Server::new("demo", "0.1.0").tool("add", "Add two numbers", add);
//!     // A real server ends with `server.serve_stdio().await`.
//!     let client = Client::in_process(server).await?;
//!     assert_eq!(client.call("add", json!({"a": 19, "b": 23})).await?.text(), "The sum is 42");
//!     Ok(())
//! }
//! ```
//!
//! `docs/guide.md` in the repository goes on from here.
//!
//! | To | See |
//! |---|---|
//! | Offer tools, resources and prompts | [`Server`], and [`server::Output`] for what a handler returns |
//! | Ask the user, report progress or log | [`Context`] |
//! | Run several instances of one server | [`Sealer`] |
//! | Call a server | [`Client`] |
//! | Tell which layer failed | [`Error`] and [`Outcome`] |
//! | Write a proxy, or wrap a server | [`endpoint`], [`wire`] and [`Frontend`] |
//! | Keep one caller from holding up the others | [`Shares`] and [`work`] |
//!
//! The feature `http` adds the module of that name: Streamable HTTP in both directions, TLS, and a
//! tower service that mounts in axum. Without it no HTTP or TLS is built. The feature `auth` adds
//! OAuth to that.

/// Implements `Debug` with only these fields, for a type that holds secrets or closures.
macro_rules! debug_struct {
    ($name:ident $(, $field:ident)*) => {
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut fields = f.debug_struct(stringify!($name));
                $(fields.field(stringify!($field), &self.$field);)*
                fields.finish_non_exhaustive()
            }
        }
    };
}

#[cfg(feature = "auth")]
pub mod auth;
pub mod client;
pub mod endpoint;
mod error;
#[cfg(feature = "http")]
pub mod http;
mod legacy;
mod limits;
pub mod model;
mod outcome;
pub mod schema;
mod seal;
mod secrets;
pub mod server;
mod shares;
mod task;
pub mod time;
pub mod trace;
mod transport;
pub mod wire;
pub mod work;

pub use client::Client;
pub use error::{Error, Result};
pub use legacy::Era;
pub use limits::Limits;
pub use model::{Answer, Ask, AskKind, Tool};
pub use outcome::Outcome;
pub use seal::Sealer;
pub use secrets::KnownSecrets;
pub use server::{Args, Context, Json, Server, State, ToolError, ToolResult};
pub use shares::{Exceeded, Share, Shares};
pub use transport::{Frontend, Program};

#[cfg(all(doctest, feature = "http"))]
#[doc = include_str!("../../../docs/guide.md")]
struct Guide;
