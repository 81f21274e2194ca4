//! The `scale-` cases: what the guarded gateway needs as its work grows. Each fails past a bound.

mod calls;
mod catalog;
mod client;
mod slow;
mod streams;

use std::env;
use std::num::NonZero;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::stage::{Server, Stage};
use super::usage;
use crate::workspace::{empty_dir, selected};

/// Divides the counts of clients and calls, for a quick look.
const DIVISOR: &str = "BENCH_DIVISOR";

type Measure = fn(&Stage, usize) -> Result<()>;

pub(super) const CASES: [(&str, Measure); 4] = [
    ("scale-streams", streams::measure),
    ("scale-calls", calls::measure),
    ("scale-catalog", catalog::measure),
    ("scale-slow-clients", slow::measure),
];

pub(super) fn measure(stage: &Stage, filters: &[&str]) -> Result<()> {
    let divisor = env::var(DIVISOR).map_or(Ok(NonZero::<usize>::MIN), |text| text.parse());
    let divisor = divisor.with_context(|| format!("{DIVISOR} must be a whole number above 0"))?;
    for (name, measure) in CASES.into_iter().filter(|(name, _)| selected(name, filters)) {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        match divisor.get() {
            1 => println!("\n{name}"),
            divisor => println!("\n{name}, with counts divided by {divisor}"),
        }
        measure(stage, divisor.get()).context(name)?;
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
