//! The `start-stdio` case: the time from starting a server to its first answer.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::framing::Framing;
use super::report::{Column, Results, median, millis};
use super::testbed::{Testbed, peer_binary, trunkline_binary};
use super::workload::{Checker, Workload};
use crate::process::{TIMEOUT, server_table, wait_for};
use crate::workspace::read;

pub(super) const NAME: &str = "start-stdio";
pub(super) const MILLIS: Column = Column::new("ms", 2);
const STARTS_PER_ROUND: usize = 11;

pub(super) fn measure(testbed: &Testbed, results: &mut Results) -> Result<()> {
    let (trunkline, config) = (trunkline_binary()?, testbed.path("start.toml"));
    fs::write(&config, server_table("demo", Command::new(&trunkline).args(["sample", "demo"])))?;
    let (config, state) = (config.to_string_lossy(), testbed.path("start-state"));
    let state = state.to_string_lossy();
    let serve =
        vec!["serve", "--stdio", "--server", "demo", "--config", &config, "--state", &state];
    let contenders = [
        ("trunkline", trunkline.clone(), vec!["sample", "demo"]),
        ("rmcp", peer_binary("rmcp-small"), vec![]),
        ("serve-stdio", trunkline, serve),
    ];
    // `taskset` would add its own start to every row, and so bring their ratio nearer to 1.
    let rounds = testbed.on(testbed.server_core, || {
        testbed.interleave(&contenders, |(name, program, args)| {
            let start = |_| first_answer(testbed, Command::new(program).args(args)).map(millis);
            let times = (0..STARTS_PER_ROUND).map(start).collect::<Result<_>>();
            Ok([median(times.context(*name)?)])
        })
    })?;
    results.add(NAME, [MILLIS], contenders.iter().map(|(name, ..)| *name).zip(rounds));
    Ok(())
}

/// Starts a server, calls `add` at once, checks the answer, and returns how long all that took.
pub(super) fn first_answer(testbed: &Testbed, server: &mut Command) -> Result<Duration> {
    let (work, log) = (Workload::add_text_only(), testbed.path("start.err"));
    let request = Framing::lines("", &work).one_request()?;
    server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?);
    let start = Instant::now();
    let mut child = server.spawn().with_context(|| format!("starting {server:?}"))?;
    let answered = exchange(&mut child, &request).and_then(|reply| {
        let elapsed = start.elapsed();
        Checker::new(&work).check(&reply).map(|_| elapsed)
    });
    drop(child.stdin.take());
    if wait_for(TIMEOUT, || Ok(child.try_wait()?))?.is_none() {
        child.kill()?;
    }
    answered.with_context(|| format!("no right answer\n{}", read(&log).unwrap_or_default()))
}

fn exchange(child: &mut Child, request: &[u8]) -> Result<Vec<u8>> {
    let pipes = child.stdin.as_mut().zip(child.stdout.as_mut());
    let (requests, replies) = pipes.context("the server has no pipes")?;
    requests.write_all(request)?;
    let ready = poll(&mut [PollFd::new(replies, PollFlags::IN)], Some(&TIMEOUT.try_into()?))?;
    ensure!(ready > 0, "{TIMEOUT:?} passed");
    let mut reply = Vec::new();
    BufReader::new(replies).read_until(b'\n', &mut reply)?;
    Ok(reply)
}
