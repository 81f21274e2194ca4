//! `[store]`, `[fleet]` and `[metrics]`.

use std::net::{Ipv4Addr, SocketAddr};

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;
use crate::{FleetConfig, StoreConfig, entry};

pub(super) fn store(scope: &Scope<'_>, table: &Node) -> Result<StoreConfig, Fault> {
    keys::STORE.check(table)?;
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
    keys::FLEET.check(table)?;
    let origin = |node: &Node| {
        let url = entry::url(scope, node)?;
        let origin = url.origin().ascii_serialization();
        let help = r#"write only a scheme, a host and a port: "http://10.0.0.2:8750""#;
        (url.as_str().trim_end_matches('/') == origin)
            .then_some(origin)
            .ok_or_else(|| node.invalid(help))
    };
    Ok(FleetConfig { advertise: table.read("advertise", origin)? })
}

pub(super) fn metrics(scope: &Scope<'_>, table: &Node) -> Result<SocketAddr, Fault> {
    keys::METRICS.check(table)?;
    let listen = table.read("listen", |node| super::listen(scope, node))?;
    Ok(listen.unwrap_or((Ipv4Addr::LOCALHOST, 9750).into()))
}
