//! A gateway or a desk, which can be stopped and started again at its address.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::process::{PATIENCE, Process};
use crate::workspace::read;

pub(crate) struct Instance {
    pub(crate) command: Command,
    address: SocketAddr,
    /// Each start has its own, with its number added.
    log: PathBuf,
    starts: usize,
    process: Option<Process>,
}

impl Instance {
    pub(super) fn new(command: Command, address: SocketAddr, log: PathBuf) -> Self {
        Self { command, address, log, starts: 0, process: None }
    }

    pub(crate) fn launch(&mut self) -> Result<()> {
        self.starts += 1;
        let log = self.log.with_added_extension(self.starts.to_string());
        self.process = Some(Process::start(&mut self.command, &log)?);
        Ok(())
    }

    pub(crate) fn wait_for_listener(&mut self) -> Result<()> {
        let address = self.address;
        self.process()?.wait_for_listener(address)
    }

    /// For a gateway.
    pub(crate) fn wait_for_ready(&mut self) -> Result<()> {
        self.wait_for_listener()?;
        let address = self.address;
        self.process()?.wait_for_ready(address, "/readyz")
    }

    pub(crate) fn wait_for_words(&mut self, words: &str) -> Result<()> {
        let goal = format!("say {words:?}");
        self.process()?.wait_until(&goal, |it| Ok(it.stderr()?.find(words))).map(drop)
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        self.process()?.signal(signal)
    }

    /// With SIGTERM, after which it must end well.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.process()?.wait(PATIENCE)?;
        ensure!(status.success(), "{} ended with {status}", self.log.display());
        Ok(())
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.process()?.wait(PATIENCE).map(drop)
    }

    /// All that it has said, in every life.
    pub(crate) fn log(&self) -> Result<String> {
        (1..=self.starts).map(|n| read(self.log.with_added_extension(format!("{n}.err")))).collect()
    }

    fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().with_context(|| format!("{} never started", self.log.display()))
    }
}
