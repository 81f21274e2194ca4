//! The order of the checks.

use std::time::Duration;

use trunkline::Era;

use super::opening::{self, Opened};
use super::report::{Check, Findings, Layer};
use super::wire::{Route, Wire};
use super::{Options, calls, context, errors, lists, providers, schemas};

const AS_LEGACY: &str = "seen only with initialize, as a legacy client opens";
/// Faults of a server that means to serve legacy clients, or that never got the question.
const NOT_OF_THE_ERA: [&str; 5] = ["handshake", "version", "notification", "gateway", "busy"];

pub(super) async fn walk(route: &Route, options: &Options, findings: &mut Findings) {
    let timeout = options.timeout.unwrap_or(Options::TIMEOUT);
    let era = options.era.unwrap_or_default();
    let mut wire = match Wire::open(route, timeout) {
        Ok(wire) => wire,
        Err(check) => return findings.add(check),
    };
    let opened = opening::open(&mut wire, era, findings).await;
    match &opened {
        Ok(opened) => served(&mut wire, opened, options, findings).await,
        Err(check) => findings.add(check.clone()),
    }
    if era == Era::Auto
        && opened.as_ref().is_ok_and(|it| !it.is_modern)
        && findings.failed().is_none()
    {
        second_client(route, timeout, findings).await;
    }
    wire.close(findings).await;

    if era == Era::Auto && opened.is_ok_and(|it| it.is_modern) && findings.failed().is_none() {
        // A process keeps the era that it was opened in, so the other needs a new one.
        match Wire::open(route, timeout) {
            Ok(wire) => also_legacy(wire, findings).await,
            Err(check) => findings.add(check),
        }
    }
}

async fn served(wire: &mut Wire<'_>, opened: &Opened, options: &Options, findings: &mut Findings) {
    let tools = lists::check(wire, opened, findings).await;
    wire.report(findings);
    if findings.failed().is_some() {
        return;
    }
    schemas::check(&tools, opened.is_modern, findings);
    if findings.failed().is_some() {
        return;
    }
    providers::check(&tools, findings);
    findings.add(context::check(&tools, &opened.instructions()));
    errors::check(wire, opened, &tools, findings).await;
    wire.report(findings);
    if findings.failed().is_none() {
        for call in &options.calls {
            findings.add(calls::check(wire, call, &tools).await);
        }
    }
}

/// Each legacy client needs a process or session of its own, while the others have theirs.
async fn second_client(route: &Route, timeout: Duration, findings: &mut Findings) {
    let Ok(mut wire) = Wire::open(route, timeout) else { return };
    if let Err(Check { summary, evidence, .. }) = opening::greet(&mut wire).await {
        let advice = "Take a lock or a port only when a tool needs it, and keep state for each \
            session. Behind a gateway, several users need `shared = true`.";
        let check = Layer::Era.warn("one-client", "It serves no second client while it has one");
        findings.add(check.showing([summary]).showing(evidence).advising(advice));
    }
    wire.close(&mut Findings::default()).await;
}

async fn also_legacy(mut wire: Wire<'_>, findings: &mut Findings) {
    match opening::greet(&mut wire).await {
        Ok(opened) => {
            let summary = format!("Both eras: {} and {}", trunkline::wire::VERSION, opened.version);
            findings.replace_pass(Layer::Era.pass(summary));
            let mut legacy = Findings::default();
            lists::check(&mut wire, &opened, &mut legacy).await;
            findings.add_faults(legacy, AS_LEGACY);
            wire.close(findings).await;
        }
        Err(check) if NOT_OF_THE_ERA.contains(&check.name) => {
            findings.add(check.showing([AS_LEGACY]));
            wire.close(findings).await;
        }
        Err(Check { summary, evidence, .. }) => {
            findings.add(opening::modern_only().showing([summary]).showing(evidence));
            wire.close(&mut Findings::default()).await;
        }
    }
}
