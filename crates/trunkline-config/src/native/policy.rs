//! The `[policy]` section.

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;
use crate::{PolicyConfig, PolicyMode};

const MODES: [(&str, PolicyMode); 2] = [("enforce", PolicyMode::Enforce), ("log", PolicyMode::Log)];

pub(super) fn read(scope: &Scope<'_>, table: &Node) -> Result<PolicyConfig, Fault> {
    keys::POLICY.check(table)?;
    let file = table.read("file", |file| scope.path(file))?;
    let file = file
        .ok_or_else(|| table.key_fault("[policy] names no file", r#"add file = "policy.cedar""#))?;
    let mode = table.read("mode", |mode| mode.one_of(&MODES))?.unwrap_or_default();
    Ok(PolicyConfig { file, mode })
}
