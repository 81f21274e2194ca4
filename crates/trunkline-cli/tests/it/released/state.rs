//! The store, the secret and the audit log.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection, Executor};

use super::fixture;
use crate::support::{Finished, Home, assert_has, http};

const RECORDS: u64 = 22;
const CHAINS: u64 = 9;

#[tokio::main(flavor = "current_thread")]
async fn gateway_home() -> Home {
    let home = Home::released(&["gateway"]);
    sqlx::any::install_default_drivers();
    let url = format!("sqlite:{}", home.path("state/store.sqlite").display());
    let mut store = AnyConnection::connect(&url).await.unwrap();
    let put_off = include_str!("../../released/put_off_expiry.sql");
    store.execute(put_off).await.unwrap();
    store.close().await.unwrap();
    home
}

fn run(home: &Home, line: &str) -> Finished {
    home.run(&format!("trunkline {line} --state state"))
}

fn credential(home: &Home, name: &str) -> String {
    let credentials: Value = serde_json::from_str(&home.read("credentials.json")).unwrap();
    credentials[name].as_str().unwrap().into()
}

/// Today's report has every record and member that the release printed, and may have more members.
#[track_caller]
fn assert_prints_as_released(home: &Home, line: &str, printed: &str) {
    let records = |text: &str| -> Vec<Value> {
        let values = serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap);
        values.flat_map(|it: Value| it.as_array().cloned().unwrap_or_else(|| vec![it])).collect()
    };
    let then = records(&fs::read_to_string(fixture(printed)).unwrap());
    let now = records(&run(home, line).exits(0).stdout);
    assert_eq!(now.len(), then.len(), "{now:#?}");
    for (now, then) in now.iter().zip(&then) {
        for (key, value) in then.as_object().unwrap() {
            match key.as_str() {
                "expires" => assert!(now[key].is_string(), "{now}"),
                _ => assert_eq!(now[key], *value, "{key} of {now}"),
            }
        }
    }
}

#[test]
fn tokens_and_sessions_sign_in_unless_they_were_revoked() {
    let home = gateway_home();
    assert_prints_as_released(&home, "token list --json", "printed/tokens.json");
    let (_gateway, url) = home.listen("trunkline serve --state state");
    let find = |user| {
        let token = credential(&home, user);
        run(&home, &format!("call notes__find title=a limit=1 --json --url {url} --token {token}"))
    };
    find("ada").outcome("ok", 0);
    find("bob").outcome("auth", 5);

    let origin = url.strip_suffix("/mcp").unwrap();
    let (port, session) = (origin.rsplit(':').next().unwrap(), credential(&home, "session"));
    let cookie = format!("Cookie: trunkline_session_{port}={session}\r\n");
    let page = http::send("GET", &format!("{origin}/console/approvals"), &cookie, "");
    assert_eq!(page.status, 200, "{page:?}");
    assert_has!(page.body, "<b>sam</b>", "notes/erase");
}

#[test]
fn each_request_for_approval_still_decides_its_call() {
    let home = gateway_home();
    assert_prints_as_released(&home, "approvals list --json", "printed/approvals.json");
    let pending = run(&home, "approvals list --json").json()[0]["id"].as_str().unwrap().to_owned();
    let (_gateway, url) = home.listen("trunkline serve --state state");
    let (ada, sam) = (credential(&home, "ada"), credential(&home, "sam"));
    let erase = |title: &str| {
        run(&home, &format!("call notes__erase title={title} --json --url {url} --token {ada}"))
    };
    erase("granted").outcome("ok", 0);
    erase("granted").outcome("input_required", 1);
    erase("used").outcome("input_required", 1);
    assert_has!(erase("denied").outcome("denied", 5)["error"], "sam", "Ask in person");
    assert_has!(erase("pending password=hunter2").outcome("input_required", 1)["error"], pending);
    run(&home, &format!("approvals approve {pending} --token {sam}")).exits(0);
    erase("pending password=hunter2").outcome("ok", 0);
}

#[test]
fn the_audit_log_verifies_with_its_secret_and_is_added_to() {
    let home = gateway_home();
    assert_prints_as_released(&home, "audit show --events --json", "printed/audit.jsonl");
    let report = run(&home, "audit verify --json").exits(0).json();
    assert_eq!([&report["chains"], &report["records"]], [CHAINS, RECORDS]);
    assert_eq!(report["without_checkpoint"], json!([]));

    let (gateway, url) = home.listen("trunkline serve --state state");
    let token = credential(&home, "ada");
    run(&home, &format!("call notes__find title=new limit=1 --url {url} --token {token}")).exits(0);
    gateway.signal(Signal::TERM);
    gateway.wait().exits(0);
    let report = run(&home, "audit verify --json").exits(0).json();
    assert!(report["records"].as_u64() >= Some(RECORDS + 2), "{report}");
    assert_has!(run(&home, "audit show --json").exits(0).stdout, "\"plans\"", "\"new\"");
    assert_eq!(
        home.read("state/secret"),
        fs::read_to_string(fixture("gateway/state/secret")).unwrap()
    );
}

#[test]
fn the_stores_checkpoints_still_show_a_cut_tail() {
    let home = gateway_home();
    let file = "state/audit/20261231T173138Z-9186e10229a0.000000000001.jsonl";
    home.write(file, home.read(file).split_inclusive('\n').take(4).collect::<String>());
    let report = run(&home, "audit verify --json").exits(1).json();
    assert_eq!(report["problems"][0]["damage"], "tail_cut");
}
