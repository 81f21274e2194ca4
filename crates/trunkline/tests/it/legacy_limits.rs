//! What legacy servers and clients can make a process hold: sessions, parked calls and batches.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Capabilities, Resource};
use trunkline::wire::{Object, Reply, Request};
use trunkline::{AskKind, Era, Frontend, Outcome, Result, Sealer, Server};

use crate::peer::Peer;

fn answering() -> Capabilities {
    Capabilities::answering(&[AskKind::Form])
}

async fn call(connection: &Connection, user: &str) -> Result<Reply> {
    let mut request = Request::call_tool("work", Object::new());
    request.set_capabilities(answering());
    connection.call(request, Caller::new(Principal::new(user, []))).await
}

async fn session(user: &str, frontend: &Frontend, version: &str) -> Peer {
    let mut client = Peer::client_as(Principal::new(user, []), frontend.clone());
    let capabilities = json!({"elicitation": {}, "roots": {}});
    client
        .request("initialize", json!({"protocolVersion": version, "capabilities": capabilities}))
        .await;
    client
}

fn assert_refused(response: &Value, words: &str) {
    assert!(response["error"]["message"].as_str().unwrap().contains(words), "{response}");
}

/// Each process ignores `SIGTERM` and the end of its input. Its results say how many others were
/// alive at its start. The tool `ask` asks, and never answers.
#[cfg(unix)]
async fn stubborn_server(directory: &tempfile::TempDir, limit: usize) -> Connection {
    let script = r#"trap '' TERM; echo $$ >> ids; alive=0
    while read -r other; do kill -0 $other 2> /dev/null && alive=$((alive + 1)); done < ids
    while read -r line; do
        id=${line#*\"id\":}; id=${id%%,*}
        case $line in
        *notifications/*) ;;
        *'"ask"'*) echo '{"jsonrpc":"2.0","id":0,"method":"elicitation/create","params":{"message":"?","requestedSchema":{}}}';;
        *) echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2025-11-25","alive":'$alive'}}';;
        esac
    done; exec sleep 600"#;
    let mut limits = trunkline::Limits::default();
    limits.legacy_sessions = limit;
    let program = trunkline::Program::new("sh").args(["-c", script]).directory(directory.path());
    let connector = Connector::new(program).era(Era::Legacy).capabilities(answering());
    connector.limits(limits).connect().await.unwrap()
}

#[cfg(unix)]
#[tokio::test]
async fn users_in_turn_and_at_once_are_served_by_no_more_processes_than_the_limit() {
    let directory = tempfile::tempdir().unwrap();
    let connection = stubborn_server(&directory, 3).await;
    let served = async |user: usize| {
        let reply = call(&connection, &user.to_string()).await.unwrap();
        let alive: usize = reply.get("alive").unwrap().decode().unwrap();
        assert!(alive <= 3, "{alive} processes");
    };
    for user in 0..4 {
        served(user).await;
    }
    for impatient in ["ann", "bob"] {
        assert!(call(&connection, impatient).now_or_never().is_none());
    }
    join_all((4..12).map(served)).await;
}

#[cfg(unix)]
#[tokio::test]
async fn one_users_clients_leave_a_session_for_the_next_user() {
    let directory = tempfile::tempdir().unwrap();
    let connection = stubborn_server(&directory, 3).await;
    let frontend = Frontend::new(Arc::new(connection.clone()), Sealer::random().unwrap()).proxy();
    let mut clients = Vec::new();
    for number in 1..=3 {
        let mut client = session("ann", &frontend, "2025-11-25").await;
        let response = client.request("tools/call", json!({"name": "ask"})).await;
        match number {
            3 => assert_refused(&response, "your share of the 3 sessions"),
            _ => assert_eq!(response["method"], "elicitation/create"),
        }
        clients.push(client);
    }
    call(&connection, "bob").await.unwrap();
}

#[tokio::test]
async fn parked_calls_are_limited_in_bytes_and_a_small_one_still_parks() {
    let (mut server, target) = Peer::server();
    let connector = Connector::new(target).era(Era::Legacy).capabilities(answering());
    let (connection, ()) = tokio::join!(connector.connect(), async {
        let hello = server.expect("initialize").await;
        server.answer(&hello, json!({"protocolVersion": "2025-11-25"})).await;
    });
    let connection = connection.unwrap();
    let mut park = async |id: usize, size: usize| {
        let asking = async {
            while server.next().await["method"] != "tools/call" {}
            let params = format!(r#"{{"message":"{}","requestedSchema":{{}}}}"#, "x".repeat(size));
            let ask = format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"elicitation/create","params":{params}}}"#
            );
            server.send_bytes(ask.as_bytes()).await;
        };
        tokio::join!(call(&connection, "ann"), asking).0
    };
    assert!(park(1, 15 << 20).await.unwrap().needs_input());
    let refused = park(2, 14 << 20).await.unwrap_err();
    assert_eq!(refused.outcome(), Outcome::OutcomeUnknown, "the server has begun it");
    assert!(refused.message().contains("32 MiB"), "{refused}");
    assert!(park(3, 10).await.unwrap().needs_input());
}

#[tokio::test]
async fn one_users_subscriptions_leave_room_for_another_users() {
    let note = Resource::new("note://1", "note", "A note");
    let frontend =
        Server::new("test", "1").resource(note, || async { "text" }).into_frontend().unwrap();
    let mut ann = session("ann", &frontend, "2025-11-25").await;
    let uri = |number: usize| json!({"uri": format!("note://{number}/{}", "x".repeat(60_000))});
    let mut subscribed = 0;
    let refusal = loop {
        let response = ann.request("resources/subscribe", uri(subscribed)).await;
        if response.get("error").is_some() {
            break response;
        }
        subscribed += 1;
    };
    assert_refused(&refusal, "64 MiB");
    assert!((100..150).contains(&subscribed), "{subscribed}");
    let mut bob = session("bob", &frontend, "2025-11-25").await;
    assert_eq!(bob.request("resources/subscribe", uri(0)).await["result"], json!({}));
    let huge = json!({"uri": "x".repeat(70_000)});
    assert_refused(&bob.request("resources/subscribe", huge).await, "65536 bytes");
}

#[tokio::test]
async fn roots_that_are_too_long_fail_the_call_that_needs_them() {
    let ask = || async { Reply::input_required([("roots", trunkline::Ask::roots())], None) };
    let frontend =
        Server::new("test", "1").tool("ask", "Asks", ask).into_frontend().unwrap().proxy();
    let mut client = session("ann", &frontend, "2025-11-25").await;
    let asked = client.request("tools/call", json!({"name": "ask"})).await;
    client.answer(&asked, json!({"roots": [{"uri": "x".repeat(200_000)}]})).await;
    assert_refused(&client.next().await, "131072 bytes");
}

#[tokio::test]
async fn a_batch_of_large_results_is_one_array_on_stdio_and_bounded_by_send_memory() {
    for (send_memory, expected) in [(128 << 20, 0), (2 << 20, 1)] {
        let mut limits = trunkline::Limits::default();
        limits.send_memory = send_memory;
        let server = Server::new("test", "1").limits(limits);
        let server = server.tool("large", "3 MiB", || async { "x".repeat(3 << 20) });
        let mut client = session("ann", &server.into_frontend().unwrap(), "2025-03-26").await;
        let request = |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "large"}});
        client.send((1..=3).map(request).collect()).await;
        let Value::Array(responses) = client.next().await else { panic!("no array") };
        let dropped = responses.iter().filter(|it| it.get("error").is_some());
        assert_eq!(responses.len(), 3);
        assert_eq!(dropped.inspect(|it| assert_refused(it, "(send_memory)")).count(), expected);
    }
}

#[tokio::test]
async fn a_long_batch_lets_a_later_request_pass() {
    let mut client =
        session("ann", &Server::new("test", "1").into_frontend().unwrap(), "2025-03-26").await;
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    client.send((1..=256).map(ping).collect()).await;
    client.send(ping(0)).await;
    assert_eq!(client.next().await["id"], 0);
    assert_eq!(client.next().await.as_array().unwrap().len(), 256);
}

#[tokio::test]
async fn progress_that_nobody_reads_keeps_out_no_ask() {
    let (mut server, target) = Peer::server();
    let connector = Connector::new(target).era(Era::Legacy).capabilities(answering());
    let (connection, ()) = tokio::join!(connector.connect(), async {
        let hello = server.expect("initialize").await;
        server.answer(&hello, json!({"protocolVersion": "2025-11-25"})).await;
        server.expect("notifications/initialized").await;
    });
    let connection = connection.unwrap();
    let mut calling = std::pin::pin!(call(&connection, "ann"));
    let request = tokio::select! {
        _ = &mut calling => panic!("it ended"),
        request = server.expect("tools/call") => request,
    };
    let token = &request["id"];
    for _ in 0..6 {
        let params = json!({"progressToken": token, "progress": 1, "message": "x".repeat(800_000)});
        server.send(json!({"method": "notifications/progress", "params": params})).await;
    }
    let params = json!({"message": "?", "requestedSchema": {}});
    server.send(json!({"id": "ask", "method": "elicitation/create", "params": params})).await;
    assert_eq!(server.request("ping", json!({})).await["result"], json!({}));
    assert!(calling.await.unwrap().needs_input());
}
