//! A gateway or a desk, which can be stopped and started again at its address.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::process::{Process, TIMEOUT};
use crate::workspace::read;

pub(crate) struct Instance {
    pub(crate) command: Command,
    address: SocketAddr,
    /// Where it answers 200 once it is ready, if listening isn't enough.
    ready_path: Option<&'static str>,
    /// The base of the log names. Each start adds its number.
    log: PathBuf,
    starts: usize,
    process: Option<Process>,
}

impl Instance {
    pub(super) fn new(
        command: Command,
        address: SocketAddr,
        ready_path: Option<&'static str>,
        log: PathBuf,
    ) -> Self {
        Self { command, address, ready_path, log, starts: 0, process: None }
    }

    pub(crate) fn launch(&mut self) -> Result<()> {
        self.starts += 1;
        let log = self.log.with_added_extension(self.starts.to_string());
        self.process = Some(Process::start(&mut self.command, &log)?);
        Ok(())
    }

    pub(crate) fn wait_for_ready(&mut self) -> Result<()> {
        let (address, ready_path) = (self.address, self.ready_path);
        self.process()?.wait_for_listener(address)?;
        ready_path.map_or(Ok(()), |path| self.process()?.wait_for_ready(path))
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        self.process()?.signal(signal)
    }

    /// Sends SIGTERM, and requires exit status 0.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.process()?.wait(TIMEOUT)?;
        ensure!(status.success(), "{} ended with {status}", self.log.display());
        Ok(())
    }

    /// Its standard error, over all its starts.
    pub(crate) fn log(&self) -> Result<String> {
        (1..=self.starts).map(|n| read(self.log.with_added_extension(format!("{n}.err")))).collect()
    }

    pub(crate) fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().with_context(|| format!("{} never started", self.log.display()))
    }
}
