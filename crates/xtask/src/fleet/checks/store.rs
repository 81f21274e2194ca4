//! The store on PostgreSQL: its first start, its outages, and its own tests.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::era::Era;
use crate::fleet::client::Client;
use crate::fleet::cluster::{CheckEnv, Fleet, Instance, RESET, SEARCH};
use crate::process;
use crate::workspace::cargo;

pub(super) fn migration(env: &CheckEnv) -> Result<String> {
    let mut fleet = Fleet::without_gateways(env, Era::Modern)?;
    let query = |sql| env.postgres.query(&fleet.database, sql);
    let tables = query("SELECT tablename FROM pg_tables WHERE schemaname = 'trunkline'")?;
    ensure!(tables.is_empty(), "the database already has {tables}");
    let before = env.postgres.log()?.len();
    env.postgres.pause_during(|| fleet.gateways.iter_mut().try_for_each(Instance::launch))?;
    fleet.gateways.iter_mut().try_for_each(Instance::wait_for_ready)?;

    let log = env.postgres.log()?.split_off(before);
    let migrations = log.matches("CREATE TABLE tokens").count();
    ensure!(migrations == 1 && !log.contains("ERROR:"), "{migrations} migrations:\n{log}");
    let rows = query("SELECT (SELECT count(*) FROM trunkline_schema), count(*) FROM members")?;
    ensure!(rows.trim() == "1|3", "versions and members in the store: {rows}");
    Ok("3 gateways, 1 migration".into())
}

pub(super) fn outage(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let token = fleet.token("ada", "helpdesk")?;
    let mut modern = fleet.client(Era::Modern, &token)?;
    let mut legacy = fleet.client(Era::Legacy, &token)?;
    let confirmed = modern.approval_of(RESET, json!({ "user": "bob" }))?;
    let admin = legacy.call_request(RESET, json!({ "user": "admin1" }));

    env.postgres.stop();
    // A gateway remembers a token for a second.
    sleep(Duration::from_secs(2));
    let mut refusals = BTreeSet::new();
    for (client, request) in [(&mut modern, &confirmed), (&mut legacy, &admin)] {
        for _ in 0..3 {
            let mut response = client.post(request)?;
            let (status, text) = (response.status(), response.text()?);
            ensure!(status == 503, "without PostgreSQL, a call got {status}: {text}");
            refusals.insert(text);
        }
    }

    env.postgres.start()?;
    wait_for_service(&fleet, &mut modern)?;
    modern.exchange(&confirmed)?.must_be("ok", "bob").context("a confirmation from before")?;
    legacy.exchange(&admin)?.must_be("input_required", "security").context("an older session")?;
    let resets = fleet.resets()?;
    ensure!(resets == ["bob"], "the desks reset {resets:?}");
    fleet.verify_logs()?;
    for gateway in &fleet.gateways {
        let log = gateway.log()?;
        ensure!(log.to_lowercase().contains("refused"), "a log doesn't give the cause:\n{log}");
    }
    ensure!(refusals.iter().all(|it| it.contains("store")), "no cause is named in {refusals:?}");
    Ok("503 with the cause, and then service from all 3 gateways".into())
}

fn wait_for_service(fleet: &Fleet, client: &mut Client) -> Result<()> {
    let search =
        |it: &mut Client| Ok(it.call(SEARCH, json!({ "query": "vpn" }))?.outcome() == "ok");
    fleet.wait_for_all_gateways(client, search)
}

pub(super) fn through_pgbouncer(env: &CheckEnv) -> Result<String> {
    let mut fleet = Fleet::without_gateways(env, Era::Modern)?;
    let (pooler, url) = env.postgres.pooler(env, &fleet.database)?;
    for gateway in &mut fleet.gateways {
        gateway.command.env("DATABASE_URL", &url);
    }
    fleet.database = url;
    let fleet = fleet.with_gateways()?;

    let mut client = fleet.client(Era::Modern, &fleet.token("ada", "helpdesk")?)?;
    wait_for_service(&fleet, &mut client)?;
    let confirmed = client.approval_of(RESET, json!({ "user": "bob" }))?;
    client.exchange(&confirmed)?.must_be("ok", "bob")?;
    ensure!(client.exchange(&confirmed)?.outcome() != "ok", "a confirmation was used twice");
    let resets = fleet.resets()?;
    ensure!(resets == ["bob"], "the desks reset {resets:?}");
    fleet.verify_logs()?;
    let logins = pooler.stderr()?.matches("login attempt").count();
    ensure!(logins > 3, "PgBouncer saw {logins} logins");
    Ok(format!("a migration, tokens, a confirmation and checkpoints, over {logins} connections"))
}

pub(super) fn another_secret(env: &CheckEnv) -> Result<String> {
    const WARNING: &str = "different secret";
    let mut fleet = Fleet::start(env, Era::Modern)?;
    let changed = &mut fleet.gateways[2];
    changed.stop()?;
    ensure!(!changed.log()?.contains(WARNING), "gateways with one secret were reported");
    changed.command.env("TRUNKLINE_SECRET", "not the secret that the other two have");
    changed.launch()?;
    fleet.gateways.iter_mut().try_for_each(|it| it.process()?.wait_for_log(WARNING))?;
    Ok("all 3 gateways report it".into())
}

pub(super) fn tests(env: &CheckEnv) -> Result<String> {
    let mut tests = cargo();
    tests.args(["test", "--workspace", "--lib", "--test", "it", "--", "store"]);
    tests.env("TRUNKLINE_TEST_POSTGRES", env.postgres.url("postgres"));
    let report = process::output(&mut tests, &env.dir.join("tests"))?;
    let passed = report.lines().filter(|line| line.ends_with("... ok")).count();
    let log = env.postgres.log()?;
    let is_creation = |it: &&str| it.contains("CREATE DATABASE") && it.contains("trunkline_test_");
    let databases = log.lines().filter(is_creation).count();
    ensure!(databases > 0, "{passed} tests passed, and none made a database on PostgreSQL");
    Ok(format!("{passed} tests, with {databases} databases"))
}
