//! Calls with several round trips need no sticky routing: any gateway and desk can take each one.

use std::collections::BTreeSet;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::era::{ERAS, Era};
use crate::fleet::client::{Client, Reply};
use crate::fleet::cluster::{CheckEnv, DIAGNOSE, Fleet, REMEDIATE};
use crate::install::{self, SDK_CLIENTS};
use crate::process;

const HOST: &str = "laptop-7";

/// Each desk is stopped once it has done its step, so that none can do two.
pub(super) fn across_instances(env: &CheckEnv, era: Era, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(env, desks)?;
    let mut client = fleet.client(era, &fleet.token("ada", "helpdesk")?)?;
    client.sent.clear();
    let handle = diagnose(&mut client)?;
    let diagnosed = desk_that_logged(&fleet, "diagnosing")?;
    fleet.desks[diagnosed].stop()?;
    let (answer, question) = client.call_eliciting(REMEDIATE, handle.clone(), || {
        // A legacy desk holds its call open while it asks.
        if desks == Era::Modern {
            let asking = desk_that_logged(&fleet, "planned")?;
            fleet.desks[asking].stop()?;
        }
        Ok(true)
    })?;
    ensure!(question.contains(HOST), "the question was {question:?}");
    ensure!(answer.data()?["applied"]["host"] == HOST, "got {answer}");
    fleet.ensure_all_gateways(&client.sent)?;

    let again = client.last_answer.clone();
    match (era, desks) {
        (Era::Modern, Era::Modern) => {
            client.exchange(&again)?.must_be("tool_failed", "already been applied")?;
        }
        (Era::Modern, Era::Legacy) => client.exchange(&again)?.must_refuse_state("used")?,
        (Era::Legacy, _) => drop(client.post(&again)?),
    }
    client.call(REMEDIATE, handle)?.must_be("tool_failed", "already been applied")?;
    let steps = ["diagnosing", "planned", "repaired"].map(|it| desk_that_logged(&fleet, it));
    let steps = steps.into_iter().collect::<Result<Vec<_>>>()?;
    let expected = if desks == Era::Modern { 3 } else { 2 };
    ensure!(BTreeSet::from_iter(&steps).len() == expected, "the steps ran on desks {steps:?}");
    Ok(format!("3 requests on 3 gateways and {expected} desks, applied once"))
}

pub(super) fn balance(env: &CheckEnv) -> Result<String> {
    const CALLS: usize = 90;
    let fleet = Fleet::start(env, Era::Modern)?;
    let mut client = fleet.client(Era::Modern, &fleet.token("ada", "helpdesk")?)?;
    (0..CALLS).try_for_each(|_| diagnose(&mut client).map(drop))?;
    let desks = fleet.desks_that_logged("diagnosing")?;
    let shares = [0, 1, 2].map(|desk| desks.iter().filter(|it| **it == desk).count());
    let summary = format!("the desks took {shares:?} of {CALLS} calls");
    ensure!(desks.len() == CALLS && shares.iter().all(|share| *share >= CALLS / 9), summary);
    Ok(summary)
}

/// Each refusal is tried three times, which is once at each gateway.
pub(super) fn foreign_state(env: &CheckEnv, desks: Era) -> Result<String> {
    let fleet = Fleet::start(env, desks)?;
    let (ada, ben) = (fleet.token("ada", "helpdesk")?, fleet.token("ben", "helpdesk")?);
    let mut client = fleet.client(Era::Modern, &ada)?;
    let handle = diagnose(&mut client)?;
    let retry = client.approval_of(REMEDIATE, handle)?;
    let mut altered = retry.clone();
    let mut state = retry["params"]["requestState"].as_str().context("no state")?.to_owned();
    let at = state.len() - 10;
    state.replace_range(at..=at, if &state[at..=at] == "A" { "B" } else { "A" });
    altered["params"]["requestState"] = state.into();
    for (token, request, reason) in [(&ada, &altered, "altered"), (&ben, &retry, "caller")] {
        let mut sender = fleet.client(Era::Modern, token)?;
        (0..3).try_for_each(|_| sender.exchange(request)?.must_refuse_state(reason))?;
        fleet.ensure_all_gateways(&sender.sent)?;
    }
    ensure_nothing_repaired(&fleet)?;
    client.exchange(&retry)?.must_be("ok", HOST).context("the true retry")?;

    // A legacy client has a session id in place of `requestState`.
    let mut other = fleet.client(Era::Legacy, &ada)?;
    (other.token, other.sent) = (ben, Vec::new());
    for _ in 0..3 {
        let status = other.post(&other.request("tools/list", json!({})))?.status();
        ensure!(status == 404, "another user's session got {status}");
    }
    fleet.ensure_all_gateways(&other.sent)?;
    Ok("every gateway refuses altered state, and another user's state or session".into())
}

