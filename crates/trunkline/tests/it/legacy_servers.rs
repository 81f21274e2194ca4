//! A server of an older revision, used through a connection as if it were modern.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Call, Caller, Endpoint, Event, Principal};
use trunkline::model::{Capabilities, Filter, Level};
use trunkline::wire::{Notification, Object, Reply, Request};
use trunkline::{Answer, AskKind, Era, Outcome, Result};

use crate::peer::Peer;

fn answering() -> Capabilities {
    Capabilities::answering(&[AskKind::Form, AskKind::Url, AskKind::Roots])
}

async fn connect(shared: bool) -> (Peer, Connection) {
    let (mut server, target) = Peer::server();
    let connector =
        Connector::new(target).era(Era::Legacy).capabilities(answering()).shared(shared);
    let greeting = async {
        let hello = server.expect("initialize").await;
        assert_eq!(hello["params"]["capabilities"].get("elicitation").is_none(), shared);
        let capabilities = json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {}});
        server
            .answer(&hello, json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}))
            .await;
        server.expect("notifications/initialized").await;
    };
    let (connection, ()) = tokio::join!(connector.connect(), greeting);
    (server, connection.unwrap())
}

fn tool(name: &str) -> Request {
    let mut request = Request::call_tool(name, Object::new());
    request.set_capabilities(answering());
    request
}

fn send_as(
    principal: Principal,
    connection: &Connection,
    request: Request,
) -> JoinHandle<Result<Reply>> {
    let connection = connection.clone();
    tokio::spawn(async move { connection.call(request, Caller::new(principal)).await })
}

fn send(connection: &Connection, request: Request) -> JoinHandle<Result<Reply>> {
    send_as(Principal::local(), connection, request)
}

fn retry(mut request: Request, asked: &Reply, answer: Answer) -> Request {
    let (key, _) = asked.asks().unwrap().remove(0);
    request.params_mut().insert("inputResponses", Object::new().with(key, answer));
    if let Some(state) = asked.get("requestState") {
        request.params_mut().insert("requestState", state.clone());
    }
    request
}

fn form(id: u32) -> Value {
    let schema =
        json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    json!({"id": id, "method": "elicitation/create", "params": {"message": format!("Q{id}"), "requestedSchema": schema}})
}

/// Makes the call, and has the server ask in the middle of it.
async fn parked(
    server: &mut Peer,
    connection: &Connection,
    request: Request,
    id: u32,
) -> (Value, Reply) {
    let called = send(connection, request.clone());
    let upstream = server.expect(request.method()).await;
    server.send(form(id)).await;
    (upstream, called.await.unwrap().unwrap())
}

fn ada() -> Answer {
    Answer::form(json!({"name": "Ada"}))
}

