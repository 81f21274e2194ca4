//! Lets a language model use the tools of MCP servers.

mod message;
mod model;
mod provider;

pub use message::{ToolSpec, Usage};
pub use model::{Model, ModelBuilder};
pub use provider::Provider;
