//! The cases that keep a server under load: what a request costs, and what a second core adds.

use std::time::Duration;

use anyhow::{Context, Result};

use super::cases::{Case, Contender};
use super::load::Load;
use super::proc_stats::{cpu_time, memory_mib};
use super::report::{Column, Results, percentile};
use super::testbed::Testbed;

const ROUND_DURATION: Duration = Duration::from_secs(1);

pub(super) const CPU: Column = Column::new("CPU µs", 2);
pub(super) const RATE: Column = Column::new("requests/s", 0);
pub(super) const PEAK: Column = Column::new("peak MiB", 1);

pub(super) fn of_contenders(testbed: &Testbed, case: &Case, results: &mut Results) -> Result<()> {
    testbed.record_output(case).context("preparing")?;
    let (scripts, compiled): (Vec<_>, Vec<_>) =
        case.contenders.iter().partition(|it| it.is_script());
    let mut rounds =
        testbed.interleave(&compiled, |it| Round::on_fresh_process(testbed, case, it))?;
    // An interpreter is too slow to warm for each round.
    for script in &scripts {
        rounds.push(Round::series(testbed, case, script, testbed.rounds()).context(script.name)?);
    }
    let figures = |it: &Round| [it.cpu, it.rate, it.p50, it.p99, it.peak_mib, it.reply_bytes];
    let rounds = rounds.iter().map(|rounds| rounds.iter().map(figures).collect());
    let [p50, p99, reply] = ["p50 µs", "p99 µs", "reply B"].map(|name| Column::new(name, 0));
    let names = compiled.iter().chain(&scripts).map(|contender| contender.name);
    results.add(case.name, [CPU, RATE, p50, p99, PEAK, reply], names.zip(rounds));
    Ok(())
}

/// The server shares its second core with the load generator. The ceiling is the rate at
/// which both would be full, if a request cost the server and the load what it does in that row.
pub(super) fn on_two_cores(testbed: &Testbed, case: &Case, results: &mut Results) -> Result<()> {
    let testbeds = [*testbed, Testbed { server_core: testbed.both_cores(), ..*testbed }];
    let rounds = testbed.interleave(&testbeds, |testbed| {
        let it = Round::on_fresh_process(testbed, case, &case.contenders[0])?;
        Ok([it.rate, 2e6 / (it.cpu + it.load_cpu), it.cpu, it.load_cpu, it.cpu * it.rate / 1e6])
    })?;
    let [load, busy] = ["load µs", "cores busy"].map(|name| Column::new(name, 2));
    let columns = [RATE, Column::new("ceiling/s", 0), CPU, load, busy];
    results.add(case.name, columns, ["one-core", "two-cores"].into_iter().zip(rounds));
    Ok(())
}

/// Times are in microseconds, for one request.
struct Round {
    cpu: f64,
    /// The CPU time of this program, and of the server behind a proxy.
    load_cpu: f64,
    rate: f64,
    p50: f64,
    p99: f64,
    peak_mib: f64,
    reply_bytes: f64,
}

impl Round {
    fn on_fresh_process(testbed: &Testbed, case: &Case, contender: &Contender) -> Result<Self> {
        Ok(Self::series(testbed, case, contender, 1).context(contender.name)?.remove(0))
    }

    /// Rounds on one process, one after the other.
    fn series(
        testbed: &Testbed,
        case: &Case,
        contender: &Contender,
        count: usize,
    ) -> Result<Vec<Self>> {
        let mut server = (contender.start)(testbed, case)?;
        let pid = server.pid();
        let upstream = server.upstream.as_ref().map(|upstream| upstream.child.id());
        let used = || -> Result<[Duration; 2]> {
            let others = upstream.into_iter().chain([std::process::id()]);
            Ok([cpu_time(pid)?, others.map(cpu_time).sum::<Result<_>>()?])
        };
        let mut load = Load::connect(&mut server, &case.work)?;
        load.run(Duration::ZERO)?; // a server on stdio may still be starting
        load.run(contender.warm_up.div_f64(testbed.divisor as f64))?;
        let round = |_| {
            let before = used()?;
            let run = load.run(ROUND_DURATION)?;
            let after = used()?;

            let micros = |time: Duration| time.as_secs_f64() * 1e6;
            let requests = run.latencies.len() as f64;
            let mut latencies: Vec<f64> = run.latencies.into_iter().map(micros).collect();
            Ok(Self {
                cpu: micros(after[0] - before[0]) / requests,
                load_cpu: micros(after[1] - before[1]) / requests,
                rate: requests / run.elapsed.as_secs_f64(),
                p50: percentile(&mut latencies, 50),
                p99: percentile(&mut latencies, 99),
                peak_mib: memory_mib(pid, "VmHWM")?,
                reply_bytes: load.checker.last_reply().len() as f64,
            })
        };
        (0..count).map(round).collect()
    }
}