pub(super) fn expired_state(env: &CheckEnv, desks: Era) -> Result<String> {
    let wait_for_expiry = || sleep(Duration::from_millis(2100));
    let fleet = Fleet::without_gateways(env, desks)?;
    fleet.edit_config(|config| config + "[limits]\nstate_lifetime = \"1s\"\n")?;
    let fleet = fleet.with_gateways()?;
    let token = fleet.token("ada", "helpdesk")?;
    let mut modern = fleet.client(Era::Modern, &token)?;
    let handle = diagnose(&mut modern)?;
    let retry = modern.approval_of(REMEDIATE, handle.clone())?;

    let (late, _) = fleet.client(Era::Legacy, &token)?.call_eliciting(REMEDIATE, handle, || {
        wait_for_expiry();
        Ok(true)
    })?;
    ensure!(late.to_string().contains("state_lifetime"), "a late answer got {late}");
    modern.sent.clear();
    (0..3).try_for_each(|_| modern.exchange(&retry)?.must_refuse_state("expired"))?;
    fleet.ensure_all_gateways(&modern.sent)?;
    ensure_nothing_repaired(&fleet)?;
    Ok("a late answer is refused in both eras".into())
}

/// The official TypeScript and Python clients, of both eras, answer an elicitation through nginx.
pub(super) fn official_clients(env: &CheckEnv, desks: Era) -> Result<String> {
    let fleet = Fleet::without_gateways(env, desks)?;
    // The scripts send no token.
    fleet.edit_config(|config| config.replace("tokens = true", "anonymous = true"))?;
    let fleet = fleet.with_gateways()?;
    let server = json!({ "url": format!("http://{}/mcp", fleet.nginx.address) });
    let mut client = fleet.client(Era::Modern, "")?;
    for era in ERAS {
        for (language, script) in SDK_CLIENTS {
            let name = format!("{language}-{era}");
            let handle = client.call(DIAGNOSE, json!({ "host": name }))?.data()?;
            let job = json!({
                "era": era,
                "server": server,
                "calls": [{ "name": REMEDIATE, "arguments": handle }],
                "answer": { "approve": true },
            });
            let (log, file) = (env.dir.join(&name), env.dir.join(format!("{name}.json")));
            fs::write(&file, job.to_string())?;
            let mut script = install::script(script);
            script.arg(file).env_clear().env("PYTHONDONTWRITEBYTECODE", "1");
            let report: Value = serde_json::from_str(&process::output(&mut script, &log)?)?;
            ensure!(report["protocolVersion"] == era.revision(), "{name}: {report}");
            Reply(json!({ "result": report["results"][0] })).must_be("ok", &name)?;
        }
    }
    Ok("4 clients had their repairs applied".into())
}

fn diagnose(client: &mut Client) -> Result<Value> {
    client.call(DIAGNOSE, json!({ "host": HOST }))?.data()
}

fn desk_that_logged(fleet: &Fleet, needle: &str) -> Result<usize> {
    match fleet.desks_that_logged(needle)?[..] {
        [desk] => Ok(desk),
        ref desks => bail!("expected {needle:?} once, and desks {desks:?} said it"),
    }
}

fn ensure_nothing_repaired(fleet: &Fleet) -> Result<()> {
    ensure!(fleet.desks_that_logged("repaired")?.is_empty(), "a refused retry ran");
    Ok(())
}
