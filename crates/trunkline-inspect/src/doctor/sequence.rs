//! Runs the layers' checks in order, and stops at the first failure.

use std::time::Duration;

use trunkline::Era;

use super::client::{Client, Route};
use super::handshake::{self, Handshake};
use super::report::{Check, Findings, Layer};
use super::{Options, calls, context_size, errors, lists, providers, schemas};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const AS_LEGACY: &str = "seen only with initialize, as a legacy client opens";
/// These faults don't show that the server is modern only: it tries to serve `initialize`, or the
/// request never reached it.
const NOT_ERA_FAULTS: [&str; 5] = ["handshake", "version", "notification", "gateway", "busy"];

pub(super) async fn run(route: &Route, options: &Options, findings: &mut Findings) {
    let timeout = options.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let era = options.era.unwrap_or_default();
    let mut client = match Client::open(route, timeout) {
        Ok(client) => client,
        Err(check) => return findings.add(check),
    };
    let opened = handshake::open(&mut client, era, findings).await;
    match &opened {
        Ok(opened) => check_served(&mut client, opened, options, findings).await,
        Err(check) => findings.add(check.clone()),
    }
    let detected_modern = opened.ok().filter(|_| era == Era::Auto).map(|it| it.is_modern);
    if detected_modern == Some(false) && findings.failed().is_none() {
        check_second_client(route, timeout, findings).await;
    }
    client.close(findings).await;

    if detected_modern == Some(true) && findings.failed().is_none() {
        // A process keeps the era that it was opened in, so the other needs a new one.
        match Client::open(route, timeout) {
            Ok(client) => check_legacy(client, findings).await,
            Err(check) => findings.add(check),
        }
    }
}

async fn check_served(
    client: &mut Client,
    opened: &Handshake,
    options: &Options,
    findings: &mut Findings,
) {
    let tools = lists::check(client, opened, findings).await;
    client.report(findings);
    if findings.failed().is_some() {
        return;
    }
    schemas::check(&tools, opened.is_modern, findings);
    if findings.failed().is_some() {
        return;
    }
    providers::check(&tools, findings);
    findings
        .add(context_size::check(&tools, &opened.result.text("instructions").unwrap_or_default()));
    errors::check(client, opened, &tools, findings).await;
    client.report(findings);
    if findings.failed().is_none() {
        for call in &options.calls {
            findings.add(calls::check(client, call, &tools).await);
        }
    }
}

/// Each legacy client needs its own process or session, so two must work at once.
async fn check_second_client(route: &Route, timeout: Duration, findings: &mut Findings) {
    let Ok(mut client) = Client::open(route, timeout) else { return };
    if let Err(Check { summary, evidence, .. }) = handshake::initialize(&mut client).await {
        let advice = "Take a lock or a port only when a tool needs it, and keep state for each \
            session. Behind a gateway, several users need `shared = true`.";
        let check = Layer::Era.warn("one-client", "It serves no second client while it has one");
        findings.add(check.evidence([summary]).evidence(evidence).advice(advice));
    }
    client.close(&mut Findings::default()).await;
}

async fn check_legacy(mut client: Client, findings: &mut Findings) {
    match handshake::initialize(&mut client).await {
        Ok(opened) => {
            let summary = format!("Both eras: {} and {}", trunkline::wire::VERSION, opened.version);
            findings.replace_pass(Layer::Era.pass(summary));
            let mut legacy = Findings::default();
            lists::check(&mut client, &opened, &mut legacy).await;
            findings.add_faults(legacy, AS_LEGACY);
        }
        Err(check) if NOT_ERA_FAULTS.contains(&check.name) => {
            findings.add(check.evidence([AS_LEGACY]))
        }
        Err(Check { summary, evidence, .. }) => {
            findings.add(handshake::modern_only().evidence([summary]).evidence(evidence));
            return client.close(&mut Findings::default()).await;
        }
    }
    client.close(findings).await;
}
