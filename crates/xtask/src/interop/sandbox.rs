//! Isolates one check in a fresh directory, a clean environment and its own namespaces.
//!
//! The network namespace has only loopback, since some peers listen on every interface and others
//! send telemetry. So any port is free there. The process namespace shows a leaked process, and
//! kills it with the check.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::install;
use crate::process::{self, Process, argv, wait_for};
use crate::workspace::{empty_dir, read, target, trunkline};

const CHECK_TIMEOUT: Duration = Duration::from_secs(300);

/// How long a process that was told to end may take to do so.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The shell stays as process 1, to reap orphans as a real system would.
const INIT: &str = r#"ip link set lo up && "$@"; exit $?"#;

pub(super) struct Sandbox {
    dir: PathBuf,
}

impl Sandbox {
    pub(super) fn of(check: &str) -> Self {
        Self { dir: target("interop").join(check) }
    }

    /// Starts this program again inside the sandbox, and returns the check's summary.
    pub(super) fn run_check(&self, check: &str) -> Result<String> {
        empty_dir(&self.dir)?;
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"])
            .args(["sh", "-c", INIT, "init"])
            // Not `current_exe`: the workspace's build may have replaced the running file.
            .arg(target("debug/xtask"))
            .args(["isolated-check", check])
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", &self.dir)
            .env("PATH", install::search_path()?)
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let logs = format!("logs: {}", self.dir.display());
        let mut check = Process::start(&mut unshare, &self.path("check"))?;
        let status = check.wait(CHECK_TIMEOUT).context(logs.clone())?;
        ensure!(status.success(), "{}{logs}", check.stderr()?);
        check.stdout()
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(super) fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, contents.to_string())?;
        Ok(path)
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub(super) fn output(&self, log: &str, command: &mut Command) -> Result<String> {
        process::output(command, &self.path(log))
    }

    /// Runs a command that must succeed, and parses its standard output.
    pub(super) fn json(&self, log: &str, command: &mut Command) -> Result<Value> {
        let output = self.output(log, command)?;
        serde_json::from_str(&output).with_context(|| format!("{log} printed {output:.2000}"))
    }

    /// Runs a client script on a job, and returns its report.
    pub(super) fn run_job(&self, log: &str, script: &str, job: Value) -> Result<Value> {
        self.json(log, install::script(script).arg(self.write(&format!("{log}.json"), job)?))
    }

    /// Starts one of Trunkline's servers on a free port.
    pub(super) fn listen(&self, log: &str, command: &mut Command) -> Result<Process> {
        Process::start_http(command.args(["--listen", "127.0.0.1:0"]), &self.path(log))
    }

    /// `trunkline serve`, with its state in the sandbox.
    pub(super) fn gateway(&self) -> Command {
        let mut gateway = trunkline(&["serve", "--state"]);
        gateway.arg(self.path("state"));
        gateway
    }

    /// Starts a gateway on a free port, and waits until it has tried all its servers.
    pub(super) fn listen_until_ready(&self, gateway: &mut Command) -> Result<Process> {
        Process::start_gateway(gateway.args(["--listen", "127.0.0.1:0"]), &self.path("gateway"))
    }
}

/// A command as a server's entry in a client's configuration.
pub(super) fn stdio_entry(command: &Command) -> Value {
    let words = argv(command);
    json!({ "command": words[0], "args": words[1..] })
}

/// Fails if the namespace holds any process but its shell and this one.
pub(super) fn ensure_no_leaks() -> Result<()> {
    if wait_for(EXIT_TIMEOUT, || Ok(other_processes()?.is_empty().then_some(())))?.is_none() {
        bail!("processes were left running:\n{}", other_processes()?.join("\n"));
    }
    Ok(())
}

fn other_processes() -> Result<Vec<String>> {
    let mut others = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        let Ok(pid) = entry.file_name().to_string_lossy().parse::<u32>() else { continue };
        // A process that ends meanwhile has no command line to read.
        if ![1, std::process::id()].contains(&pid)
            && let Ok(command_line) = read(entry.path().join("cmdline"))
        {
            others.push(format!("{pid} {}", command_line.replace('\0', " ")));
        }
    }
    Ok(others)
}
