//! `scale-overload`: many kinds of bad server and greedy caller at once, beside one good user.

mod loads;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{ScopedJoinHandle, scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::deployment::{Answer, Deployment, User};
use crate::bench::proc_stats::{children_with, cpu_time};
use crate::bench::report::{millis, percentile};
use crate::bench::testbed::{Server, Testbed, Transport, lower_priority};
use crate::process::Process;

const DURATION: Duration = Duration::from_secs(60);
const CALL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_P99_MS: f64 = 100.0;
const MAX_MIB: f64 = 1024.0;
/// The default of `legacy_sessions`.
const MAX_PROCESSES: usize = 32;
/// For the lock file and the state directory together, which holds the audit log.
const MAX_DISK_MIB: f64 = 256.0;

/// One load's view of the run.
struct Run<'a> {
    is_over: &'a AtomicBool,
    outcomes: Mutex<BTreeMap<String, usize>>,
}

impl Run<'_> {
    fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    fn repeat(&self, pause: Duration, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        while self.goes_on() {
            step()?;
            sleep(pause);
        }
        Ok(())
    }

    fn count(&self, outcome: &str) {
        if let Ok(mut outcomes) = self.outcomes.lock() {
            *outcomes.entry(outcome.into()).or_default() += 1;
        }
    }

    /// Counts an answer, which must have this outcome and this text in its message.
    fn expect(&self, answer: Result<Answer>, outcome: &str, text: &str) -> Result<()> {
        let message = answer?.require(outcome)?.to_string();
        ensure!(message.contains(text), "expected {text:?}: {message:.500}");
        self.count(outcome);
        Ok(())
    }
}

pub(super) fn measure(testbed: &Testbed) -> Result<()> {
    let demo = testbed.demo(testbed.load_core, Transport::Http, 0)?;
    let mut deployment = Deployment::new(testbed);
    deployment.http("demo", &demo)?;
    loads::configure(&mut deployment)?;
    let mut command = deployment.command(testbed.server_core.trunkline()?)?;
    let gateway = Server::new(Process::start_gateway_unread(&mut command, &testbed.path("serve"))?);
    let good = deployment.user(&gateway, "good", &["demo"])?;
    let loads = loads::all(&|name, groups| deployment.user(&gateway, name, groups))?;

    let (is_over, cpu_before) = (AtomicBool::new(false), cpu_time(gateway.pid())?);
    let (good_calls, reports) = scope(|scope| {
        let running = loads.into_iter().map(|(name, load)| {
            let run = Run { is_over: &is_over, outcomes: Mutex::default() };
            (name, scope.spawn(move || (lower_priority().and_then(|()| load(&run)), run.outcomes)))
        });
        let running: Vec<_> = running.collect();
        let good_calls = call_steadily(&gateway, &good, DURATION / u32::try_from(testbed.divisor)?);
        is_over.store(true, Ordering::Relaxed);
        let reports = running.into_iter().map(|(name, thread)| {
            let (result, outcomes) = thread.join().map_err(|_| anyhow!("{name} panicked"))?;
            let outcomes = outcomes.into_inner()?;
            let counts = outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}"));
            println!("  {name:<44}{}", Vec::from_iter(counts).join(", "));
            result.inspect_err(|error| println!("    failed: {error:#}")).context(name)
        });
        anyhow::Ok((good_calls, Vec::from_iter(reports)))
    })?;

    let GoodCalls { mut latencies, most_processes } = good_calls.context("the good user")?;
    let [p50, p99, slowest] = [50, 99, 100].map(|percent| percentile(&mut latencies, percent));
    let (peak, cpu) = (gateway.peak_mib()?, cpu_time(gateway.pid())? - cpu_before);
    let disk = size_of(&testbed.path("gateway"))? as f64 / f64::from(1 << 20);
    println!(
        "  the good user's {} calls: p50 {p50:.1} ms, p99 {p99:.1} ms, slowest {slowest:.1} ms\n  \
         peak {peak:.0} MiB, {cpu:.0?} of CPU, {disk:.0} MiB on disk, \
         at most {most_processes} processes that ignore the end of input",
        latencies.len()
    );
    reports.into_iter().collect::<Result<()>>()?;
    ensure!(p99 < MAX_P99_MS, "the good user's p99 must be under {MAX_P99_MS} ms");
    ensure!(peak < MAX_MIB, "the gateway must stay under {MAX_MIB} MiB");
    ensure!(disk < MAX_DISK_MIB, "its files must stay under {MAX_DISK_MIB} MiB");
    ensure!(most_processes <= MAX_PROCESSES, "a server may have {MAX_PROCESSES} processes");
    Ok(())
}

struct GoodCalls {
    latencies: Vec<f64>,
    most_processes: usize,
}

/// Each call starts when it is due and is timed from then, however many are still unanswered.
fn call_steadily(gateway: &Server, user: &User, duration: Duration) -> Result<GoodCalls> {
    let call = |number: usize, due: Instant| {
        let reply = user.call("demo__add", &format!(r#"{{"a":{number},"b":1}}"#))?.require("ok")?;
        let sum = reply["result"]["structuredContent"]["sum"].as_f64();
        ensure!(sum == Some(number as f64 + 1.0), "wrong reply: {reply}");
        Ok(millis(due.elapsed()))
    };
    let (start, mut latencies, mut most_processes) = (Instant::now(), Vec::new(), 0);
    let times = (0..).map(|number| CALL_INTERVAL * number).take_while(|time| *time < duration);
    scope(|scope| {
        let mut calls = Vec::new();
        let mut finish = |call: ScopedJoinHandle<'_, Result<f64>>| {
            latencies.push(call.join().map_err(|_| anyhow!("a call panicked"))??);
            anyhow::Ok(())
        };
        for (number, due) in times.map(|time| start + time).enumerate() {
            sleep(due.saturating_duration_since(Instant::now()));
            calls.push(scope.spawn(move || call(number, due)));
            calls.extract_if(.., |call| call.is_finished()).try_for_each(&mut finish)?;
            if number.is_multiple_of(10) {
                most_processes = most_processes.max(children_with(gateway.pid(), "ignores-eof")?);
                let peak = gateway.peak_mib()?;
                ensure!(
                    peak < MAX_MIB,
                    "the gateway took {peak:.0} MiB after {:.0?}",
                    start.elapsed()
                );
            }
        }
        calls.into_iter().try_for_each(finish)
    })?;
    Ok(GoodCalls { latencies, most_processes })
}

/// A file that goes away meanwhile counts as empty.
fn size_of(path: &std::path::Path) -> Result<u64> {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size_of(&entry?.path())).sum(),
        Err(_) => Ok(fs::metadata(path).map_or(0, |it| it.len())),
    }
}
