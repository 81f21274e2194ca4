//! Checks a policy against the servers, and explains its decision on a call, without making one.

use std::path::Path;

use futures_util::future::join_all;
use trunkline::Result;
use trunkline::model::List;
use trunkline::schema::{LenientSchema, Unchecked};
use trunkline_config::Config;
use trunkline_policy::{Action, Explanation, Finding, Policy, Question};

use super::UncheckedServer;
use crate::gateway::Gateway;
use crate::guard::ServerLists;
use crate::trust::Pins;

/// The result of checking a policy against what the servers list.
#[derive(Debug, Default)]
pub struct PolicyReport {
    /// The policy's faults.
    pub findings: Vec<Finding>,
    /// Servers that couldn't be listed, and were checked against their pins.
    pub from_lock: Vec<UncheckedServer>,
    /// Servers that couldn't be listed, and whose pins lack what the rules need.
    pub unchecked: Vec<UncheckedServer>,
}

impl PolicyReport {
    /// Checks `policy`. Get the lists from a gateway for [`unfiltered`].
    pub fn new(policy: &Policy, mut all_listed: Vec<ServerLists>) -> Self {
        // A server that is switched off matters only if a rule names it.
        all_listed.retain(|listed| !listed.is_skipped || policy.names_server(&listed.server));
        let findings = policy.check(all_listed.iter().map(ServerLists::description));
        let mut report = Self { findings, ..Self::default() };
        for listed in &all_listed {
            let Some(reason) = listed.failure.clone() else { continue };
            let is_checked = policy.can_check(listed.description());
            let servers = if is_checked { &mut report.from_lock } else { &mut report.unchecked };
            servers.push(UncheckedServer { server: listed.server.clone(), reason });
        }
        report
    }
}

impl ServerLists {
    /// Lists every server of a gateway.
    pub async fn of_all(gateway: &Gateway) -> Vec<Self> {
        gateway.settled().await;
        let (servers, config) = (gateway.upstreams(), gateway.config());
        let running = join_all(servers.iter().map(|it| Self::of(it, &List::ALL))).await;
        let skipped = config.skipped.iter().map(|it| Self::failed(&it.name, &it.reason));
        running.into_iter().chain(skipped.map(|it| Self { is_skipped: true, ..it })).collect()
    }

    /// Takes the lists of each server that couldn't be listed from the lock file of `config`, where
    /// that has them. `state` is the state directory.
    pub fn fall_back_on_lock(all_listed: &mut [Self], config: &Config, state: &Path) -> Result<()> {
        if all_listed.iter().all(|listed| listed.lists.is_some()) {
            return Ok(());
        }
        // With no server to pin, opening it writes nothing.
        let mut reading = config.clone();
        reading.servers.clear();
        let Some(pins) = Pins::open(&reading, state)? else { return Ok(()) };
        for listed in all_listed {
            let entry = config.servers.iter().find(|entry| entry.name == listed.server);
            listed.fall_back_on(&pins, entry);
        }
        Ok(())
    }
}

/// A copy of `config` under which a gateway lists all that the servers have, and pins nothing.
pub fn unfiltered(config: &Config) -> Config {
    let mut config = config.clone();
    (config.policy, config.trust) = (None, None);
    for server in &mut config.servers {
        (server.enabled_tools, server.disabled_tools) = (None, Vec::new());
        server.validate = false;
    }
    config
}

/// Decides as the guard would, after it has mended the arguments by the schema in `listed`.
pub fn explain_call(
    policy: &Policy,
    config: &Config,
    listed: Option<&ServerLists>,
    question: Question<'_>,
) -> Explanation {
    let is_call = question.action == Action::Call;
    // A new binding, so that it can borrow the mended arguments.
    let mut question = question;
    let schema = listed.and_then(|listed| listed.find(question.action, question.name));
    if let (Some(listed), None) = (listed, schema) {
        let why = listed.failure.as_deref().unwrap_or("the server doesn't list it");
        tracing::warn!("deciding without the schema of {:?}: {why}", question.name);
    }
    question.schema = schema.flatten();
    let validates = config.servers.iter().any(|it| it.name == question.server && it.validate);
    let (mut converted, mut unchecked) = (None, Unchecked::everything());
    if let (Some(arguments), Some(schema)) = (question.arguments, question.schema)
        && is_call
        && validates
    {
        let schema = LenientSchema::for_arguments(schema, &config.limits);
        let mended = schema.mend(arguments);
        converted = mended.converted;
        unchecked = mended.fit.unwrap_or_else(|misfit| {
            tracing::warn!("the gateway would refuse these arguments before any rule: {misfit}");
            Unchecked::default()
        });
    }
    question.arguments = converted.as_ref().or(question.arguments);
    question.unchecked = is_call.then_some(&unchecked);
    policy.explain(&question)
}
