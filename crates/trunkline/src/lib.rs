//! Model Context Protocol servers and clients.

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
pub mod server;
mod task;
mod transport;
pub mod wire;

pub use client::Client;
pub use error::{Error, Result};
pub use legacy::Era;
pub use limits::Limits;
pub use model::{Answer, Ask, AskKind, Tool};
pub use outcome::Outcome;
pub use seal::Sealer;
pub use server::{Args, Context, Json, Server, State, ToolError, ToolResult};
pub use transport::{Frontend, Program};
