//! `interop/servers.json`: how each public server is started, and what is asked of it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::workspace::{read, source};

pub(super) const SITE_PORT: u16 = 8000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    /// What every server gets, unless its own `env` says otherwise.
    env: BTreeMap<String, String>,
    /// The rules, pins and limits that a call may differ by.
    reasons: BTreeMap<String, String>,
    pub(super) servers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    /// The file in `interop/pins/` that installs `command`.
    pub(super) pins: String,
    pub(super) command: String,
    #[serde(default)]
    pub(super) args: Vec<String>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    /// A shell command that fills the server's empty folder.
    #[serde(default)]
    pub(super) setup: String,
    pub(super) service: Option<Service>,
    /// Patterns for text that is never the same twice, such as a time.
    #[serde(default)]
    pub(super) varies: Vec<String>,
    /// The first is made again after a crash, so it must not depend on the others.
    pub(super) calls: Vec<Call>,
}

/// A program that the server connects to, such as a database.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Service {
    pub(super) command: String,
    /// What it prints on stderr once it takes connections.
    pub(super) ready: String,
}

#[derive(Deserialize)]
pub(super) struct Call {
    #[serde(flatten)]
    pub(super) target: CallTarget,
    pub(super) arguments: Option<Value>,
    #[serde(flatten)]
    pub(super) direct: Expected,
    pub(super) gateway: Option<Difference>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CallTarget {
    Tool(String),
    Prompt(String),
    Resource(String),
}

/// How a call ends, with some text of its result.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Expected {
    Gives(String),
    Fails(String),
}

#[derive(Deserialize)]
pub(super) struct Difference {
    #[serde(flatten)]
    pub(super) expected: Expected,
    pub(super) reason: String,
}

impl Table {
    /// Reads the table for servers that work in `dir`.
    pub(super) fn read(dir: &Path) -> Result<Self> {
        let dir = Value::from(dir.display().to_string()).to_string();
        let text = read(source("interop/servers.json"))?
            .replace("${dir}", &dir[1..dir.len() - 1])
            .replace("${site}", &format!("http://127.0.0.1:{SITE_PORT}"));
        let mut table: Self = serde_json::from_str(&text).context("in interop/servers.json")?;
        for (name, server) in &mut table.servers {
            for (variable, value) in &table.env {
                server.env.entry(variable.clone()).or_insert_with(|| value.clone());
            }
            for Difference { reason, .. } in server.calls.iter().flat_map(|call| &call.gateway) {
                ensure!(
                    table.reasons.contains_key(reason),
                    "{name}: {reason:?} isn't in `reasons`"
                );
            }
        }
        Ok(table)
    }
}
