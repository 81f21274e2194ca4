//! `[audit]`.

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::{AuditArguments, AuditConfig, AuditSync};

const ARGUMENTS: [(&str, AuditArguments); 2] =
    [("redacted", AuditArguments::Redacted), ("digest", AuditArguments::Digest)];
const SYNC: [(&str, AuditSync); 2] =
    [("interval", AuditSync::Interval), ("always", AuditSync::Always)];

pub(super) fn read(table: &Node) -> Result<AuditConfig, Fault> {
    let mut config = AuditConfig::default();
    for node in keys::AUDIT.check(table)? {
        match &*node.key {
            "arguments" => config.arguments = node.one_of(&ARGUMENTS)?,
            "sync" => config.sync = node.one_of(&SYNC)?,
            "file_size" => config.file_size = node.size()?,
            _ => return Err(keys::not_enforced(node)),
        }
    }
    Ok(config)
}
