//! Checks a policy against the servers, and explains its decision on a call, without making one.

use trunkline::schema::{LenientSchema, Unchecked};
use trunkline_config::Config;
use trunkline_policy::{Action, Explanation, Finding, Policy, Question};

use super::UncheckedServer;
use crate::policy::Offer;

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
    /// Checks `policy`. List the offers with a gateway for [`unfiltered`].
    pub fn new(policy: &Policy, mut offers: Vec<Offer>) -> Self {
        offers.retain(|offer| offer.concerns(policy));
        let findings = policy.check(offers.iter().map(Offer::description));
        let mut report = Self { findings, ..Self::default() };
        for offer in &offers {
            let Some(reason) = offer.failure() else { continue };
            let is_checked = policy.can_check(offer.description());
            let servers = if is_checked { &mut report.from_lock } else { &mut report.unchecked };
            servers.push(UncheckedServer { server: offer.server().into(), reason: reason.into() });
        }
        report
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

/// Decides as the guard would, after it has mended the arguments by the schema in `offer`.
pub fn explain_call(
    policy: &Policy,
    config: &Config,
    offer: Option<&Offer>,
    question: Question<'_>,
) -> Explanation {
    let is_call = question.action == Action::Call;
    // A new binding, so that it can borrow the mended arguments.
    let mut question = question;
    let listed = offer.and_then(|offer| offer.find(question.action, question.name));
    if let (Some(offer), None) = (offer, listed) {
        let why = offer.failure().unwrap_or("the server doesn't list it");
        tracing::warn!("deciding without the schema of {:?}: {why}", question.name);
    }
    question.schema = listed.flatten();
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
