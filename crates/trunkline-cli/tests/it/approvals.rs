//! `trunkline approvals`, on requests that a gateway in this process opens.

use std::sync::Arc;

use serde_json::json;
use trunkline::Outcome;
use trunkline::client::Target;
use trunkline::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use trunkline::model::ToolOutput;
use trunkline::wire::{Object, Raw, Reply, Request, method};
use trunkline_config::{Config, ServerConfig, Transport, state_dir};
use trunkline_gateway::{Gateway, State};

use crate::support::{Finished, Home, assert_has};

const ADMIN: &str = r#"{"user": "admin1"}"#;

/// Its one tool takes any arguments.
struct Desk;

impl Endpoint for Desk {
    fn call(&self, request: Request, _: Caller) -> BoxFuture<'_, trunkline::Result<Reply>> {
        let result = match request.method() {
            method::DISCOVER => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            method::LIST_TOOLS => {
                json!({"tools": [{"name": "reset_password", "inputSchema": {"type": "object"}}]})
            }
            _ => json!({"content": []}),
        };
        Box::pin(async { Ok(Reply::complete(Raw::from(result).object().unwrap())) })
    }
}

/// The outcome and the text of Ada's call, which `security` must approve.
#[tokio::main(flavor = "current_thread")]
async fn call(home: &Home, arguments: &str) -> (Outcome, String) {
    home.write("gateway.cedar", r#"@approval("security") permit (principal, action, resource);"#);
    home.write("gateway.toml", "policy.file = 'gateway.cedar'");
    let mut config = Config::load(&home.path("gateway.toml")).unwrap();
    let desk = Transport::supplied(|| Target::from(Arc::new(Desk) as Arc<dyn Endpoint>));
    config.servers.push(ServerConfig::new("desk", desk));
    let state = State::open(&state_dir(Some(&home.path("state"))).unwrap(), &config).await.unwrap();
    let gateway = Gateway::start(config, &state).await.unwrap();
    gateway.settled().await;
    let request = Request::call_tool("reset_password", Raw::parse(arguments).unwrap());
    let ada = Caller::new(Principal::new("ada", []));
    let reply = gateway.endpoint(Some("desk")).unwrap().call(request, ada).await.unwrap();
    gateway.shutdown().await;
    (reply.outcome(), ToolOutput::from(Object::from(reply)).text())
}

/// The id of the request that the call waits for.
fn pending(home: &Home, arguments: &str) -> String {
    let (outcome, text) = call(home, arguments);
    assert_eq!(outcome, Outcome::InputRequired, "{text}");
    text.split("approval ").nth(1).unwrap().split(' ').next().unwrap().into()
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
    assert_eq!(call(&home, ADMIN).0, Outcome::Ok);
    let ran = run(&home, "audit show --outcome ok --json").exits(0).json();
    assert_eq!([&ran["approval"], &ran["approvers"]], [&json!(id), &json!(["sam"])]);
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
    let text = format!("Denied: \"sam\" turned down approval {id}. Their note: Later");
    assert_eq!(call(&home, ADMIN), (Outcome::Denied, text));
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
