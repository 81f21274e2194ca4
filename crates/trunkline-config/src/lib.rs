//! Reads Trunkline's configuration: `trunkline.toml`, or an MCP client's own file.
//!
//! Every format becomes the same [`Config`], with variables expanded and paths made absolute.
//!
//! ```
//! use trunkline_config::{Config, Environment};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("trunkline.toml");
//! std::fs::write(&path, r#"
//!     [servers.github]
//!     command = "github-mcp"
//!     args = ["--token", "${GITHUB_TOKEN}"]
//!     disabled_tools = ["delete_repository"]
//! "#)?;
//!
//! // `Config::load` would take the variables and directories of this process.
//! let environment = Environment::new("/home/ada", folder.path()).with_var("GITHUB_TOKEN", "s3cret");
//! let config = Config::load_with(&path, &environment)?;
//!
//! let github = &config.servers[0];
//! assert_eq!(github.command_line(), "github-mcp --token ${GITHUB_TOKEN}");
//! assert!(!github.offers_tool("delete_repository"));
//! # Ok(())
//! # }
//! ```
//!
//! `trunkline.toml` is strict, so that a misspelt rule can't pass for no rule. A client's file was
//! written for another program, so unknown keys are ignored there, and a bad entry makes only its
//! own server [unusable](Transport::Unusable).
//!
//! - [`find`] locates the file when the user names none.
//! - [`state_dir`] and [`Secrets`] give the gateway's state directory and its sealing secrets.
//! - A [`ServerConfig`] gives the [program](ServerConfig::program) to start or the
//!   [addresses](ServerConfig::addresses) to call, its [OAuth client](ServerConfig::oauth_client)
//!   and a [redactor](ServerConfig::redactor) for its secrets.
//! - [`init`] moves the servers of the installed clients into one `trunkline.toml`.

mod clients;
mod config;
mod document;
mod environment;
mod error;
mod find;
pub mod init;
mod load;
mod login;
mod merge;
mod node;
mod program;
mod redaction;
mod secrets;
mod self_reference;
mod server;
pub mod shell;
mod state_dir;
mod transport;
mod trunkline_toml;
mod variables;
pub mod wildcard;

pub use clients::{TOOL_CAPS, ToolCap};
pub use config::{Config, Skipped, parse_listen};
pub use environment::Environment;
pub use error::ConfigError;
pub use find::find;
pub use program::PARENT_VARIABLE;
pub use secrets::Secrets;
pub use server::{ServerConfig, Supplier, Transport};
pub use state_dir::{state_dir, state_dir_with};
pub use trunkline_toml::audit::{AuditArguments, AuditConfig, AuditSync};
pub use trunkline_toml::auth::{AuthConfig, OidcConfig, TlsConfig};
pub use trunkline_toml::console::ConsoleConfig;
pub use trunkline_toml::fleet::{FleetConfig, StoreConfig};
pub use trunkline_toml::limits::Rate;
pub use trunkline_toml::oauth::OAuthConfig;
pub use trunkline_toml::policy::{PolicyConfig, PolicyMode};
pub use trunkline_toml::trust::{TrustConfig, TrustMode};

// What nearly every reader here works with.
use document::{Document, Format};
use error::Fault;
use node::{Node, Value};
use variables::scope::{Scope, Syntax};
