//! The benchmark's two cores and scratch directory, and starting servers on them.

use std::ffi::OsStr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use rustix::process::setpriority_process;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use super::cases::Case;
use super::load::Load;
use super::proc_stats::memory_mib;
use super::workload::Workload;
use crate::process::Process;
use crate::workspace::{empty_dir, target};

pub(super) const ROUNDS: usize = 5;
pub(super) const TOOLS_FILE: &str = "tools.json";
pub(super) const REPLY_FILE: &str = "reply.json";
const DIVISOR: &str = "BENCH_DIVISOR";

#[derive(Clone, Copy)]
pub(super) struct Testbed {
    /// Runs the server that is measured, and nothing else of ours.
    pub(super) server_core: Cores,
    /// Runs this program, and the server behind a proxy.
    pub(super) load_core: Cores,
    /// Divides the warm-ups and the counts of rounds, clients and calls, for a quick look.
    pub(super) divisor: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Transport {
    Http,
    Stdio,
}

impl Transport {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Stdio => "stdio",
        }
    }
}

impl Testbed {
    /// Also pins this program to the load's core.
    pub(super) fn new() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
        let (Some(load), Some(server)) = (cores.next(), cores.next_back()) else {
            bail!("the benchmark needs two cores: one for the server and one for the load");
        };
        let (load_core, server_core) = (Cores(load, load), Cores(server, server));
        load_core.pin()?;
        let divisor = env::var(DIVISOR).map_or(Ok(NonZero::<usize>::MIN), |text| text.parse());
        let divisor =
            divisor.with_context(|| format!("{DIVISOR} must be a whole number above 0"))?;
        empty_dir(&target("bench"))?;
        Ok(Self { server_core, load_core, divisor: divisor.get() })
    }

    pub(super) fn both_cores(&self) -> Cores {
        Cores(self.server_core.0, self.load_core.0)
    }

    /// Pins this program to `cores` during `work`, so that its children need no `taskset`.
    pub(super) fn on<T>(&self, cores: Cores, work: impl FnOnce() -> Result<T>) -> Result<T> {
        cores.pin()?;
        let result = work();
        self.load_core.pin()?;
        result
    }

    pub(super) fn rounds(&self) -> usize {
        ROUNDS.div_ceil(self.divisor)
    }

    /// The rounds of each contender. They alternate, so that noise on the machine affects all of them.
    pub(super) fn interleave<C, T>(
        &self,
        contenders: &[C],
        round: impl Fn(&C) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut all: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
        for _ in 0..self.rounds() {
            for (contender, rounds) in contenders.iter().zip(&mut all) {
                rounds.push(round(contender)?);
            }
        }
        Ok(all)
    }

    /// Saves the tools and the reply of `demo`, so that the peers can give the same output.
    pub(super) fn record_output(&self, case: &Case) -> Result<()> {
        let mut demo = self.demo(self.server_core, Transport::Http, case.extra_tools)?;
        let mut reply_to = |work| -> Result<Vec<u8>> {
            let mut load = Load::connect(&mut demo, work)?;
            load.run(Duration::ZERO)?;
            Ok(load.checker.last_reply().to_vec())
        };
        let list = Workload::list(2 + case.extra_tools);
        let list: Value = serde_json::from_slice(&reply_to(&list)?)?;
        fs::write(self.path(TOOLS_FILE), list["result"]["tools"].to_string())?;
        Ok(fs::write(self.path(REPLY_FILE), reply_to(&case.work)?)?)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        target("bench").join(name)
    }

    pub(super) fn demo(&self, core: Cores, transport: Transport, extra: usize) -> Result<Server> {
        let mut demo = core.trunkline()?;
        demo.args(["sample", "demo", "--extra-tools", &extra.to_string()]);
        if let Transport::Http = transport {
            demo.args(["--listen", "127.0.0.1:0"]);
        }
        self.start("demo", &mut demo, transport)
    }

    /// Starts a gateway on a free port, with its state in `gateway/`, and waits until it is ready.
    pub(super) fn serve(&self, trunkline: &mut Command, config: &Path) -> Result<Server> {
        self.serve_arguments(trunkline, config);
        self.start_gateway(trunkline)
    }

    pub(super) fn serve_arguments(&self, trunkline: &mut Command, config: &Path) {
        trunkline.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(config);
        trunkline.arg("--state").arg(self.path("gateway/state"));
    }

    pub(super) fn start_gateway(&self, trunkline: &mut Command) -> Result<Server> {
        Process::start_gateway(trunkline, &self.path("serve")).map(Server::new)
    }

    /// Starts a server on stdio, or one that prints its URL.
    pub(super) fn start(&self, log: &str, command: &mut Command, on: Transport) -> Result<Server> {
        Ok(Server::new(match on {
            Transport::Stdio => Process::start_piped(command, &self.path(log))?,
            Transport::Http => Process::start_http(command, &self.path(log))?,
        }))
    }
}

/// A contender that is ready for requests.
pub(super) struct Server {
    pub(super) process: Process,
    /// What this server puts before the name of a tool.
    pub(super) prefix: &'static str,
    /// The bearer token that it wants.
    pub(super) token: Option<String>,
    pub(super) upstream: Option<Process>,
}

impl Server {
    pub(super) fn new(process: Process) -> Self {
        Self { process, prefix: "", token: None, upstream: None }
    }

    /// Keeps `upstream` running for as long as this server.
    pub(super) fn in_front_of(self, upstream: Self, prefix: &'static str) -> Self {
        Self { prefix, upstream: Some(upstream.process), ..self }
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        memory_mib(self.pid(), "VmHWM")
    }
}

/// Lets other work on this thread's core go first, so that a flood doesn't delay what is timed.
pub(super) fn lower_priority() -> Result<()> {
    Ok(setpriority_process(None, 15)?)
}

/// The binary beside this program, and so of the same profile.
pub(super) fn trunkline_binary() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("trunkline"))
}

/// One of the binaries of `bench/`.
pub(super) fn peer_binary(name: &str) -> PathBuf {
    target("bench-peers/dist").join(name)
}

/// Two cores, or the same one twice.
#[derive(Clone, Copy)]
pub(super) struct Cores(usize, usize);

impl Cores {
    /// A program that sees only these cores from its start, when runtimes count their threads.
    pub(super) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut taskset = Command::new("taskset");
        taskset.args(["--cpu-list", &format!("{},{}", self.0, self.1)]).arg(program);
        taskset
    }

    pub(super) fn trunkline(self) -> Result<Command> {
        Ok(self.command(trunkline_binary()?))
    }

    fn pin(self) -> Result<()> {
        let mut set = CpuSet::new();
        [self.0, self.1].into_iter().for_each(|core| set.set(core));
        Ok(sched_setaffinity(None, &set)?)
    }
}
