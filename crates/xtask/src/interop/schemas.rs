//! Every message of the gateway's matrix tests, against the JSON Schema of its revision.

use std::collections::BTreeMap;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::sandbox::Sandbox;
use crate::install::script;
use crate::process;
use crate::workspace::{cargo, empty_dir, target};

pub(super) const NAME: &str = "schemas";
const TRANSCRIPTS: &str = "transcripts/messages";
const REVISIONS: usize = 5;

#[derive(Deserialize)]
struct Report {
    messages: BTreeMap<String, usize>,
    faults: Vec<String>,
}

/// Runs the tests that write the transcripts. A sandbox has no Rust.
pub(super) fn record() -> Result<()> {
    let dir = target("transcripts");
    empty_dir(&dir)?;
    fs::create_dir(target(TRANSCRIPTS))?;
    if let Some(schemas) = env::var_os("MCP_SCHEMAS") {
        std::os::unix::fs::symlink(fs::canonicalize(schemas)?, dir.join("schemas"))?;
    }
    let tests = ["test", "--quiet", "--workspace", "--test", "matrix"];
    process::run(cargo().args(tests).env("TRANSCRIPTS", target(TRANSCRIPTS)))
}

pub(super) fn validate(sandbox: &Sandbox) -> Result<String> {
    let mut node = script("schemas.ts");
    node.arg(target(TRANSCRIPTS));
    node.args(Some(target("transcripts/schemas")).filter(|schemas| schemas.exists()));
    let Report { messages, faults } = serde_json::from_value(sandbox.json("validate", &mut node)?)?;
    let shown = faults.iter().take(5).cloned().collect::<Vec<_>>().join("\n");
    ensure!(faults.is_empty(), "{} values don't fit their schema:\n{shown}", faults.len());
    ensure!(messages.len() == REVISIONS, "not every revision was spoken: {messages:?}");
    Ok(format!("{} messages fit", messages.values().sum::<usize>()))
}
