//! Lets a language model use the tools of MCP servers.

mod message;
mod provider;

pub use message::{ToolSpec, Usage};
pub use provider::Provider;
