//! The policy and the tokens hold at whichever gateway a request comes to. An approval or a
//! confirmation runs its call once, even if several gateways get it at once.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::era::{ERAS, Era};
use crate::fleet::client::{Client, Reply};
use crate::fleet::cluster::{CheckEnv, Fleet, RESET, SEARCH, STATE_DIRS};
use crate::process::{TIMEOUT, wait_for};

/// How many requests race to use one approval or confirmation.
const USES: usize = 50;

pub(super) fn decisions(env: &CheckEnv, era: Era, desks: Era) -> Result<String> {
    let fleet = Fleet::start(env, desks)?;
    let mut anonymous = Client::new(fleet.nginx.address, era, "");
    let first_request = anonymous.first_request();
    ensure_unauthorized(&fleet, &mut anonymous, &first_request)?;
    outsider(&mut fleet.client(era, &fleet.token("eve", "sales")?)?)?;

    let user = |name| json!({ "user": name });
    let mut ada = fleet.client(era, &fleet.token("ada", "helpdesk")?)?;
    let (answer, question) = ada.call_eliciting(RESET, user("bob"), || Ok(true))?;
    answer.must_be("ok", "bob")?;
    ensure!(question.contains("bob"), "the question was {question:?}");
    ada.call_eliciting(RESET, user("carl"), || Ok(false))?
        .0
        .must_be("denied", "did not approve")?;
    ada.call(RESET, user("admin1"))?.must_be("input_required", "security")?;
    fleet.approve_pending()?;
    ada.call(RESET, user("admin1"))?.must_be("ok", "admin1")?;
    ada.call(RESET, user("ceo"))?.must_be("denied", "Executive accounts are reset in person.")?;
    fleet.ensure_all_gateways(&ada.sent)?;

    let resets = fleet.resets()?;
    ensure!(resets == ["bob", "admin1"], "the desks reset {resets:?}");
    let chains = ensure_audited(&fleet)?;
    Ok(format!("2 of 5 resets ran; {} records in {chains} chains", fleet.verify_logs()?))
}

fn outsider(eve: &mut Client) -> Result<()> {
    const NO_TOOL: &str = "desk__reset_passport";
    let tools = eve.tools()?;
    let has = |name| tools.iter().any(|tool| tool == name);
    ensure!(has(SEARCH) && !has(RESET), "an outsider sees {tools:?}");
    let mut refusal = |tool| -> Result<String> {
        let answer = eve.call(tool, json!({ "user": "dora" }))?;
        ensure!(answer.0["error"]["code"] == -32602, "{tool} got {answer}");
        Ok(answer.0["error"].to_string().replace(tool, "TOOL"))
    };
    let (hidden, absent) = (refusal(RESET)?, refusal(NO_TOOL)?);
    ensure!(hidden == absent, "a hidden tool gets {hidden}, and an absent one {absent}");
    Ok(())
}

/// Checks the merged audit log, and returns how many hash chains it has.
fn ensure_audited(fleet: &Fleet) -> Result<usize> {
    let reset = |principal, user, outcome| json!({ "/principal": principal, "/name": "reset_password", "/arguments/user": user, "/outcome": outcome });
    let wanted = [
        json!({ "/outcome": "auth" }),
        json!({ "/principal": "eve", "/outcome": "unknown_tool" }),
        reset("ada", "bob", "ok"),
        reset("ada", "carl", "denied"),
        reset("ada", "admin1", "input_required"),
        reset("ada", "admin1", "ok"),
        reset("ada", "ceo", "denied"),
    ];
    let fits = |line: &Value, fields: &Value| {
        fields.as_object().into_iter().flatten().all(|(at, it)| line.pointer(at) == Some(it))
    };
    let mut shown = String::new();
    // An outcome is written a moment after its answer.
    let chains = wait_for(TIMEOUT, || {
        shown = fleet.run_command(&[&["audit", "show", "--json"][..], &STATE_DIRS].concat())?;
        let lines = shown.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        let mut rest = lines.iter();
        let is_complete = wanted.iter().all(|fields| rest.any(|line| fits(line, fields)));
        let chains = BTreeSet::from_iter(lines.iter().filter_map(|line| line["chain"].as_str()));
        Ok(is_complete.then_some(chains.len()))
    });
    chains?.with_context(|| format!("expected in this order {}, got\n{shown}", json!(wanted)))
}

pub(super) fn revocation(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let token = fleet.token("ada", "helpdesk")?;
    let mut clients =
        ERAS.iter().map(|era| fleet.client(*era, &token)).collect::<Result<Vec<_>>>()?;
    for client in &mut clients {
        client.sent.clear();
        for _ in 0..3 {
            client.call(SEARCH, json!({ "query": "vpn" }))?.must_be("ok", "VPN")?;
        }
        fleet.ensure_all_gateways(&client.sent)?;
    }
    fleet.run_command(&["token", "revoke", "ada"])?;
    // The longest that a revocation may take to reach a gateway.
    sleep(Duration::from_secs(2));
    for client in &mut clients {
        let search = client.call_request(SEARCH, json!({ "query": "vpn" }));
        ensure_unauthorized(&fleet, client, &search)?;
    }
    Ok("all 3 gateways refuse the token, in an open session too".into())
}

fn ensure_unauthorized(fleet: &Fleet, client: &mut Client, request: &Value) -> Result<()> {
    client.sent.clear();
    for _ in 0..3 {
        let response = client.post(request)?;
        let is_challenge =
            response.status() == 401 && response.header("WWW-Authenticate").is_some();
        ensure!(is_challenge, "expected 401 with a challenge, got {}", response.first_line());
    }
    fleet.ensure_all_gateways(&client.sent)
}

pub(super) fn single_use_approval(env: &CheckEnv) -> Result<String> {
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

pub(super) fn single_use_confirmation(env: &CheckEnv) -> Result<String> {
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
