//! `cargo xtask bench`: measures Trunkline and its peers side by side.
//!
//! `docs/performance.md` gives the method. A new case or contender is an entry in [`cases`].

mod build;
mod cases;
mod chart;
mod client;
mod cost;
mod framing;
mod gateway;
mod load;
pub(crate) mod mock_server;
mod policy;
mod proc_stats;
mod report;
mod scale;
mod scan;
mod startup;
mod targets;
mod testbed;
mod workload;

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::cases::{Case, Contender};
use self::report::Results;
use self::testbed::Testbed;
use crate::workspace::{cargo, read, selected, source, target};
use crate::{install, process};

/// Builds what the cases need with the `dist` profile, this program included, since it generates the
/// load.
pub(crate) fn run(filters: &[&str]) -> Result<()> {
    let selection = Selection::new(filters)?;
    ensure!(
        dist_profile("Cargo.toml")? == dist_profile("bench/Cargo.toml")?,
        "the comparison would be unfair: copy [profile.dist] from Cargo.toml to bench/Cargo.toml"
    );
    let build = ["build", "--profile", "dist", "--locked"];
    for package in ["trunkline-cli", "xtask"] {
        process::run(cargo().args(build).args(["--package", package]))?;
    }
    if !selection.costs.is_empty() || selection.start {
        let peers = ["--manifest-path", "bench/Cargo.toml", "--target-dir"];
        process::run(cargo().args(build).args(peers).arg(target("bench-peers")))?;
    }
    process::run(Command::new(target("dist/xtask")).arg("measure").args(filters))
}

pub(crate) fn measure(filters: &[&str]) -> Result<()> {
    let selection = Selection::new(filters)?;
    if selection.costs.iter().flat_map(|case| &case.contenders).any(Contender::is_script) {
        install::peers()?;
    }
    let (testbed, started) = (Testbed::new()?, Instant::now());
    let mut results = Results::new(&testbed);
    let outcome = selection.measure(&testbed, &mut results);
    // What was measured before a failure is kept.
    results.publish()?;
    println!("\nmeasured in {:.0?}", started.elapsed());
    outcome
}

/// What the filters select.
struct Selection<'a> {
    costs: Vec<Case>,
    cores: Vec<Case>,
    start: bool,
    filters: &'a [&'a str],
}

impl<'a> Selection<'a> {
    fn new(filters: &'a [&'a str]) -> Result<Self> {
        let mut names = vec![startup::NAME];
        let [costs, cores] = [cases::all(), cases::on_two_cores()].map(|mut cases| {
            for Case { name, contenders, .. } in &mut cases {
                names.push(*name);
                contenders.retain(|it| selected(&format!("peers/{name}/{}", it.name), filters));
            }
            cases.retain(|case| !case.contenders.is_empty());
            cases
        });
        let start = selected(&format!("peers/{}", startup::NAME), filters);
        let slow = || scale::CASES.iter().map(|(name, _)| *name).chain([scan::NAME, build::NAME]);
        names.extend(slow());
        ensure!(
            start || costs.len() + cores.len() > 0 || slow().any(|name| selected(name, filters)),
            "nothing matches {filters:?}; the cases are {}",
            names.join(", ")
        );
        Ok(Self { costs, cores, start, filters })
    }

    fn measure(&self, testbed: &Testbed, results: &mut Results) -> Result<()> {
        for case in &self.costs {
            cost::of_contenders(testbed, case, results).context(case.name)?;
        }
        for case in &self.cores {
            cost::on_two_cores(testbed, case, results).context(case.name)?;
        }
        if self.start {
            startup::measure(testbed, results).context(startup::NAME)?;
        }
        if selected(build::NAME, self.filters) {
            build::measure(testbed, results).context(build::NAME)?;
        }
        if selected(scan::NAME, self.filters) {
            scan::measure(testbed).context(scan::NAME)?;
        }
        scale::measure(testbed, self.filters)
    }
}

fn dist_profile(manifest: &str) -> Result<Vec<String>> {
    let manifest = read(source(manifest))?;
    let table = manifest.lines().skip_while(|line| *line != "[profile.dist]").skip(1);
    let settings = table.take_while(|line| !line.starts_with('['));
    Ok(settings.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect())
}
