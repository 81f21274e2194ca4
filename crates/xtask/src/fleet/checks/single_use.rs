//! An approval or a confirmation runs its call once, even if several gateways get it at once.

use std::sync::Barrier;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::era::{ERAS, Era};
use crate::fleet::client::{Client, Reply};
use crate::fleet::cluster::tools::RESET;
use crate::fleet::cluster::{CheckEnv, Fleet};

const USES: usize = 50;

pub(super) fn approval(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let (token, admin) = (fleet.token("ada", "helpdesk")?, json!({ "user": "admin1" }));
    fleet.client(Era::Modern, &token)?.call(RESET, admin.clone())?.must_be("input_required", "")?;
    fleet.approve_pending()?;
    let uses = (0..USES).map(|index| {
        let client = fleet.client(ERAS[index % 2], &token)?;
        Ok((client.call_request(RESET, admin.clone()), client))
    });
    for loser in race(&fleet, uses.collect::<Result<_>>()?, "admin1")? {
        loser.must_be("input_required", "waits for approval")?;
    }
    Ok(format!("1 of {USES} uses ran, from both eras over 3 gateways"))
}

pub(super) fn confirmation(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let mut client = fleet.client(Era::Modern, &fleet.token("ada", "helpdesk")?)?;
    let retry = client.approval_of(RESET, json!({ "user": "bob" }))?;
    for loser in race(&fleet, vec![(retry, client); USES], "bob")? {
        loser.must_refuse_state("already used")?;
    }
    Ok(format!("1 of {USES} uses ran, over 3 gateways"))
}

/// Sends the requests at once. Exactly one must reset `user`, and the others' answers are returned.
fn race(fleet: &Fleet, mut uses: Vec<(Value, Client)>, user: &str) -> Result<Vec<Reply>> {
    let start = Barrier::new(uses.len());
    let answers = thread::scope(|scope| {
        let send = |(request, client): &mut (Value, Client)| {
            client.sent.clear();
            start.wait();
            client.exchange(request)
        };
        let threads: Vec<_> = uses.iter_mut().map(|it| scope.spawn(move || send(it))).collect();
        let answers = threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a panic"))?);
        answers.collect::<Result<Vec<_>>>()
    })?;
    let requests: Vec<_> = uses.into_iter().flat_map(|(_, client)| client.sent).collect();
    fleet.ensure_all_gateways(&requests)?;
    let (winners, losers): (Vec<_>, _) = answers.into_iter().partition(|it| it.outcome() == "ok");
    let resets = fleet.resets()?;
    ensure!(winners.len() == 1 && resets == [user], "{} succeeded: {resets:?}", winners.len());
    Ok(losers)
}
