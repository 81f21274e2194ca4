//! `[trust]`.

use super::keys;
use crate::config::error::Fault;
use crate::config::node::Node;
use crate::config::scope::Scope;
use crate::config::{TrustConfig, TrustMode};

const MODES: [(&str, TrustMode); 3] = [
    ("first-use", TrustMode::FirstUse),
    ("locked", TrustMode::Locked),
    ("follow", TrustMode::Follow),
];

pub(super) fn read(scope: &Scope<'_>, table: &Node) -> Result<TrustConfig, Fault> {
    keys::TRUST.check(table)?;
    Ok(TrustConfig {
        mode: table.read("mode", |mode| mode.one_of(&MODES))?.unwrap_or_default(),
        lock: table.read("lock", |lock| scope.path(lock))?,
    })
}
