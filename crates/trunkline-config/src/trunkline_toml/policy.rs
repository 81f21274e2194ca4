//! `[policy]`: where the Cedar policy is, and whether it is enforced.

use std::path::PathBuf;

use super::keys::Section;
use crate::{Fault, Node, Scope};

/// The `[policy]` section.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyConfig {
    /// The Cedar file.
    pub file: PathBuf,
    /// Whether its decisions are enforced.
    pub mode: PolicyMode,
}

/// Whether the policy's decisions are enforced.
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

pub(super) const POLICY: Section = Section { place: "under [policy]", known: &["file", "mode"] };
const MODES: [(&str, PolicyMode); 2] = [("enforce", PolicyMode::Enforce), ("log", PolicyMode::Log)];

pub(super) fn read(scope: &Scope<'_>, table: &Node) -> Result<PolicyConfig, Fault> {
    POLICY.check(table)?;
    let file = table.read("file", |file| scope.path(file))?;
    let file = file
        .ok_or_else(|| table.key_fault("[policy] names no file", r#"add file = "policy.cedar""#))?;
    let mode = table.read("mode", |mode| mode.one_of(&MODES))?.unwrap_or_default();
    Ok(PolicyConfig { file, mode })
}
