//! What several instances of one gateway share, and how they find each other.

use std::fmt;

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
