//! `[store]`, `[fleet]` and `[metrics]`: what the instances of a gateway share, and their addresses.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use super::keys::Section;
use crate::transport;
use crate::{Fault, Node, Scope};

/// The `[fleet]` section.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FleetConfig {
    /// How the other instances reach this one: a scheme, a host and a port. Without it, they use
    /// the address that it listens on.
    pub advertise: Option<String>,
}

/// The `[store]` section.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreConfig {
    /// A PostgreSQL database. It may hold a password.
    pub url: String,
}

impl StoreConfig {
    /// The store in the database at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into() }
    }
}

impl fmt::Debug for StoreConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreConfig").finish_non_exhaustive()
    }
}

pub(super) const STORE: Section = Section { place: "under [store]", known: &["url"] };
pub(super) const FLEET: Section = Section { place: "under [fleet]", known: &["advertise"] };
pub(super) const METRICS: Section = Section { place: "under [metrics]", known: &["listen"] };

pub(super) fn store(scope: &Scope<'_>, table: &Node) -> Result<StoreConfig, Fault> {
    STORE.check(table)?;
    let store = table.read("url", |node| {
        let url = scope.text(node)?.trim().to_owned();
        if url.starts_with("postgres://") || url.starts_with("postgresql://") {
            return Ok(StoreConfig::new(url));
        }
        let help = r#"write "postgres://USER@HOST/DATABASE", or remove [store] to use SQLite"#;
        Err(node.fault(format!("{} is not a PostgreSQL URL", node.label()), help))
    })?;
    let help = r#"add url = "postgres://USER@HOST/DATABASE", or remove [store] to use SQLite"#;
    store.ok_or_else(|| table.key_fault("[store] names no database", help))
}

pub(super) fn fleet(scope: &Scope<'_>, table: &Node) -> Result<FleetConfig, Fault> {
    FLEET.check(table)?;
    let origin = |node: &Node| {
        let url = transport::url(scope, node)?;
        let origin = url.origin().ascii_serialization();
        let help = r#"write only a scheme, a host and a port: "http://10.0.0.2:8750""#;
        (url.as_str().trim_end_matches('/') == origin)
            .then_some(origin)
            .ok_or_else(|| node.invalid(help))
    };
    Ok(FleetConfig { advertise: table.read("advertise", origin)? })
}

pub(super) fn metrics(scope: &Scope<'_>, table: &Node) -> Result<SocketAddr, Fault> {
    METRICS.check(table)?;
    let listen = table.read("listen", |node| super::listen(scope, node))?;
    Ok(listen.unwrap_or((Ipv4Addr::LOCALHOST, 9750).into()))
}
