//! The `scale-` cases: what the guarded gateway needs as its work grows. Each fails past a bound.

mod calls;
mod catalog;
mod console;
mod sessions;
mod slow;
mod streams;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::server::Server;
use super::stage::Stage;
use super::usage;
use crate::workspace::{empty_dir, selected};

type Measure = fn(&Stage, usize) -> Result<()>;

pub(super) const CASES: [(&str, Measure); 6] = [
    ("scale-streams", streams::measure),
    ("scale-calls", calls::measure),
    ("scale-catalog", catalog::measure),
    ("scale-console", console::measure),
    ("scale-sessions", sessions::measure),
    ("scale-slow-clients", slow::measure),
];

pub(super) fn measure(stage: &Stage, filters: &[&str]) -> Result<()> {
    for (name, measure) in CASES.into_iter().filter(|(name, _)| selected(name, filters)) {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        println!("\n{name}");
        measure(stage, stage.divisor).context(name)?;
        empty_dir(&stage.path("gateway"))?; // a million calls leave a large audit log
    }
    Ok(())
}

fn peak_mib(server: &Server) -> Result<f64> {
    Ok(usage::peak_memory(server.process.child.id())? as f64 / 1024.0)
}

fn resident_mib(server: &Server) -> Result<f64> {
    Ok(usage::resident_memory(server.process.child.id())? as f64 / 1024.0)
}
