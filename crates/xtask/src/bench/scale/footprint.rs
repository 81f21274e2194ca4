//! The cases that bound what each server, tool, rule and user adds to the gateway's memory.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::deployment::Deployment;
use crate::bench::proc_stats::{cpu_time, memory_mib};
use crate::bench::report::median;
use crate::bench::testbed::{Testbed, Transport};

const IDLE_SERVERS: usize = 200;
const MAX_KIB_A_SERVER: f64 = 100.0;
const IDLE_TOOLS: usize = 5_000;
const MAX_MIB_A_THOUSAND_TOOLS: f64 = 8.0;
/// The allocator gives memory back a second after it is freed.
const SETTLING_TIME: Duration = Duration::from_secs(3);

const COMPANY: Size = Size { users: 1_000, rules: 1_000, tools: 5_000 };
const SERVERS: usize = 10;
const MAX_MIB: f64 = 400.0;

/// `scale-idle`: the resident memory that an HTTP server, and a thousand tools, add.
pub(super) fn idle(testbed: &Testbed) -> Result<()> {
    let demo = testbed.demo(testbed.load_core, Transport::Http, 0)?;
    let once = |servers: usize, tools: usize| {
        let mut deployment = Deployment::new(testbed);
        deployment.mock("mock", &format!("tools-{tools}"), "shared = true")?;
        (0..servers).try_for_each(|number| deployment.http(&format!("s{number}"), &demo))?;
        deployment.policy = "permit (principal, action, resource);".into();
        let gateway = deployment.start()?;
        let listed = deployment.user(&gateway, "ada", &[])?.list()?;
        ensure!(listed == tools + 2 * servers, "only {listed} tools were listed");
        sleep(SETTLING_TIME);
        memory_mib(gateway.pid(), "VmRSS")
    };
    let resident = |servers, tools| -> Result<f64> {
        Ok(median((0..3).map(|_| once(servers, tools)).collect::<Result<_>>()?))
    };
    let base = resident(1, 3)?;
    let server = (resident(1 + IDLE_SERVERS, 3)? - base) * 1024.0 / IDLE_SERVERS as f64;
    let thousand = (resident(1, 3 + 1000)? - base, resident(1, 3 + IDLE_TOOLS)? - base);
    let (first, later) = (thousand.0, thousand.1 * 1000.0 / IDLE_TOOLS as f64);
    println!("  {base:.1} MiB with two servers, and {server:.0} KiB for each HTTP server more");
    println!("  {first:.1} MiB for 1,000 tools, and {later:.1} MiB a thousand for {IDLE_TOOLS}");
    ensure!(server <= MAX_KIB_A_SERVER, "a server may take {MAX_KIB_A_SERVER} KiB");
    ensure!(
        first.max(later) <= MAX_MIB_A_THOUSAND_TOOLS,
        "a thousand tools may take {MAX_MIB_A_THOUSAND_TOOLS} MiB"
    );
    Ok(())
}

#[derive(Clone, Copy)]
struct Size {
    users: usize,
    rules: usize,
    tools: usize,
}

/// `scale-users`: a company's users, rules and tools, and a tenth of each and of all.
pub(super) fn users(testbed: &Testbed) -> Result<()> {
    let whole = Size { users: COMPANY.users / testbed.divisor, ..COMPANY };
    let (users, rules, tools) = (whole.users / 10, whole.rules / 10, whole.tools / 10);
    println!("   users  rules  tools  peak MiB  CPU s  slowest list ms");
    let (base, _) = serve(testbed, Size { users: 1, rules: 0, tools: 10 * SERVERS })?;
    let (peak, cpu) = serve(testbed, whole)?;
    ensure!(peak < MAX_MIB, "it took more than {MAX_MIB} MiB");
    for tenth in [Size { users, ..whole }, Size { rules, ..whole }, Size { tools, ..whole }] {
        let (less, less_cpu) = serve(testbed, tenth)?;
        ensure!(peak - base <= 10.0 * (less - base), "memory grew faster than linearly");
        ensure!(cpu <= 10 * less_cpu, "CPU time grew faster than linearly");
    }
    // Memory that grew as the product of two of them would pass the checks above, and fail this.
    let (least, _) = serve(testbed, Size { users, rules, tools })?;
    ensure!(peak - base <= 15.0 * (least - base), "memory grew faster than all three together");
    Ok(())
}

/// Each user lists, and makes a call that is allowed and one that is denied. Returns the peak in MiB,
/// and the CPU time.
fn serve(testbed: &Testbed, Size { users, rules, tools }: Size) -> Result<(f64, Duration)> {
    let mut deployment = Deployment::new(testbed);
    let (each, teams) = (tools / SERVERS, (rules / 2).max(1));
    for number in 0..SERVERS {
        deployment.mock(&format!("s{number}"), &format!("tools-{each}"), "shared = true")?;
    }
    deployment.policy = (0..rules).map(rule).collect();
    deployment.policy +=
        r#"permit (principal, action, resource) when { resource.server != "s0" };"#;
    let gateway = deployment.start()?;
    let mut slowest = Duration::ZERO;
    for number in 0..users {
        let groups = [number % teams, number / teams].map(|team| format!("team-{team}"));
        let user =
            deployment.user(&gateway, &format!("user-{number}"), &[&groups[0], &groups[1]])?;
        let start = Instant::now();
        ensure!(user.list()? >= tools - each, "too few tools were listed");
        slowest = slowest.max(start.elapsed());
        let tool = format!("s1__t{}", 3 + number % (each - 3));
        user.call(&tool, r#"{"path":"/public/a","count":1}"#)?.require("ok")?;
        let verdict = if rules > 0 { "denied" } else { "ok" };
        user.call(&tool, r#"{"path":"/secret/1/a","count":1}"#)?.require(verdict)?;
    }
    let (peak, cpu) = (gateway.peak_mib()?, cpu_time(gateway.pid())?);
    let (seconds, slowest) = (cpu.as_secs_f64(), slowest.as_millis());
    println!("  {users:>6} {rules:>6} {tools:>6} {peak:>9.1} {seconds:>6.1} {slowest:>16}");
    Ok((peak, cpu))
}

/// Half forbid a path on a whole server. Half give a team some tools of `s0`, so lists differ.
fn rule(number: usize) -> String {
    let (team, server) = (number / 2, number / 2 % SERVERS);
    match number % 2 {
        0 => format!(
            "forbid (principal, action, resource in Server::\"s{server}\") when \
             {{ context.arguments has path && context.arguments.path like \"/secret/{team}/*\" }};\n"
        ),
        _ => format!(
            "permit (principal in Group::\"team-{team}\", action, resource in Server::\"s0\") when \
             {{ resource.name like \"t{team}*\" && context.arguments.count < {number} }};\n"
        ),
    }
}
