//! No stickiness: each step of a piece of work can go to another gateway and another desk.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::fleet::client::{Client, Era};
use crate::fleet::stage::tools::{DIAGNOSE, REMEDIATE};
use crate::fleet::stage::{Fleet, Site};

const HOST: &str = "laptop-7";

/// Each desk is stopped once it has done its step, so that none can do two.
pub(super) fn anywhere(site: &Site<'_>, era: Era, desks: Era) -> Result<String> {
    let mut fleet = Fleet::start(site, desks)?;
    let mut client = fleet.client(era, &fleet.token("ada", "helpdesk")?)?;
    client.sent.clear();
    let handle = diagnose(&mut client)?;
    let diagnosed = the_desk_that_said(&fleet, "diagnosing")?;
    fleet.desks[diagnosed].stop()?;
    let (answer, question) = client.call_asking(REMEDIATE, handle.clone(), || {
        // A legacy desk holds its call open while it asks.
        if desks == Era::Modern {
            let asking = the_desk_that_said(&fleet, "planned")?;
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
    let steps = ["diagnosing", "planned", "repaired"].map(|it| the_desk_that_said(&fleet, it));
    let steps = steps.into_iter().collect::<Result<Vec<_>>>()?;
    let expected = if desks == Era::Modern { 3 } else { 2 };
    ensure!(BTreeSet::from_iter(&steps).len() == expected, "the steps ran on desks {steps:?}");
    Ok(format!("3 requests on 3 gateways and {expected} desks, applied once"))
}

pub(super) fn balance(site: &Site<'_>) -> Result<String> {
    const CALLS: usize = 90;
    let fleet = Fleet::start(site, Era::Modern)?;
    let mut client = fleet.client(Era::Modern, &fleet.token("ada", "helpdesk")?)?;
    (0..CALLS).try_for_each(|_| diagnose(&mut client).map(drop))?;
    let desks = fleet.desks_that_said("diagnosing")?;
    let shares = [0, 1, 2].map(|desk| desks.iter().filter(|it| **it == desk).count());
    let summary = format!("the desks took {shares:?} of {CALLS} calls");
    ensure!(desks.len() == CALLS && shares.iter().all(|share| *share >= CALLS / 9), summary);
    Ok(summary)
}

/// Each refusal is tried three times, which is once at each gateway.
pub(super) fn foreign_state(site: &Site<'_>, desks: Era) -> Result<String> {
    let fleet = Fleet::start(site, desks)?;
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

    // What a legacy client carries is its session's id.
    let mut other = fleet.client(Era::Legacy, &ada)?;
    (other.token, other.sent) = (ben, Vec::new());
    for _ in 0..3 {
        let status = other.post(&other.request("tools/list", json!({})))?.status();
        ensure!(status == 404, "another user's session got {status}");
    }
    fleet.ensure_all_gateways(&other.sent)?;
    Ok("every gateway refuses altered state, and another user's state or session".into())
}

pub(super) fn expired_state(site: &Site<'_>, desks: Era) -> Result<String> {
    let outlive_it = || sleep(Duration::from_millis(2100));
    let fleet = Fleet::without_gateways(site, desks)?;
    fleet.edit_config(|config| config + "[limits]\nstate_lifetime = \"1s\"\n")?;
    let fleet = fleet.with_gateways()?;
    let token = fleet.token("ada", "helpdesk")?;
    let mut modern = fleet.client(Era::Modern, &token)?;
    let handle = diagnose(&mut modern)?;
    let retry = modern.approval_of(REMEDIATE, handle.clone())?;

    let (late, _) = fleet.client(Era::Legacy, &token)?.call_asking(REMEDIATE, handle, || {
        outlive_it();
        Ok(true)
    })?;
    ensure!(late.to_string().contains("state_lifetime"), "a late answer got {late}");
    modern.sent.clear();
    (0..3).try_for_each(|_| modern.exchange(&retry)?.must_refuse_state("expired"))?;
    fleet.ensure_all_gateways(&modern.sent)?;
    ensure_nothing_repaired(&fleet)?;
    Ok("a late answer is refused in both eras".into())
}

fn diagnose(client: &mut Client) -> Result<Value> {
    client.call(DIAGNOSE, json!({ "host": HOST }))?.data()
}

fn the_desk_that_said(fleet: &Fleet<'_>, words: &str) -> Result<usize> {
    match fleet.desks_that_said(words)?[..] {
        [desk] => Ok(desk),
        ref desks => bail!("expected {words:?} once, and desks {desks:?} said it"),
    }
}

fn ensure_nothing_repaired(fleet: &Fleet<'_>) -> Result<()> {
    ensure!(fleet.desks_that_said("repaired")?.is_empty(), "a refused retry ran");
    Ok(())
}
