//! The `scale-` cases: what the guarded gateway needs as its work grows. Each fails past a bound.

mod catalog;
mod console;
mod memory;
mod sessions;
mod slow_clients;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::testbed::Testbed;
use crate::workspace::{empty_dir, selected};

type Measure = fn(&Testbed) -> Result<()>;

pub(super) const CASES: [(&str, Measure); 6] = [
    ("scale-streams", memory::streams),
    ("scale-calls", memory::calls),
    ("scale-catalog", catalog::measure),
    ("scale-console", console::measure),
    ("scale-sessions", sessions::measure),
    ("scale-slow-clients", slow_clients::measure),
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
