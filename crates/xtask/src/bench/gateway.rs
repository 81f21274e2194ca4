//! Configures and starts the gateway, with `demo` behind it over HTTP.

use std::fmt::Write;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::Client;
use super::policy::Policy;
use super::testbed::{Server, Testbed, Transport};
use super::workload::Workload;
use crate::process;
use crate::workspace::empty_dir;

pub(super) const POLICY_FILE: &str = "policy.cedar";

#[derive(Clone, Copy)]
pub(super) struct GatewaySetup<'a> {
    /// Entries in the configuration, all for one process. The first is named `demo`.
    pub(super) servers: usize,
    pub(super) extra_tools: usize,
    /// A policy also turns tokens on.
    pub(super) policy: Option<Policy>,
    /// The lines under `[limits]`.
    pub(super) limits: &'a str,
}

impl GatewaySetup<'_> {
    pub(super) fn guarded(extra_tools: usize) -> Self {
        Self { servers: 1, extra_tools, policy: Some(Policy::ByGroup), limits: "" }
    }

    pub(super) fn start(self, testbed: &Testbed) -> Result<Server> {
        Ok(self.start_timed(testbed)?.0)
    }

    /// Also returns how long the gateway took to be ready.
    pub(super) fn start_timed(self, testbed: &Testbed) -> Result<(Server, Duration)> {
        let upstream = testbed.demo(testbed.load_core, Transport::Http, self.extra_tools)?;
        empty_dir(&testbed.path("gateway"))?; // each round writes tens of megabytes of audit log
        // The cases have different tools, so each needs a lock of its own.
        let mut config = String::from("[trust]\nlock = \"gateway/trunkline.lock\"\n");
        writeln!(config, "[limits]\n{}", self.limits)?;
        let url = upstream.process.url()?;
        for name in ["demo".into()].into_iter().chain((1..self.servers).map(|n| format!("s{n}"))) {
            writeln!(config, "[servers.{name}]\nurl = \"{url}\"")?;
        }
        if let Some(policy) = self.policy {
            fs::write(testbed.path(POLICY_FILE), policy.text(self.servers))?;
            writeln!(config, "[auth]\ntokens = true\n[policy]\nfile = \"{POLICY_FILE}\"")?;
            writeln!(config, "[console]\noperators = \"adders\"")?;
        }
        fs::write(testbed.path("trunkline.toml"), config)?;

        let start = Instant::now();
        let mut gateway = testbed
            .serve(&mut testbed.server_core.trunkline()?, &testbed.path("trunkline.toml"))?;
        let ready = start.elapsed();
        if self.policy.is_some() {
            let mut trunkline = testbed.load_core.trunkline()?;
            gateway.token = Some(token(testbed, &mut trunkline, "ada", &["adders"])?);
        }
        let gateway = gateway.in_front_of(upstream, "demo__");
        if let Some(Policy::ByArguments { .. }) = self.policy {
            Client::time(&gateway, &Workload::denied_add())
                .context("a call that the rule must deny")?;
        }
        Ok((gateway, ready))
    }
}

pub(super) fn token(
    testbed: &Testbed,
    trunkline: &mut Command,
    name: &str,
    groups: &[&str],
) -> Result<String> {
    trunkline.args(["token", "create", name, "--state"]).arg(testbed.path("gateway/state"));
    trunkline.args(groups.iter().flat_map(|group| ["--group", group]));
    Ok(process::output(trunkline, &testbed.path("token"))?.trim().to_owned())
}
