//! The cases in which the gateway itself is short of something: descriptors, time or disk.

use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::deployment::{Answer, Deployment, User};
use crate::bench::gateway::token;
use crate::bench::testbed::{Testbed, trunkline_binary};
use crate::http;
use crate::process::{self, TIMEOUT, wait_for};

const DESCRIPTORS: usize = 256;
const IDLE_SOCKETS: usize = 400;
const USERS: usize = 10;

const PAUSE: Duration = Duration::from_secs(60);
const CALLS_IN_PAUSE: usize = 20;

const DISK: &str = "64m";

/// `scale-descriptors`: whether servers start while idle sockets outnumber the descriptors.
pub(super) fn descriptors(testbed: &Testbed) -> Result<()> {
    let mut deployment = Deployment::new(testbed);
    deployment.mock("mock", "plain", "")?;
    let mut limited = testbed.server_core.command("prlimit");
    limited.arg(format!("--nofile={DESCRIPTORS}")).arg(trunkline_binary()?);
    let gateway = testbed.start_gateway(&mut deployment.command(limited)?)?;
    let (address, mut slowest) = (gateway.process.address()?, Duration::ZERO);
    for number in 0..USERS {
        let user = deployment.user(&gateway, &format!("user-{number}"), &["mock"])?;
        let idle = (0..IDLE_SOCKETS).map(|_| TcpStream::connect(address));
        let (_idle, start) = (idle.collect::<Result<Vec<_>, _>>()?, Instant::now());
        user.call("mock__quick", "{}")?.require("ok")?;
        slowest = slowest.max(start.elapsed());
    }
    println!("  {USERS} users each had a process started; the slowest call took {slowest:.1?}");
    Ok(())
}

/// `scale-pause`: whether answers that arrive while the gateway is stopped outlive their timeout.
pub(super) fn pause(testbed: &Testbed) -> Result<()> {
    let pause = PAUSE / u32::try_from(testbed.divisor)?;
    let mut deployment = Deployment::new(testbed);
    let names = Vec::from_iter((0..CALLS_IN_PAUSE).map(|number| format!("s{number}")));
    let settings = format!("shared = true\ntimeout = \"{}s\"", pause.as_secs() / 2);
    names.iter().try_for_each(|name| deployment.mock(name, "plain", &settings))?;
    let mut gateway = deployment.start()?;
    let user = deployment.user(&gateway, "ada", &Vec::from_iter(names.iter().map(|it| &**it)))?;

    let calls = names.iter().map(|name| user.begin(&format!("{name}__in_a_second"), "{}"));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    sleep(Duration::from_millis(500));
    gateway.process.signal(Signal::STOP)?;
    sleep(pause);
    gateway.process.signal(Signal::CONT)?;
    let start = Instant::now();
    calls.into_iter().try_for_each(|call| Answer::read(call)?.require("ok").map(drop))?;
    println!("  {CALLS_IN_PAUSE} calls answered {:.1?} after a stop of {pause:?}", start.elapsed());
    Ok(())
}

/// `scale-full-disk`: readiness and revoking while the state directory's disk is full.
pub(super) fn full_disk(testbed: &Testbed) -> Result<()> {
    let mut deployment = Deployment::new(testbed);
    deployment.mock("mock", "plain", "shared = true")?;
    let (disk, trunkline) = (testbed.path("gateway"), trunkline_binary()?);
    let mut mounting = testbed.server_core.command("unshare");
    let script = format!("mount -t tmpfs -o size={DISK} tmpfs \"$0\" && exec \"$@\"");
    mounting.args(["--map-root-user", "--mount", "sh", "-c", &script]).args([&disk, &trunkline]);
    let mut gateway = testbed.start_gateway(&mut deployment.command(mounting)?)?;

    let (pid, address) = (gateway.pid(), gateway.process.address()?);
    let inside = |program: &dyn AsRef<std::ffi::OsStr>| {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--user", "--mount", "--preserve-credentials", &format!("--target={pid}")]);
        nsenter.arg(program);
        nsenter
    };
    let run = |command: &mut Command| process::output(command, &testbed.path("inside"));
    let user =
        |name| User::new(&gateway, &token(testbed, &mut inside(&trunkline), name, &["mock"])?);
    let (ada, eve, filler) = (user("ada")?, user("eve")?, disk.join("filler"));
    eve.call("mock__quick", "{}")?.require("ok")?;

    run(inside(&"sh").args(["-c", "! cat /dev/zero > \"$0\""]).arg(&filler))?;
    let is_denied = || Ok((ada.call("mock__quick", "{}")?.outcome == "denied").then_some(()));
    wait_for(TIMEOUT, is_denied)?.context("calls still run on a full disk")?;
    let mut readiness = http::send(address, "GET /readyz", &[], "")?;
    ensure!(readiness.status() == 503, "/readyz gave {}", readiness.first_line());
    println!("  /readyz: {}", readiness.text()?.trim());

    let state = disk.join("state");
    run(inside(&trunkline).args(["token", "revoke", "eve", "--state"]).arg(&state))?;
    let start = Instant::now();
    let is_revoked = || Ok((eve.call("mock__quick", "{}")?.outcome == "401").then_some(()));
    wait_for(TIMEOUT, is_revoked)?.context("the revoked token still signs in")?;
    println!("  a token was refused {:.1?} after it was revoked", start.elapsed());

    run(inside(&"rm").arg(&filler))?;
    let start = Instant::now();
    gateway.process.wait_for_ready("/readyz")?;
    println!("  ready {:.1?} after there was room", start.elapsed());
    ada.call("mock__quick", "{}")?.require("ok")?;
    run(inside(&trunkline).args(["audit", "verify", "--state"]).arg(&state)).map(drop)
}
