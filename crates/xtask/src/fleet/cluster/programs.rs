//! Finds the system's programs, and starts them so that none outlives this process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use rustix::process::{Signal, geteuid};

use crate::process::{Process, TIMEOUT};

pub(super) const NGINX: Program = Program("nginx", "nginx-light");
pub(super) const PGBOUNCER: Program = Program("pgbouncer", "pgbouncer");
pub(crate) const PROMTOOL: Program = Program("promtool", "prometheus");
const SETPRIV: Program = Program("setpriv", "util-linux");

/// A program's name, and its Debian package.
pub(crate) struct Program(&'static str, &'static str);

pub(crate) fn require_all() -> Result<()> {
    [NGINX, PGBOUNCER, PROMTOOL, SETPRIV].into_iter().try_for_each(|it| find(it).map(drop))?;
    postgres_dir().map(drop)
}

/// Debian keeps each version's server programs off the `PATH`. This is the newest's directory.
pub(super) fn postgres_dir() -> Result<PathBuf> {
    let entries = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let servers = entries.filter(|entry| entry.path().join("bin/postgres").is_file());
    let newest =
        servers.max_by_key(|entry| entry.file_name().to_string_lossy().parse::<u32>().ok());
    Ok(newest.with_context(|| missing("postgres", "postgresql"))?.path().join("bin"))
}

pub(crate) fn find(Program(name, package): Program) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain(["/usr/sbin".into()]);
    dirs.map(|dir| dir.join(name)).find(|it| it.is_file()).with_context(|| missing(name, package))
}

fn missing(name: &str, package: &str) -> String {
    format!("{name} is missing: install the Debian package {package}")
}

pub(super) fn is_root() -> bool {
    geteuid().is_root()
}

/// A command with no environment, which gets `signal` when the thread that starts it ends, even by a
/// crash.
pub(super) fn child_command(program: &Path, signal: &str, user: Option<&str>) -> Result<Command> {
    let mut command = Command::new(find(SETPRIV)?);
    command.env_clear().args(["--pdeathsig", signal]);
    if let Some(user) = user {
        command.args(["--reuid", user, "--regid", user, "--init-groups"]);
    }
    command.arg(program);
    Ok(command)
}

/// A server with children, which SIGKILL would leave behind. SIGINT ends them all.
pub(super) struct ProcessTree(pub(super) Process);

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.0.signal(Signal::INT).and_then(|()| self.0.wait(TIMEOUT));
    }
}
