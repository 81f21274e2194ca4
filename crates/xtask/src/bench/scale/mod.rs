//! The `scale-` cases: what the guarded gateway needs as its work grows. Each fails past a bound.

mod catalog;
mod console;
mod deployment;
mod footprint;
mod memory;
mod overload;
mod scarcity;
mod sessions;
mod slow_clients;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::testbed::Testbed;
use crate::workspace::{empty_dir, selected};

type Measure = fn(&Testbed) -> Result<()>;

pub(super) const CASES: [(&str, Measure); 12] = [
    ("scale-streams", memory::streams),
    ("scale-calls", memory::calls),
    ("scale-catalog", catalog::measure),
    ("scale-console", console::measure),
    ("scale-sessions", sessions::measure),
    ("scale-slow-clients", slow_clients::measure),
    ("scale-idle", footprint::idle),
    ("scale-users", footprint::users),
    ("scale-overload", overload::measure),
    ("scale-descriptors", scarcity::descriptors),
    ("scale-pause", scarcity::pause),
    ("scale-full-disk", scarcity::full_disk),
];

pub(super) fn measure(testbed: &Testbed, filters: &[&str]) -> Result<()> {
    for (name, measure) in CASES.into_iter().filter(|(name, _)| selected(name, filters)) {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        println!("\n{name}");
        measure(testbed).context(name)?;
        empty_dir(&testbed.path("gateway"))?; // a million calls leave a large audit log
    }
    Ok(())
}
