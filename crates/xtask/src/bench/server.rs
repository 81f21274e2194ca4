//! A running server under test, with what a client needs to call it.

use anyhow::Result;

use super::proc_stats::memory_mib;
use crate::process::Process;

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
