//! Eight clients that call without pause, half of each era, while a check disturbs the fleet.
//!
//! In each round a client resets a password, which half of them must confirm, diagnoses a computer,
//! and approves its repair. The round's name is the user and the computer, and is never used again.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use super::client::{Client, Reply};
use super::cluster::{DIAGNOSE, Fleet, REMEDIATE, RESET};
use crate::era::{ERAS, Era};
use crate::process::{TIMEOUT, wait_for};

const CLIENTS: usize = 8;
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Load {
    good_rounds: [AtomicUsize; CLIENTS],
    should_stop: AtomicBool,
}

pub(super) struct Call {
    pub(super) tool: &'static str,
    pub(super) round: String,
    pub(super) began: Instant,
    /// The ids of its requests, preceded for a legacy client by that of `initialize`.
    pub(super) requests: Vec<u64>,
    pub(super) failure: Option<String>,
}

/// Runs `disturb` under load, which must succeed before and after it. Returns every call.
pub(super) fn during<T>(
    fleet: &mut Fleet,
    disturb: impl FnOnce(&mut Fleet, &Load) -> Result<T>,
) -> Result<(T, Vec<Call>)> {
    let users = [(fleet.token("ada", "helpdesk")?, true), (fleet.token("cron", "scripts")?, false)];
    let mut callers = Vec::new();
    for index in 0..CLIENTS {
        let (token, confirms) = &users[index / 2 % 2];
        let client = fleet.client(ERAS[index % 2], token)?;
        callers.push(Caller { index, client, confirms: *confirms, calls: Vec::new() });
    }
    let load = Load::default();
    let result = thread::scope(|scope| {
        for caller in &mut callers {
            scope.spawn(|| caller.keep_calling(&load));
        }
        let result = load.wait_for_progress().and_then(|()| disturb(fleet, &load));
        let result = result.and_then(|value| load.wait_for_progress().map(|()| value));
        load.should_stop.store(true, Relaxed);
        result
    });
    let calls: Vec<_> = callers.into_iter().flat_map(|caller| caller.calls).collect();
    match result {
        Ok(value) => Ok((value, calls)),
        Err(error) => Err(anyhow!("{error:#}\n{}", failures(calls.iter()))),
    }
}

/// Describes the first few failed calls, one on each line.
pub(super) fn failures<'a>(calls: impl Iterator<Item = &'a Call>) -> String {
    let line = |Call { tool, round, requests, failure, .. }: &Call| {
        Some(format!("{tool} of {round}, requests {requests:?}: {}", failure.as_ref()?))
    };
    calls.filter_map(line).take(8).collect::<Vec<_>>().join("\n")
}

impl Load {
    /// Waits until every client has done a whole round that began after now.
    pub(super) fn wait_for_progress(&self) -> Result<()> {
        let goals = self.good_rounds.each_ref().map(|rounds| rounds.load(Relaxed) + 2);
        let is_done =
            || self.good_rounds.iter().zip(goals).all(|(it, goal)| it.load(Relaxed) >= goal);
        wait_for(TIMEOUT, || Ok(is_done().then_some(())))?.context("a client gets no service")
    }
}

struct Caller {
    index: usize,
    client: Client,
    confirms: bool,
    calls: Vec<Call>,
}

impl Caller {
    fn keep_calling(&mut self, load: &Load) {
        for number in (1..).take_while(|_| !load.should_stop.load(Relaxed)) {
            match self.round(&format!("{}-{}-{number}", self.client.era, self.index)) {
                Some(()) => _ = load.good_rounds[self.index].fetch_add(1, Relaxed),
                None => thread::sleep(RETRY_DELAY),
            }
        }
    }

    fn round(&mut self, name: &str) -> Option<()> {
        let (user, confirms) = (json!({ "user": name }), self.confirms);
        self.record(RESET, name, name, |client| match confirms {
            true => Ok(client.call_eliciting(RESET, user, || Ok(true))?.0),
            false => client.call(RESET, user),
        })?;
        let host = json!({ "host": name });
        let diagnosis = self.record(DIAGNOSE, name, "handle", |it| it.call(DIAGNOSE, host))?;
        let handle = diagnosis.data().ok()?;
        let repair = |it: &mut Client| Ok(it.call_eliciting(REMEDIATE, handle, || Ok(true))?.0);
        self.record(REMEDIATE, name, name, repair).map(drop)
    }

    fn record(
        &mut self,
        tool: &'static str,
        round: &str,
        expected: &str,
        call: impl FnOnce(&mut Client) -> Result<Reply>,
    ) -> Option<Reply> {
        self.client.sent.truncate(usize::from(self.client.era == Era::Legacy));
        let began = Instant::now();
        let answer = call(&mut self.client);
        let answer = answer.and_then(|it| it.must_be("ok", expected).map(drop).map(|()| it));
        let failure = answer.as_ref().err().map(|error| format!("{error:#}"));
        let requests = self.client.sent.clone();
        self.calls.push(Call { tool, round: round.into(), began, requests, failure });
        answer.ok()
    }
}
