//! Restarts, reloads and crashes under load.

use std::collections::HashSet;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;

use crate::era::Era;
use crate::fleet::client::Client;
use crate::fleet::cluster::{CONFIG, CheckEnv, DIAGNOSE, Fleet, Instance, RESET, STATE_DIRS};
use crate::fleet::load::{self, Call, Load};
use crate::process::{TIMEOUT, server_table};
use crate::workspace::{read, trunkline};

pub(super) fn rolling_restart(env: &CheckEnv, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(env, desks)?;
    let ((), calls) = load::during(&mut fleet, |fleet, load| {
        for instance in fleet.gateways.iter_mut().chain(&mut fleet.desks) {
            instance.stop()?;
            load.wait_for_progress()?;
            instance.launch()?;
            instance.wait_for_ready()?;
            load.wait_for_progress()?;
        }
        Ok(())
    })?;
    verify_calls(&fleet, &calls, |_| Ok(false))
}

/// Adds a server and takes it away again, which shows that each gateway has reloaded.
pub(super) fn reload(env: &CheckEnv, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(env, desks)?;
    let original = read(env.dir.join(CONFIG))?;
    let demo = server_table("demo", &trunkline(&["sample", "demo"]));
    fleet.edit_config(|config| config + &demo)?;
    fleet.run_command(&["trust", "approve", "demo"])?;
    let token = fleet.token("eve", "sales")?;
    let ((), calls) = load::during(&mut fleet, |fleet, load| {
        for has_demo in [true, false] {
            fleet.gateways.iter_mut().try_for_each(|gateway| gateway.signal(Signal::HUP))?;
            let has_reloaded = |client: &mut Client| {
                Ok(client.tools()?.iter().any(|tool| tool == "demo__add") == has_demo)
            };
            fleet.wait_for_all_gateways(&mut fleet.client(Era::Modern, &token)?, has_reloaded)?;
            load.wait_for_progress()?;
            fleet.edit_config(|_| original.clone())?;
        }
        Ok(())
    })?;
    verify_calls(&fleet, &calls, |_| Ok(false))
}

pub(super) fn kill_gateway(env: &CheckEnv, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(env, desks)?;
    let (death, calls) =
        load::during(&mut fleet, |fleet, load| crash(&mut fleet.gateways[0], load))?;
    ensure_a_failure(&calls)?;
    // A legacy client's calls are forwarded to the gateway that opened its session.
    verify_calls(&fleet, &calls, |call| {
        Ok(call.began < death && fleet.nginx.gateways_of(&call.requests)?.contains(&0))
    })
}

pub(super) fn kill_desk(env: &CheckEnv, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(env, desks)?;
    let ((victim, death), calls) = load::during(&mut fleet, |fleet, load| {
        // Legacy sessions may have left a desk with nothing to do.
        let victim =
            *fleet.desks_that_logged("resetting")?.first().context("no desk is at work")?;
        Ok((victim, crash(&mut fleet.desks[victim], load)?))
    })?;
    ensure_a_failure(&calls)?;
    verify_calls(&fleet, &calls, |call| {
        let ran_elsewhere = desks_that_ran(&fleet, call)?.iter().any(|desk| *desk != victim);
        // Only the legacy desk that elicited can take the answer, and it may be dead.
        let is_named = call.failure.as_ref().is_some_and(|failure| {
            failure.contains("outcome_unknown")
                || (desks == Era::Legacy && failure.contains("requestState"))
        });
        Ok(call.began < death && is_named && !ran_elsewhere)
    })
}

/// Freezes it, so that calls are in flight there, kills it, and starts it again once the load has
/// recovered. Returns the time of death.
fn crash(victim: &mut Instance, load: &Load) -> Result<Instant> {
    victim.signal(Signal::STOP)?;
    sleep(Duration::from_secs(2));
    victim.signal(Signal::KILL)?;
    victim.process()?.wait(TIMEOUT)?;
    let death = Instant::now();
    load.wait_for_progress()?;
    victim.launch()?;
    victim.wait_for_ready().map(|()| death)
}

fn ensure_a_failure(calls: &[Call]) -> Result<()> {
    ensure!(calls.iter().any(|call| call.failure.is_some()), "the crash met no call");
    Ok(())
}

fn desks_that_ran(fleet: &Fleet, call: &Call) -> Result<Vec<usize>> {
    let verb = match call.tool {
        RESET => "resetting",
        DIAGNOSE => "diagnosing",
        _ => "repaired",
    };
    fleet.desks_that_logged(&format!("{verb} {:?}", call.round))
}

/// Checks that only calls that `may_fail` failed, none ran twice, and each reset has an intent record.
fn verify_calls(
    fleet: &Fleet,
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

    let (resets, intents) = (fleet.resets()?, intents_to_reset(&fleet.env)?);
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

/// The users in the intent records of resets, read directly from the audit files.
fn intents_to_reset(env: &CheckEnv) -> Result<HashSet<String>> {
    let mut users = HashSet::new();
    for state in STATE_DIRS {
        for file in fs::read_dir(env.dir.join(state).join("audit"))? {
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
