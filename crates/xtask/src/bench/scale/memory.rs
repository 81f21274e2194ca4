//! The cases that bound the gateway's memory.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::client::Client;
use crate::bench::framing::Framing;
use crate::bench::gateway::{GatewaySetup, POLICY_FILE};
use crate::bench::load::Load;
use crate::bench::proc_stats::{cpu_time, memory_mib};
use crate::bench::report::median;
use crate::bench::testbed::Testbed;
use crate::bench::workload::Workload;

const STREAMS: usize = 10_000;
const TOOLS: usize = 500;
const MAX_MIB: f64 = 300.0;
const OPENED_AT_ONCE: usize = 500;
const IDLE: Duration = Duration::from_secs(3);
const HIDE_A_TOOL: &str = "forbid (principal, action, resource == Tool::\"demo/echo\");\n";

const CALLS: usize = 1_000_000;
const BATCH: Duration = Duration::from_millis(200);
/// A leak of eight bytes a call would exceed it.
const MAX_GROWTH_MIB: f64 = 4.0;

/// `scale-calls`: whether memory stays flat over a million calls.
pub(super) fn calls(testbed: &Testbed) -> Result<()> {
    let (mut gateway, work) = (GatewaySetup::guarded(0).start(testbed)?, Workload::add());
    let mut load = Load::connect(&mut gateway, &work)?;
    let (start, mut calls, mut resident) = (Instant::now(), 0, Vec::new());
    for tenth in 1..=10 {
        while calls < CALLS / testbed.divisor * tenth / 10 {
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

/// `scale-streams`: the memory of open subscriptions, each acknowledged and told of one change.
pub(super) fn streams(testbed: &Testbed) -> Result<()> {
    let count = STREAMS.div_ceil(testbed.divisor);
    let gateway = GatewaySetup::guarded(TOOLS - 2).start(testbed)?;
    Client::time(&gateway, &Workload::list(TOOLS))?;
    let before = memory_mib(gateway.pid(), "VmRSS")?;

    let request = Framing::to(&gateway, &Workload::listen()).one_request()?;
    let (start, mut streams) = (Instant::now(), Vec::new());
    while streams.len() < count {
        let first = streams.len();
        for _ in first..count.min(first + OPENED_AT_ONCE) {
            streams.push(Client::connect_and_send(&gateway, &request)?);
        }
        for stream in &mut streams[first..] {
            stream.expect("notifications/subscriptions/acknowledged")?;
        }
    }
    println!("  {count} streams acknowledged in {:.2?}", start.elapsed());

    let cpu_before = cpu_time(gateway.pid())?;
    std::thread::sleep(IDLE);
    let idle = (cpu_time(gateway.pid())? - cpu_before).div_duration_f64(IDLE);
    println!("  {:.1}% of a core while they are idle", idle * 100.0);

    let start = Instant::now();
    File::options()
        .append(true)
        .open(testbed.path(POLICY_FILE))?
        .write_all(HIDE_A_TOOL.as_bytes())?;
    for stream in &mut streams {
        stream.expect("notifications/tools/list_changed")?;
    }
    println!("  all told of a change {:.2?} after the policy was edited", start.elapsed());
    Client::time(&gateway, &Workload::list(TOOLS - 1))?;

    let peak = gateway.peak_mib()?;
    let each = (peak - before) / count as f64;
    println!("  {before:.1} MiB before, {peak:.1} MiB at the peak, {:.1} KiB each", each * 1024.0);
    let all = before + each * STREAMS as f64;
    ensure!(all < MAX_MIB, "{STREAMS} streams take {all:.0} MiB, and the bound is {MAX_MIB}");
    Ok(())
}
