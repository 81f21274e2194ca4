//! Where the pins are, and what becomes of a definition that differs from its pin.

use std::path::PathBuf;

/// The `[trust]` section.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrustConfig {
    /// What is pinned without a person's approval, unless a server has a mode of its own.
    pub mode: TrustMode,
    /// The lock file. Without one it is in the state directory, under a name that stands for the
    /// configuration's path.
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
    /// The same. An item whose descriptions change, or that gains optional arguments, is served as
    /// it was pinned.
    Keep,
    /// Nothing: the gateway never writes the lock file.
    Locked,
    /// Every change, which is logged.
    Follow,
}
