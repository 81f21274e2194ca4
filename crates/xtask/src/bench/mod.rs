//! `cargo xtask bench`: CPU time per request, for Trunkline and its peers in one run.
//!
//! `docs/performance.md` gives the method. A new case or contender is an entry in [`cases`].

mod cases;
mod gateway;
mod load;
mod report;
mod scale;
mod scan;
mod stage;
mod usage;
mod work;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::cases::{Case, Contender};
use self::load::Load;
use self::report::Sample;
use self::stage::Stage;
use crate::process;
use crate::workspace::{cargo, read, selected, source, target};

const ROUNDS: usize = 5;
const WARM_UP: Duration = Duration::from_millis(500);
const MEASURED: Duration = Duration::from_secs(2);

/// Builds what the cases need in release, this program included, since it generates the load.
pub(crate) fn run(filters: &[&str]) -> Result<()> {
    let has_peers = !selection(filters)?.is_empty();
    ensure!(
        release_profile("Cargo.toml")? == release_profile("bench/Cargo.toml")?,
        "the comparison would be unfair: copy [profile.release] from Cargo.toml to bench/Cargo.toml"
    );
    let build = ["build", "--release", "--locked"];
    for package in ["trunkline-cli", "xtask"] {
        process::run(cargo().args(build).args(["--package", package]))?;
    }
    if has_peers {
        let peers = ["--manifest-path", "bench/Cargo.toml", "--target-dir"];
        process::run(cargo().args(build).args(peers).arg(target("bench-peers")?))?;
    }
    process::run(Command::new(target("release/xtask")?).arg("measure").args(filters))
}

pub(crate) fn measure(filters: &[&str]) -> Result<()> {
    let stage = Stage::new()?;
    let cases = selection(filters)?;
    println!("{}", usage::processor());
    if !cases.is_empty() {
        println!("median of {ROUNDS} rounds of {MEASURED:?}");
    }
    for case in cases {
        stage.record_output(&case).with_context(|| format!("preparing {}", case.name))?;
        let mut samples = vec![Vec::new(); case.contenders.len()];
        // Contenders take turns, so that a slow spell of the machine falls on all of them.
        for _ in 0..ROUNDS {
            for (contender, samples) in case.contenders.iter().zip(&mut samples) {
                let context = || format!("{}, {}", case.name, contender.name);
                samples.push(round(&stage, &case, contender).with_context(context)?);
            }
        }
        report::print(&case, &samples);
    }
    if selected(scan::NAME, filters) {
        scan::measure(&stage).context(scan::NAME)?;
    }
    scale::measure(&stage, filters)
}

fn round(stage: &Stage, case: &Case, contender: &Contender) -> Result<Sample> {
    let mut server = (contender.start)(stage, case)?;
    let pid = server.process.child.id();
    let mut load = Load::connect(&mut server, &case.work)?;
    load.run(WARM_UP)?;
    let before = usage::cpu_time(pid)?;
    let run = load.run(MEASURED)?;
    let cpu_time = usage::cpu_time(pid)? - before;
    Ok(Sample::new(run, cpu_time, usage::peak_memory(pid)?, load.last_reply().len()))
}

/// The cases that the filters select, with the contenders whose `CASE/CONTENDER` they match.
fn selection(filters: &[&str]) -> Result<Vec<Case>> {
    let mut cases = cases::all();
    for case in &mut cases {
        let name = case.name;
        case.contenders
            .retain(|contender| selected(&format!("{name}/{}", contender.name), filters));
    }
    cases.retain(|case| !case.contenders.is_empty());
    let others = || scale::CASES.iter().map(|(name, _)| *name).chain([scan::NAME]);
    let names: Vec<&str> = cases::all().iter().map(|case| case.name).chain(others()).collect();
    ensure!(
        !cases.is_empty() || others().any(|name| selected(name, filters)),
        "nothing matches {filters:?}; the cases are {}",
        names.join(", ")
    );
    Ok(cases)
}

fn release_profile(manifest: &str) -> Result<Vec<String>> {
    let manifest = read(source(manifest))?;
    let table = manifest.lines().skip_while(|line| *line != "[profile.release]").skip(1);
    let settings = table.take_while(|line| !line.starts_with('['));
    Ok(settings.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect())
}
