//! The official conformance suite, against the SDK's server and client and through the gateway.

use std::process::Command;

use anyhow::{Result, ensure};

use super::sandbox::Sandbox;
use super::{Check, conformance_results};
use crate::install::NODE_PEERS;
use crate::workspace::{read, target};

/// What must pass for one revision.
struct Revision {
    name: &'static str,
    server: Required,
    client: Required,
}

struct Required {
    /// How many scenarios the suite scores, so that misreading its list can't shrink the check.
    scored: usize,
    /// Those on headers and JSON Schema, which the suite runs without scoring them.
    unscored: &'static [&'static str],
}

const MODERN: Revision = Revision {
    name: "2026-07-28",
    server: Required {
        scored: 37,
        unscored: &[
            "json-schema-2020-12",
            "http-header-validation",
            "http-custom-header-server-validation",
        ],
    },
    client: Required { scored: 32, unscored: &["json-schema-2020-12-preservation"] },
};

const LEGACY: Revision = Revision {
    name: "2025-11-25",
    server: Required { scored: 30, unscored: &["json-schema-2020-12"] },
    client: Required { scored: 18, unscored: &["json-schema-2020-12-preservation"] },
};

pub(super) fn checks() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for revision in [&MODERN, &LEGACY] {
        let name = format!("conformance/server/{}", revision.name);
        checks.push(Check::new(name, move |sandbox| direct(sandbox, revision)));
    }
    for (revision, era) in [(&MODERN, "modern"), (&LEGACY, "modern"), (&LEGACY, "legacy")] {
        let name = format!("conformance/gateway/{}/{era}-server", revision.name);
        checks.push(Check::new(name, move |sandbox| through_gateway(sandbox, revision, era)));
    }
    for revision in [&MODERN, &LEGACY] {
        for scenario in revision.scenarios("client", &revision.client)? {
            let name = format!("conformance/client/{}/{scenario}", revision.name);
            checks.push(Check::new(name, move |sandbox| client(sandbox, revision, &scenario)));
        }
    }
    Ok(checks)
}

fn direct(sandbox: &Sandbox, revision: &Revision) -> Result<String> {
    let server = sandbox.listen("server", &mut Command::new(target("debug/conformance-server")))?;
    let summary = server_scenarios(sandbox, revision, &server.url()?)?;
    server.stop().map(|()| summary)
}

fn through_gateway(sandbox: &Sandbox, revision: &Revision, era: &str) -> Result<String> {
    let server = sandbox
        .listen("server", Command::new(target("debug/conformance-server")).args(["--era", era]))?;
    let url = server.url()?;
    let asks = r#"["form", "url", "sampling", "roots"]"#;
    let config =
        format!("[servers.suite]\nurl = '{url}'\nasks = {asks}\n[trust]\nmode = 'follow'\n");
    let config = sandbox.write("trunkline.toml", config)?;
    let gateway = sandbox.listen_until_ready(sandbox.gateway().arg("--config").arg(config))?;
    let summary = server_scenarios(sandbox, revision, &format!("{}/suite", gateway.url()?))?;
    gateway.stop()?;
    server.stop().map(|()| summary)
}

fn server_scenarios(sandbox: &Sandbox, revision: &Revision, url: &str) -> Result<String> {
    let scenarios = revision.scenarios("server", &revision.server)?;
    let folders: Vec<String> = scenarios.iter().map(|name| format!("server-{name}")).collect();
    let args = ["server", "--url", url, "--requirements", revision.name];
    let totals = run_suite(sandbox, &args, &folders)?;
    let Required { scored, unscored } = revision.server;
    Ok(format!("{scored} scored and {} unscored scenarios; {totals}", unscored.len()))
}

/// Scenarios run singly, because only then does the suite report a client that fails or hangs.
fn client(sandbox: &Sandbox, revision: &Revision, scenario: &str) -> Result<String> {
    // The suite splits its command at spaces, which the path of a checkout may hold.
    let command = "./conformance-client";
    std::os::unix::fs::symlink(target("debug").join(command), sandbox.path(command))?;
    let args = ["client", "--command", command, "--scenario", scenario];
    let version = ["--spec-version", revision.name, "--force"];
    run_suite(sandbox, &[&args[..], &version].concat(), &[scenario.to_owned()])
}

/// Requires both a clean exit and a pass in each of `folders`. Returns a summary.
fn run_suite(sandbox: &Sandbox, args: &[&str], folders: &[String]) -> Result<String> {
    let results = sandbox.path("results");
    let mut suite = NODE_PEERS.command("conformance");
    let exit = sandbox.output("suite", suite.args(args).arg("--output-dir").arg(&results));
    // The results say more than the exit status, so their error comes first.
    let totals = conformance_results::require_passes(&results, folders)?;
    exit?;
    Ok(totals)
}

impl Revision {
    fn scenarios(&self, side: &str, required: &Required) -> Result<Vec<String>> {
        let lists = "node_modules/@modelcontextprotocol/conformance/requirements";
        let yaml = read(NODE_PEERS.dir().join(lists).join(format!("{}.yaml", self.name)))?;
        let section = yaml.lines().skip_while(|line| line.strip_suffix(':') != Some(side)).skip(1);
        let scored: Vec<&str> = section.map_while(|line| line.strip_prefix("  - ")).collect();
        let (name, count, expected) = (self.name, scored.len(), required.scored);
        ensure!(
            count == expected,
            "the suite scores {count} {side} scenarios for {name}, not {expected}"
        );
        Ok(scored.iter().chain(required.unscored).map(ToString::to_string).collect())
    }
}
