//! The two cores and the scratch directory of a run, and the servers started on them.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use super::cases::Case;
use super::load::Load;
use super::work::Work;
use crate::process::Process;
use crate::workspace::{empty_dir, target};

pub(super) struct Stage {
    dir: PathBuf,
    /// Runs the server that is measured, and nothing else of ours.
    pub(super) server_core: Core,
    /// Runs this program, and the server behind a proxy.
    pub(super) load_core: Core,
}

#[derive(Clone, Copy)]
pub(super) enum Transport {
    Http,
    Stdio,
}

impl Stage {
    /// Also pins this program to the load's core.
    pub(super) fn new() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
        let (Some(load), Some(server)) = (cores.next(), cores.next_back()) else {
            bail!("the benchmark needs two cores: one for the server and one for the load");
        };
        let mut own = CpuSet::new();
        own.set(load);
        sched_setaffinity(None, &own)?;
        let dir = target("bench")?;
        empty_dir(&dir)?;
        Ok(Self { dir, server_core: Core(server), load_core: Core(load) })
    }

    /// Saves the tools and the reply of `demo`, from which the peers give the same output.
    pub(super) fn record_output(&self, case: &Case) -> Result<()> {
        let mut demo = self.demo(self.server_core, Transport::Http, case.extra_tools)?;
        let mut reply_to = |work| -> Result<Vec<u8>> {
            let mut load = Load::connect(&mut demo, work)?;
            load.run(Duration::ZERO)?;
            Ok(load.last_reply().to_vec())
        };
        let list = Work::list(2 + case.extra_tools);
        let list: Value = serde_json::from_slice(&reply_to(&list)?)?;
        fs::write(self.tools_file(), list["result"]["tools"].to_string())?;
        Ok(fs::write(self.reply_file(), reply_to(&case.work)?)?)
    }

    pub(super) fn tools_file(&self) -> PathBuf {
        self.path("tools.json")
    }

    pub(super) fn reply_file(&self) -> PathBuf {
        self.path("reply.json")
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// One of the binaries of `bench/`, on the server's core.
    pub(super) fn peer(&self, name: &str) -> Result<Command> {
        Ok(self.server_core.command(target("bench-peers/release")?.join(name)))
    }

    pub(super) fn demo(&self, core: Core, transport: Transport, extra: usize) -> Result<Server> {
        let mut demo = core.trunkline()?;
        demo.args(["sample", "demo", "--extra-tools", &extra.to_string()]);
        if let Transport::Http = transport {
            demo.args(["--listen", "127.0.0.1:0"]);
        }
        self.start("demo", &mut demo, transport)
    }

    /// Starts a server on stdio, or one that prints its URL.
    pub(super) fn start(&self, log: &str, command: &mut Command, on: Transport) -> Result<Server> {
        Ok(match on {
            Transport::Stdio => Server::new(Process::start_piped(command, &self.path(log))?, None),
            Transport::Http => {
                let mut process = Process::start(command, &self.path(log))?;
                let address = process.announced_address()?;
                Server::new(process, Some(address))
            }
        })
    }

    /// Starts a server that was told its address.
    pub(super) fn start_at(
        &self,
        log: &str,
        command: &mut Command,
        at: SocketAddr,
    ) -> Result<Server> {
        let mut process = Process::start(command, &self.path(log))?;
        process.wait_for_listener(at)?;
        Ok(Server::new(process, Some(at)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Core(usize);

impl Core {
    /// A program that sees only this core from its start, when runtimes count their threads.
    pub(super) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut taskset = Command::new("taskset");
        taskset.args(["--cpu-list", &self.0.to_string()]).arg(program);
        taskset
    }

    /// The binary beside this program, and so of the same profile.
    pub(super) fn trunkline(self) -> Result<Command> {
        Ok(self.command(std::env::current_exe()?.with_file_name("trunkline")))
    }
}

/// A contender that is ready for requests.
pub(super) struct Server {
    pub(super) process: Process,
    /// `None` for a server on stdio.
    pub(super) address: Option<SocketAddr>,
    /// What this server puts before the name of a tool.
    pub(super) prefix: &'static str,
    /// The bearer token that it wants.
    pub(super) token: Option<String>,
    _upstream: Option<Process>,
}

impl Server {
    fn new(process: Process, address: Option<SocketAddr>) -> Self {
        Self { process, address, prefix: "", token: None, _upstream: None }
    }

    /// Keeps `upstream` running for as long as this server.
    pub(super) fn in_front_of(self, upstream: Self, prefix: &'static str) -> Self {
        Self { prefix, _upstream: Some(upstream.process), ..self }
    }

    pub(super) fn address(&self) -> Result<SocketAddr> {
        self.address.context("a server on stdio has no address")
    }
}
