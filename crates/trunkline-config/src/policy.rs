//! Where the policy is, and whether it is enforced.

use std::path::PathBuf;

/// The `[policy]` section.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyConfig {
    /// The Cedar file.
    pub file: PathBuf,
    /// What becomes of its decisions.
    pub mode: PolicyMode,
}

/// What becomes of the policy's decisions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PolicyMode {
    /// What no rule permits is denied.
    #[default]
    Enforce,
    /// The audit log says what would have been decided, and the call runs.
    Log,
}

impl PolicyConfig {
    /// Enforces the policy in `file`.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), mode: PolicyMode::Enforce }
    }
}
