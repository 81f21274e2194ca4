//! `scale-catalog`: how time and memory grow with the number of servers and tools.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::client::Client;
use crate::bench::gateway::GatewaySetup;
use crate::bench::load::Load;
use crate::bench::proc_stats::cpu_time;
use crate::bench::report::{median, millis};
use crate::bench::testbed::Testbed;
use crate::bench::workload::Workload;
use crate::process::TIMEOUT;

const SERVERS: [usize; 3] = [10, 30, 100];
const TOOLS_PER_SERVER: usize = 50;
const ROUNDS: usize = 3;
const LISTS: usize = 5;
const LOAD_DURATION: Duration = Duration::from_secs(1);
/// How much faster than the catalog a figure may grow. Quadratic growth would reach 10.
const TOLERANCE: f64 = 1.5;
const IDLE_CHECK: Duration = Duration::from_millis(100);
const FIGURES: [&str; 6] =
    ["ready ms", "idle ms", "first list ms", "list ms", "call CPU µs", "peak MiB"];

type Figures = [f64; FIGURES.len()];

pub(super) fn measure(testbed: &Testbed) -> Result<()> {
    println!("  servers  tools{}", FIGURES.map(|name| format!("{name:>15}")).concat());
    let mut smallest = None;
    let mut too_steep = Vec::new();
    for servers in SERVERS {
        let rounds = (0..ROUNDS.div_ceil(testbed.divisor)).map(|_| round(testbed, servers));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let figures: Figures =
            std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()));
        let row = figures.map(|figure| format!("{figure:>15.1}")).concat();
        println!("  {servers:>7} {:>6}{row}", servers * TOOLS_PER_SERVER);

        let max_growth = TOLERANCE * servers as f64 / SERVERS[0] as f64;
        let pairs = smallest.get_or_insert(figures).iter().zip(figures);
        for (name, (small, large)) in FIGURES.iter().zip(pairs) {
            if large > small * max_growth {
                too_steep.push(format!("{name} at {servers} servers"));
            }
        }
    }
    ensure!(too_steep.is_empty(), "grew faster than the catalog: {}", too_steep.join(", "));
    Ok(())
}

fn round(testbed: &Testbed, servers: usize) -> Result<Figures> {
    let setup = GatewaySetup { servers, ..GatewaySetup::guarded(TOOLS_PER_SERVER - 2) };
    let (mut gateway, ready) = setup.start_timed(testbed)?;

    let settling = time_until_idle(gateway.pid())?;

    let list = Workload::list(servers * TOOLS_PER_SERVER);
    let first_list = millis(Client::time(&gateway, &list)?);
    let lists = (0..LISTS).map(|_| Client::time(&gateway, &list).map(millis));
    let list = median(lists.collect::<Result<_>>()?);

    let (add, pid) = (Workload::add(), gateway.pid());
    let mut load = Load::connect(&mut gateway, &add)?;
    load.run(Duration::ZERO)?;
    let before = cpu_time(pid)?;
    let calls = load.run(LOAD_DURATION)?.latencies.len();
    let call = millis(cpu_time(pid)? - before) * 1e3 / calls as f64;
    Ok([millis(ready), millis(ready + settling), first_list, list, call, gateway.peak_mib()?])
}

/// A gateway goes on scanning and checking after it is ready, and a list would wait for that.
fn time_until_idle(pid: u32) -> Result<Duration> {
    let start = Instant::now();
    loop {
        let (before, busy) = (cpu_time(pid)?, start.elapsed());
        sleep(IDLE_CHECK);
        if cpu_time(pid)? == before {
            return Ok(busy);
        }
        ensure!(busy < TIMEOUT, "the gateway is still busy after {TIMEOUT:?}");
    }
}
