//! `[trust]`.

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;
use crate::{TrustConfig, TrustMode};

pub(super) const MODES: [(&str, TrustMode); 4] = [
    ("first-use", TrustMode::FirstUse),
    ("keep", TrustMode::Keep),
    ("locked", TrustMode::Locked),
    ("follow", TrustMode::Follow),
];

pub(super) fn read(scope: &Scope<'_>, table: &Node) -> Result<TrustConfig, Fault> {
    keys::TRUST.check(table)?;
    Ok(TrustConfig {
        mode: table.read("mode", |mode| mode.one_of(&MODES))?.unwrap_or_default(),
        lock: table.read("lock", |lock| scope.path(lock))?,
        is_preview: false,
    })
}
