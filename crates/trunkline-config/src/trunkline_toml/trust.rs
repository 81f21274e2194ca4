//! `[trust]`: where the pins are, and what happens to a definition that differs from its pin.

use std::path::PathBuf;

use super::keys::Section;
use crate::{Fault, Node, Scope};

/// The `[trust]` section.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrustConfig {
    /// What is pinned without a person's approval, unless a server has a mode of its own.
    pub mode: TrustMode,
    /// The lock file. By default it is in the state directory, named after the configuration's
    /// path.
    pub lock: Option<PathBuf>,
    /// Whether the gateway only compares with the pins: it writes no lock file and logs no change.
    pub is_preview: bool,
}

/// What is pinned without a person's approval. What the scanner flags is withheld in every mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrustMode {
    /// What a server offers when it is first seen.
    #[default]
    FirstUse,
    /// Like `FirstUse`, but an item whose descriptions change, or that gains optional arguments, is
    /// served as it was pinned.
    Keep,
    /// Nothing: the gateway never writes the lock file.
    Locked,
    /// Every change, which is logged.
    Follow,
}

pub(super) const TRUST: Section = Section { place: "under [trust]", known: &["mode", "lock"] };
pub(super) const MODES: [(&str, TrustMode); 4] = [
    ("first-use", TrustMode::FirstUse),
    ("keep", TrustMode::Keep),
    ("locked", TrustMode::Locked),
    ("follow", TrustMode::Follow),
];

pub(super) fn read(scope: &Scope<'_>, table: &Node) -> Result<TrustConfig, Fault> {
    TRUST.check(table)?;
    Ok(TrustConfig {
        mode: table.read("mode", |mode| mode.one_of(&MODES))?.unwrap_or_default(),
        lock: table.read("lock", |lock| scope.path(lock))?,
        is_preview: false,
    })
}
