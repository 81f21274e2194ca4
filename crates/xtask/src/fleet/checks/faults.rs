//! Restarts, reloads and crashes under load.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::client::Era;
use crate::fleet::load::{self, Call};
use crate::fleet::stage::tools::{DIAGNOSE, RESET};
use crate::fleet::stage::{CONFIG, Fleet, Instance, LOGS, Site};
use crate::process::{PATIENCE, wait_for};
use crate::workspace::{read, target};

pub(super) fn rolling_restart(site: &Site<'_>, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(site, desks)?;
    let ((), calls) = load::during(&mut fleet, |fleet, load| {
        for gateway in &mut fleet.gateways {
            gateway.stop()?;
            load.go_on()?;
            gateway.launch()?;
            gateway.wait_for_ready()?;
            load.go_on()?;
        }
        for desk in &mut fleet.desks {
            desk.stop()?;
            load.go_on()?;
            desk.launch()?;
            desk.wait_for_listener()?;
            load.go_on()?;
        }
        Ok(())
    })?;
    judge(&fleet, &calls, |_| Ok(false))
}

/// Adds a server and takes it away again, which shows that each gateway has reloaded.
pub(super) fn reload(site: &Site<'_>, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(site, desks)?;
    let original = read(site.dir.join(CONFIG))?;
    let program = json!(target("debug/trunkline")?);
    let demo = format!("[servers.demo]\ncommand = {program}\nargs = [\"sample\", \"demo\"]\n");
    fleet.edit_config(|config| config + &demo)?;
    fleet.operate(&["trust", "approve", "demo"])?;
    let token = fleet.token("eve", "sales")?;
    let ((), calls) = load::during(&mut fleet, |fleet, load| {
        for has_demo in [true, false] {
            fleet.gateways.iter_mut().try_for_each(|gateway| gateway.signal(Signal::HUP))?;
            let mut reloaded = BTreeSet::new();
            let everywhere = wait_for(PATIENCE, || {
                let mut client = fleet.client(Era::Modern, &token)?;
                if client.tools()?.iter().any(|tool| tool == "demo__add") == has_demo {
                    reloaded.extend(fleet.nginx.gateways_of(&client.sent)?);
                }
                Ok((reloaded.len() == 3).then_some(()))
            });
            everywhere?.with_context(|| format!("only gateways {reloaded:?} reloaded"))?;
            load.go_on()?;
            fleet.edit_config(|_| original.clone())?;
        }
        Ok(())
    })?;
    judge(&fleet, &calls, |_| Ok(false))
}

pub(super) fn kill_gateway(site: &Site<'_>, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(site, desks)?;
    let (death, calls) = load::during(&mut fleet, |fleet, load| {
        let death = crash(&mut fleet.gateways[0])?;
        load.go_on()?;
        fleet.gateways[0].launch()?;
        fleet.gateways[0].wait_for_ready()?;
        Ok(death)
    })?;
    ensure_a_failure(&calls)?;
    // A legacy client's calls are forwarded to the gateway that opened its session.
    judge(&fleet, &calls, |call| {
        Ok(call.began < death && fleet.nginx.gateways_of(&call.requests)?.contains(&0))
    })
}

pub(super) fn kill_desk(site: &Site<'_>, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(site, desks)?;
    let ((victim, death), calls) = load::during(&mut fleet, |fleet, load| {
        // Legacy sessions may have left a desk with nothing to do.
        let victim = *fleet.desks_that_said("resetting")?.first().context("no desk is at work")?;
        let death = crash(&mut fleet.desks[victim])?;
        load.go_on()?;
        fleet.desks[victim].launch()?;
        fleet.desks[victim].wait_for_listener()?;
        Ok((victim, death))
    })?;
    ensure_a_failure(&calls)?;
    judge(&fleet, &calls, |call| {
        let ran_elsewhere = desks_that_ran(&fleet, call)?.iter().any(|desk| *desk != victim);
        // The answer to a legacy desk's ask has nowhere else to go, and may find it dead.
        let is_named = call.failure.as_ref().is_some_and(|failure| {
            failure.contains("outcome_unknown")
                || (desks == Era::Legacy && failure.contains("requestState"))
        });
        Ok(call.began < death && is_named && !ran_elsewhere)
    })
}

/// Freezes it first, so that calls are certainly in flight there. Returns when it was dead.
fn crash(victim: &mut Instance) -> Result<Instant> {
    victim.signal(Signal::STOP)?;
    sleep(Duration::from_secs(2));
    victim.kill()?;
    Ok(Instant::now())
}

fn ensure_a_failure(calls: &[Call]) -> Result<()> {
    ensure!(calls.iter().any(|call| call.failure.is_some()), "the crash met no call");
    Ok(())
}

fn desks_that_ran(fleet: &Fleet<'_>, call: &Call) -> Result<Vec<usize>> {
    let verb = match call.tool {
        RESET => "resetting",
        DIAGNOSE => "diagnosing",
        _ => "repaired",
    };
    fleet.desks_that_said(&format!("{verb} {:?}", call.round))
}

/// Only the calls that `may_fail` failed, none ran twice, and each that ran has its intent.
fn judge(
    fleet: &Fleet<'_>,
    calls: &[Call],
    may_fail: impl Fn(&Call) -> Result<bool>,
) -> Result<String> {
    let (failed, good): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.failure.is_some());
    let mut wrong = Vec::new();
    for call in &failed {
        wrong.extend((!may_fail(call)?).then_some(*call));
    }
    let (count, total) = (wrong.len(), calls.len());
    ensure!(count == 0, "{count} of {total} calls failed:\n{}", load::failures(wrong.into_iter()));

    let (resets, intents) = (fleet.resets()?, intents_to_reset(fleet.site)?);
    let mut ran = HashSet::new();
    for user in &resets {
        ensure!(ran.insert(user), "the reset of {user} ran twice");
        ensure!(intents.contains(user), "the reset of {user} ran, and no log has its intent");
    }
    for call in good.iter().filter(|call| call.tool == RESET) {
        ensure!(ran.contains(&call.round), "the reset of {} succeeded and didn't run", call.round);
    }
    let logs = fleet.desks.iter().map(Instance::log).collect::<Result<String>>()?;
    let mut diagnosed = HashSet::new();
    for (_, host) in logs.lines().filter_map(|line| line.split_once("diagnosing ")) {
        ensure!(diagnosed.insert(host), "the diagnosis of {host} ran twice");
    }
    let records = fleet.verify_logs()?;
    Ok(format!(
        "{} of {total} calls failed, none ran twice, {records} records verify",
        failed.len()
    ))
}

/// The users, from the files themselves.
fn intents_to_reset(site: &Site<'_>) -> Result<HashSet<String>> {
    let mut users = HashSet::new();
    for state in LOGS {
        for file in fs::read_dir(site.dir.join(state).join("audit"))? {
            // A crash may leave half a line.
            for record in read(file?.path())?.lines().flat_map(serde_json::from_str::<Value>) {
                if record["type"] == "intent" && record["name"] == "reset_password" {
                    users.extend(record["arguments"]["user"].as_str().map(String::from));
                }
            }
        }
    }
    Ok(users)
}
