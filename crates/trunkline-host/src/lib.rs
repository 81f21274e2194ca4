//! Lets a language model use the tools of MCP servers.

mod message;
mod model;
mod offer;
mod present;
mod provider;

pub use message::{ToolSpec, Usage};
pub use model::{Model, ModelBuilder};
pub use offer::{LeftOut, Offer};
pub use provider::Provider;