async fn notification(call: &mut Call) -> Notification {
    match call.next().await {
        Event::Notification(notification) => notification,
        Event::Done(result) => panic!("{result:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn reserved_keys_stay_behind_and_results_gain_what_is_now_required() {
    let (mut server, connection) = connect(false).await;
    let mut request = Request::new("tools/list", Object::new());
    request.meta_mut().insert("traceparent", "00-1-2-01");
    let listed = send(&connection, request);
    let upstream = server.expect("tools/list").await;
    assert_eq!(upstream["params"], json!({"_meta": {"traceparent": "00-1-2-01"}}));
    server.answer(&upstream, json!({"tools": []})).await;
    let expected =
        json!({"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
    assert_eq!(json!(listed.await.unwrap().unwrap()), expected);

    let read = send(&connection, Request::read_resource("note://2"));
    let upstream = server.expect("resources/read").await;
    server.refuse(&upstream, -32002, json!(null)).await;
    let error = read.await.unwrap().unwrap_err();
    assert_eq!((error.code(), error.outcome()), (Some(-32602), Outcome::UnknownTool));
    assert_eq!(error.data().unwrap().json(), r#"{"uri":"note://2"}"#);
}

#[tokio::test(start_paused = true)]
async fn an_ask_parks_a_call_a_get_or_a_read_and_the_retry_resumes_it() {
    let (mut server, connection) = connect(false).await;
    for mut request in
        [tool("t"), Request::get_prompt("p", Object::new()), Request::read_resource("r:1")]
    {
        request.set_capabilities(answering());
        let (upstream, asked) = parked(&mut server, &connection, request.clone(), 0).await;
        let unfitting = retry(request.clone(), &asked, Answer::form(json!({})));
        let asked = send(&connection, unfitting).await.unwrap().unwrap();
        assert_eq!(asked.asks().unwrap()[0].1.message(), "Q0");

        let fitting = retry(request, &asked, ada());
        let resumed = send(&connection, fitting.clone());
        assert_eq!(server.next().await, json!({"jsonrpc": "2.0", "id": 0, "result": ada()}));
        server.answer(&upstream, json!({"done": true})).await;
        assert!(resumed.await.unwrap().unwrap().is_true("done"));
        assert_eq!(send(&connection, fitting).await.unwrap().unwrap_err().code(), Some(-32602));
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_is_for_its_own_request_and_principal_until_it_expires() {
    let (mut server, connection) = connect(false).await;
    let (upstream, asked) = parked(&mut server, &connection, tool("t"), 0).await;
    let (bob, own) = (Principal::new("bob", []), retry(tool("t"), &asked, ada()));
    for misused in [
        send(&connection, retry(tool("other"), &asked, ada())),
        send_as(bob, &connection, own.clone()),
    ] {
        assert!(misused.await.unwrap().unwrap_err().message().starts_with("Invalid requestState"));
    }
    server.expect_silence().await;

    tokio::time::sleep(Duration::from_secs(600)).await;
    let messages = [server.next().await, server.next().await];
    assert!(messages.iter().any(|it| it["result"]["action"] == "cancel"), "{messages:?}");
    assert!(messages.iter().any(|it| it["params"]["requestId"] == upstream["id"]), "{messages:?}");
    assert_eq!(send(&connection, own).await.unwrap().unwrap_err().code(), Some(-32602));
}

#[tokio::test(start_paused = true)]
async fn a_second_call_gets_its_own_ask_while_the_first_is_parked() {
    let (mut server, connection) = connect(false).await;
    let (_, first) = parked(&mut server, &connection, tool("a"), 1).await;
    let (_, second) = parked(&mut server, &connection, tool("b"), 2).await;
    assert_eq!(
        [first, second].map(|it| it.asks().unwrap()[0].1.message().into_owned()),
        ["Q1", "Q2"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_ask_passes_over_an_older_call_whose_client_takes_none() {
    let (mut server, connection) = connect(false).await;
    let bystander = send(&connection, Request::call_tool("slow", Object::new()));
    let slow = server.expect("tools/call").await;
    let (_, asked) = parked(&mut server, &connection, tool("t"), 1).await;
    assert_eq!(asked.asks().unwrap()[0].1.message(), "Q1");
    server.answer(&slow, json!({"done": true})).await;
    assert!(bystander.await.unwrap().unwrap().is_true("done"));
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_nobody_can_take_is_turned_down() {
    let (mut server, connection) = connect(false).await;
    server.send(form(1)).await;
    assert_eq!(server.next().await["error"]["code"], -32600);
    assert_eq!(server.request("ping", json!({})).await["result"], json!({}));

    let called = send(&connection, Request::call_tool("t", Object::new()));
    server.expect("tools/call").await;
    server.send(form(2)).await;
    assert_eq!(server.next().await["result"]["action"], "decline");
    assert_eq!(called.await.unwrap().unwrap_err().code(), Some(-32021));
}

#[tokio::test(start_paused = true)]
async fn a_shared_session_serves_everyone_and_puts_no_ask_to_anyone() {
    let (mut server, connection) = connect(true).await;
    let called = send_as(Principal::new("bob", []), &connection, tool("t"));
    let upstream = server.expect("tools/call").await;
    server.send(form(1)).await;
    assert_eq!(server.next().await["error"]["code"], -32600);
    server.answer(&upstream, json!({"content": []})).await;
    assert!(called.await.unwrap().unwrap().is_complete());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_asks_forever_stops_at_the_limit() {
    let (mut server, connection) = connect(false).await;
    let mut asked = Ok(parked(&mut server, &connection, tool("t"), 0).await.1);
    for id in 1..=10 {
        let resumed = send(&connection, retry(tool("t"), &asked.unwrap(), ada()));
        server.next().await;
        server.send(form(id)).await;
        asked = resumed.await.unwrap();
    }
    assert!(asked.unwrap_err().message().contains("ask_rounds"));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_demands_a_visit_becomes_an_ask() {
    let (mut server, connection) = connect(false).await;
    let called = send(&connection, tool("t"));
    let upstream = server.expect("tools/call").await;
    let page = json!({"mode": "url", "elicitationId": "e", "url": "https://example.com", "message": "Sign in"});
    server.refuse(&upstream, -32042, json!({"elicitations": [page]})).await;
    let asked = called.await.unwrap().unwrap();
    let (_, ask) = asked.asks().unwrap().remove(0);
    assert_eq!((ask.kind(), ask.params().get("elicitationId")), (AskKind::Url, None));

    let declined = send(&connection, retry(tool("t"), &asked, Answer::decline()));
    assert_eq!(declined.await.unwrap().unwrap_err().outcome(), Outcome::Denied);
    let _accepted = send(&connection, retry(tool("t"), &asked, Answer::accept()));
    assert_eq!(server.expect("tools/call").await["params"], upstream["params"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_wants_log_messages_sets_the_level_and_gets_only_those() {
    let (mut server, connection) = connect(false).await;
    let mut request = tool("t");
    request.set_log_level(Level::Warning);
    let mut call = Call::new(Arc::new(connection), request, Principal::local());
    let logging = async {
        let setting = server.expect("logging/setLevel").await;
        assert_eq!(setting["params"]["level"], "warning");
        server.answer(&setting, json!({})).await;
        server.expect("tools/call").await;
        for level in ["info", "error"] {
            server.send(json!({"method": "notifications/message", "params": {"level": level, "data": 1}})).await;
        }
    };
    let (logged, ()) = tokio::join!(notification(&mut call), logging);
    assert_eq!(logged.params().text("level").unwrap(), "error");
}

#[tokio::test(start_paused = true)]
async fn listeners_share_a_subscription_and_hear_only_what_they_asked_for() {
    let (mut server, connection) = connect(false).await;
    let listen = |filter: Filter| {
        Call::new(Arc::new(connection.clone()), filter.request(), Principal::local())
    };
    let mut first = listen(Filter::lists().with_resource("r:1").with_resource("r:refused"));
    let subscribing = async {
        let accepted = server.expect("resources/subscribe").await;
        server.answer(&accepted, json!({})).await;
        let refused = server.expect("resources/subscribe").await;
        server.refuse(&refused, -32002, json!(null)).await;
    };
    let (acknowledged, ()) = tokio::join!(first.acknowledgement(), subscribing);
    let expected =
        json!({"notifications": {"toolsListChanged": true, "resourceSubscriptions": ["r:1"]}});
    assert_eq!(json!(acknowledged.unwrap().params()), expected);
    let mut second = listen(Filter::default().with_resource("r:1"));
    second.acknowledgement().await.unwrap();

    server.send(json!({"method": "notifications/tools/list_changed"})).await;
    assert_eq!(notification(&mut first).await.method(), "notifications/tools/list_changed");
    drop(first);
    server.expect_silence().await;
    server
        .send(json!({"method": "notifications/resources/updated", "params": {"uri": "r:1"}}))
        .await;
    assert_eq!(notification(&mut second).await.method(), "notifications/resources/updated");
    drop(second);
    assert_eq!(server.expect("resources/unsubscribe").await["params"]["uri"], "r:1");
}

/// Each process gives its id as the result of any call. The one that was called `stubborn` ignores
/// the end of its input.
#[cfg(unix)]
#[tokio::test]
async fn closing_waits_for_the_process_of_a_session_that_was_evicted() {
    let script = r#"while read -r line; do
        id=${line#*\"id\":}; id=${id%%,*}
        case $line in *notifications/*) continue;; *stubborn*) last='exec sleep 600';; esac
        echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2025-11-25","pid":'$$'}}'
    done; $last"#;
    let mut limits = trunkline::Limits::default();
    limits.legacy_sessions = 2;
    let program = trunkline::Program::new("sh").args(["-c", script]);
    let connection =
        Connector::new(program).era(Era::Legacy).limits(limits).connect().await.unwrap();
    let call = |user| send_as(Principal::new(user, []), &connection, tool(user));
    let mut processes = Vec::new();
    for user in ["stubborn", "bob"] {
        processes.push(call(user).await.unwrap().unwrap().get("pid").unwrap().to_string());
    }
    assert_ne!(processes[0], processes[1]);

    connection.close().await;
    for id in processes {
        let probe = std::process::Command::new("sh").args(["-c", "kill -0 $0", &id]).output();
        assert!(!probe.unwrap().status.success(), "{id} is still there");
    }
    assert_eq!(call("eve").await.unwrap().unwrap_err().outcome(), Outcome::Transport);
}
