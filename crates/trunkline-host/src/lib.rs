//! Lets a language model use the tools of MCP servers.
//!
//! A [`Host`] offers a client's tools to a [`Model`], asks its [`User`] before it runs a call that the
//! model proposes, and records how each call ended.
//!
//! ```no_run
//! use trunkline::{Client, Program};
//! use trunkline_host::{Host, Model};
//!
//! # async fn example() -> trunkline::Result<()> {
//! let server = Client::builder(Program::new("trunkline").args(["sample", "demo"]));
//! let host = Host::builder(Model::new("ollama:qwen3")?, server).server_name("demo");
//! let mut host = host.allow("add").connect().await?;
//!
//! let turn = host.ask("What is 19 plus 23?").await;
//! for failure in turn.failures() {
//!     eprintln!("{} ended as {}", failure.call.tool, failure.outcome);
//! }
//! println!("{}", turn.answer?);
//! host.close().await;
//! # Ok(()) }
//! ```
//!
//! For several servers, policy, pins and an audit log, give the client a gateway's endpoint, and
//! the gateway to [`HostBuilder::gateway`]. For a loop of your own, use an [`Offer`] alone.

mod builder;
mod calls;
mod catalog;
mod chat_turn;
mod context;
mod conversation;
mod correction;
mod host;
mod message;
mod model;
mod offer;
mod provider;
mod render;
mod trace;
mod user;

pub use builder::HostBuilder;
pub use chat_turn::{Call, CallRecord, ChatTurn};
pub use host::Host;
pub use message::{ToolSpec, Usage};
pub use model::{Model, ModelBuilder};
pub use offer::{LeftOut, Offer};
pub use provider::Provider;
pub use user::{Consent, Event, User};
