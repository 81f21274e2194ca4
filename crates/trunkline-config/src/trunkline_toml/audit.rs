//! `[audit]`: how the audit log is written.

use super::keys::Section;
use crate::{Fault, Node};

/// How the audit log is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditConfig {
    /// What is kept of a call's arguments.
    pub arguments: AuditArguments,
    /// When records are forced to the disk.
    pub sync: AuditSync,
    /// A file that has reached this many bytes is followed by a new one.
    pub file_size: usize,
}

/// What the audit log keeps of a call's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuditArguments {
    /// The arguments, without their secrets.
    Redacted,
    /// Only a keyed digest.
    Digest,
}

/// When the audit log is forced to the disk. It is always written before a call runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuditSync {
    /// About once a second.
    Interval,
    /// Before each call runs.
    Always,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self { arguments: AuditArguments::Redacted, sync: AuditSync::Interval, file_size: 64 << 20 }
    }
}

pub(super) const AUDIT: Section =
    Section { place: "under [audit]", known: &["arguments", "sync", "file_size"] };
const ARGUMENTS: [(&str, AuditArguments); 2] =
    [("redacted", AuditArguments::Redacted), ("digest", AuditArguments::Digest)];
const SYNC: [(&str, AuditSync); 2] =
    [("interval", AuditSync::Interval), ("always", AuditSync::Always)];

pub(super) fn read(table: &Node) -> Result<AuditConfig, Fault> {
    let mut config = AuditConfig::default();
    for node in AUDIT.check(table)? {
        match &*node.key {
            "arguments" => config.arguments = node.one_of(&ARGUMENTS)?,
            "sync" => config.sync = node.one_of(&SYNC)?,
            "file_size" => config.file_size = node.size()?,
            _ => return Err(AUDIT.unknown(node)),
        }
    }
    Ok(config)
}
