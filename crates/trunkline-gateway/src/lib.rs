//! Any MCP servers behind one endpoint.
//!
//! A [`Gateway`] keeps a connection to each server of a [`Config`](config::Config), and offers them
//! as endpoints: all in one catalog, or one alone under its own names.
//!
//! ```no_run
//! use trunkline::Sealer;
//! use trunkline_gateway::Gateway;
//! use trunkline_gateway::config::Config;
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let gateway = Gateway::start(Config::load("trunkline.toml".as_ref())?, Sealer::random()?);
//! gateway.frontend(None)?.serve_stdio().await?;
//! gateway.shutdown().await;
//! # Ok(())
//! # }
//! ```

pub mod audit;
mod catalog;
pub mod config;
mod gateway;
mod http;
pub mod policy;
mod state;
pub mod store;
mod upstream;
mod warnings;

pub use gateway::{Gateway, ServerState, ServerStatus};
pub use http::Bound;
pub use state::State;
pub use store::Store;
pub use upstream::PARENT_VARIABLE;
