//! `trunkline approvals`, on requests that this process opens as a gateway does.

use std::time::Duration;

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline_config::{Config, state_dir};
use trunkline_gateway::State;
use trunkline_gateway::store::{ApprovalRequest, Claim};

use crate::support::{Finished, Home, assert_has};

const ADMIN: &str = r#"{"user": "admin1"}"#;

/// Ada's call, which `security` must approve.
#[tokio::main(flavor = "current_thread")]
async fn claim(home: &Home, arguments: &str) -> Claim {
    let dir = state_dir(Some(&home.path("state"))).unwrap();
    let state = State::open(&dir, &Config::default()).await.unwrap();
    let request = ApprovalRequest {
        principal: &Principal::new("ada", []),
        server: "desk",
        method: "tools/call",
        name: "reset_password",
        arguments: Some(&Raw::parse(arguments).unwrap()),
        digest: [0; 32],
        groups: &["security".into()],
        lifetime: Duration::from_secs(3600),
    };
    state.store().claim_approval(&request).await.unwrap()
}

fn pending(home: &Home, arguments: &str) -> String {
    match claim(home, arguments) {
        Claim::Pending { id, .. } => id,
        other => panic!("{other:?}"),
    }
}

fn run(home: &Home, line: &str) -> Finished {
    home.run(&format!("trunkline {line} --state state"))
}

fn token(home: &Home, user: &str, group: &str) -> String {
    run(home, &format!("token create {user} --group {group}")).exits(0).stdout.trim().into()
}

#[test]
fn an_approved_call_runs_once() {
    let home = Home::new();
    assert_eq!(run(&home, "approvals list --json").exits(0).json(), json!([]));
    let (id, sam) = (pending(&home, ADMIN), token(&home, "sam", "security"));
    let listed = run(&home, "approvals list --json").exits(0).json();
    assert_eq!(
        json!(["id", "principal", "tool", "arguments", "status"].map(|key| &listed[0][key])),
        json!([id, "ada", "desk/reset_password", { "user": "admin1" }, "pending"]),
    );

    let approved = run(&home, &format!("approvals approve {id} --token {sam}")).exits(0);
    assert_has!(approved.stdout, format!("{id}  approved"), "desk/reset_password", ADMIN, "sam");
    assert_eq!(claim(&home, ADMIN), Claim::Approved { id, approvers: vec!["sam".into()] });
    pending(&home, ADMIN);
    let listed = run(&home, "approvals list --json").exits(0).json();
    assert_eq!([&listed[0]["status"], &listed[1]["status"]], ["pending", "used"]);
}

#[test]
fn a_denial_takes_its_token_from_the_environment() {
    let home = Home::new();
    let (id, sam) = (pending(&home, ADMIN), token(&home, "sam", "security"));
    let deny = format!("trunkline approvals deny {id} --state state --json --note Later");
    assert_has!(home.run(&deny).exits(2).stderr, "--token");
    let denied = home.run(&format!("env TRUNKLINE_TOKEN={sam} {deny}")).exits(0).json();
    assert_eq!([&denied["status"], &denied["denied_by"]], ["denied", "sam"]);
    assert_eq!(
        claim(&home, ADMIN),
        Claim::Denied { id, by: "sam".into(), note: Some("Later".into()) }
    );
}

#[test]
fn only_someone_else_in_the_group_approves() {
    let home = Home::new();
    let id = pending(&home, ADMIN);
    let revoked = token(&home, "sam", "security");
    run(&home, "token revoke sam").exits(0);
    for (token, outcome) in [
        (token(&home, "ada", "security"), "denied"),
        (token(&home, "eve", "helpdesk"), "denied"),
        (revoked, "auth"),
        ("no-token-at-all".into(), "auth"),
    ] {
        let refused = run(&home, &format!("approvals approve {id} --token {token} --json"));
        assert!(!format!("{refused:?}").contains(&token));
        refused.outcome(outcome, 5);
    }
    assert_eq!(pending(&home, ADMIN), id);
    let log = home.run("grep -rh decision_refused state/audit").exits(0).stdout;
    assert_eq!(log.lines().count(), 4, "{log}");
    assert_has!(log, r#""approver":"ada""#, r#""approver":"eve""#, "expired or revoked");
    assert!(!log.contains("no-token-at-all"), "{log}");
}

#[test]
fn the_approver_sees_the_exact_arguments_with_nothing_hidden() {
    let home = Home::new();
    pending(
        &home,
        "{\"user\":\r\n\"a\u{202e}b\u{9b}\\u001b[2J\\n\", \"n\": 10000000000000000000001}",
    );
    let exact = r#"{"user":  "a\u202eb\u009b\u001b[2J\n", "n": 10000000000000000000001}"#;
    for line in ["approvals list", "approvals list --json"] {
        assert_has!(run(&home, line).exits(0).stdout, exact);
    }
}

#[test]
fn tokens_and_decisions_are_audited_without_their_secrets() {
    let home = Home::new();
    let id = pending(&home, r#"{"password": "hunter2"}"#);
    let sam = token(&home, "sam", "security");
    for decision in ["approve", "deny"] {
        run(&home, &format!("approvals {decision} {id} --token {sam}")).exits(0);
    }
    run(&home, &format!("token revoke {sam}")).exits(0);
    let files = std::fs::read_dir(home.path("state/audit")).unwrap();
    let log: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_has!(log, "token_created", "token_revoked", "approval_granted", "approval_denied");
    assert_has!(log, id, r#""approver":"sam""#);
    assert!(!log.contains(&sam) && !log.contains("hunter2"), "{log}");
}
