//! `scale-calls`: whether memory stays flat over a million calls.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::gateway::GatewaySetup;
use crate::bench::load::Load;
use crate::bench::proc_stats::memory_mib;
use crate::bench::report::median;
use crate::bench::testbed::Testbed;
use crate::bench::workload::Workload;

const CALLS: usize = 1_000_000;
const BATCH: Duration = Duration::from_millis(200);
/// A leak of eight bytes a call would exceed it.
const MAX_GROWTH_MIB: f64 = 4.0;

pub(super) fn measure(testbed: &Testbed, divisor: usize) -> Result<()> {
    let (mut gateway, work) = (GatewaySetup::guarded(0).start(testbed)?, Workload::add());
    let mut load = Load::connect(&mut gateway, &work)?;
    let (start, mut calls, mut resident) = (Instant::now(), 0, Vec::new());
    for tenth in 1..=10 {
        while calls < CALLS / divisor * tenth / 10 {
            calls += load.run(BATCH)?.latencies.len();
        }
        resident.push(memory_mib(gateway.pid(), "VmRSS")?);
    }
    println!("  {calls} calls in {:.1?}; MiB after each tenth: {resident:.1?}", start.elapsed());
    let growth = median(resident[7..].to_vec()) - median(resident[..3].to_vec());
    println!("  {growth:+.1} MiB from the first three to the last three");
    ensure!(growth <= MAX_GROWTH_MIB, "memory grew by more than {MAX_GROWTH_MIB} MiB");
    Ok(())
}
