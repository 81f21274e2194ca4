//! Any MCP servers behind one endpoint.
//!
//! A [`Gateway`] keeps a connection to each server of a [`Config`](config::Config), and offers them
//! as endpoints: all in one catalog, or one alone under its own names.
//!
//! ```no_run
//! use trunkline_gateway::config::{Config, state_dir};
//! use trunkline_gateway::{Gateway, State};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::load("trunkline.toml".as_ref())?;
//! let state = State::open(&state_dir(None)?, &config).await?;
//! let gateway = Gateway::start(config, &state).await?;
//! gateway.frontend(None)?.serve_stdio().await?;
//! gateway.shutdown().await;
//! # Ok(())
//! # }
//! ```

pub mod admin;
pub mod audit;
mod catalog;
mod counted;
mod fleet;
mod gateway;
mod guard;
mod http;
mod identity;
mod state;
pub mod store;
mod telemetry;
mod trust;
mod upstream;

pub use admin::ServerStatus;
pub use gateway::{Gateway, Reloaded};
pub use guard::is_confirmation;
pub use http::{Bound, CONSOLE_PATH, MetricsPage, Pages};
pub use identity::Identity;
pub use state::State;
pub use store::Store;
pub use trunkline_config as config;
pub use upstream::ServerState;
