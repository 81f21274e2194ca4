//! Starts the third-party programs that several checks use.
//!
//! The ports are fixed: a sandbox has a network of its own, so any port is free.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;

use super::sandbox::Sandbox;
use crate::install::{NODE_PEERS, PYTHON_PEERS, script};
use crate::process::Process;
use crate::workspace::source;

pub(super) const ISSUER: &str = "http://127.0.0.1:9400";

/// Makes the command that runs an official SDK's client on a job file.
pub(crate) type SdkClient = fn() -> Result<Command>;

pub(crate) const SDK_CLIENTS: [(&str, SdkClient); 2] =
    [("typescript", || script("client.ts")), ("python", python)];

fn python() -> Result<Command> {
    let mut python = Command::new(PYTHON_PEERS.program("python")?);
    python.arg(source("interop/python/client.py"));
    Ok(python)
}

/// Starts the public `everything` server on an HTTP transport.
pub(super) fn everything(sandbox: &Sandbox, transport: &str) -> Result<Process> {
    let address = SocketAddr::from(([127, 0, 0, 1], 3001));
    let mut command = Command::new(NODE_PEERS.program("mcp-server-everything")?);
    command.arg(transport).env("PORT", address.port().to_string());
    Process::start_at(&mut command, &sandbox.path("everything"), address)
}

/// Starts `oidc-provider` at [`ISSUER`], with access tokens that last `token_seconds`.
pub(super) fn oidc_provider(sandbox: &Sandbox, token_seconds: u32) -> Result<Process> {
    let address: SocketAddr = ISSUER.trim_start_matches("http://").parse()?;
    let mut node = script("provider.ts")?;
    node.args([address.port().to_string(), token_seconds.to_string()]);
    Process::start_at(&mut node, &sandbox.path("provider"), address)
}
