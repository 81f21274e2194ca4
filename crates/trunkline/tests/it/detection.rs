//! Finding a stdio server's era, and what a connection does with an odd or a silent server.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::wire::{Object, Reply, Request};
use trunkline::{Era, Outcome, Result};

use crate::peer::Peer;

fn connecting(
    configure: impl FnOnce(Connector) -> Connector,
) -> (Peer, JoinHandle<Result<Connection>>) {
    let (server, target) = Peer::server();
    let connector = configure(Connector::new(target).name("s"));
    (server, tokio::spawn(async move { connector.connect().await }))
}

fn discovery() -> Value {
    json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {}})
}

fn greeting(version: &Value) -> Value {
    json!({"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "old", "version": "1"}})
}

async fn modern_server(configure: impl FnOnce(Connector) -> Connector) -> (Peer, Connection) {
    let (mut server, connected) = connecting(configure);
    let probe = server.expect("server/discover").await;
    server.answer(&probe, discovery()).await;
    (server, connected.await.unwrap().unwrap())
}

fn call(connection: &Connection) -> JoinHandle<Result<Reply>> {
    let (connection, mut request) = (connection.clone(), Request::call_tool("t", Object::new()));
    request.want_progress();
    tokio::spawn(async move { connection.call(request, Caller::new(Principal::local())).await })
}

#[tokio::test(start_paused = true)]
async fn any_answer_to_the_probe_but_a_modern_one_leads_to_initialize() {
    let error = |code| json!({"code": code, "message": "No"});
    let older = json!({"code": -32022, "message": "No", "data": {"supported": ["2025-06-18"]}});
    for (answer, offered) in [
        (Some(json!({"id": 1, "error": error(-32601)})), "2025-11-25"),
        (Some(json!({"id": 1, "error": error(-32602)})), "2025-11-25"),
        (Some(json!({"id": null, "error": error(-32600)})), "2025-11-25"),
        (Some(json!({"id": 99, "error": error(-32600)})), "2025-11-25"),
        (Some(json!({"id": 1, "result": {}})), "2025-11-25"),
        (Some(json!({"id": 1, "error": older})), "2025-06-18"),
        (None, "2025-11-25"),
    ] {
        let (mut server, connected) = connecting(|it| it);
        server.expect("server/discover").await;
        if let Some(answer) = answer {
            server.send(answer).await;
        }
        let hello = server.expect("initialize").await;
        server.answer(&hello, greeting(&hello["params"]["protocolVersion"])).await;
        server.expect("notifications/initialized").await;
        let connection = connected.await.unwrap().unwrap();
        assert_eq!((connection.era(), connection.version()), (Era::Legacy, offered));
        assert_eq!(connection.discovery().info().text("name").unwrap(), "old");
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_server_that_takes_a_minute_to_start_is_still_modern() {
    for answers_in_order in [true, false] {
        let (mut server, connected) = connecting(|it| it);
        sleep(Duration::from_secs(60)).await;
        let (probe, hello) =
            (server.expect("server/discover").await, server.expect("initialize").await);
        if answers_in_order {
            server.answer(&probe, discovery()).await;
        }
        server.refuse(&hello, -32022, json!({"supported": ["2026-07-28"]})).await;
        if !answers_in_order {
            sleep(Duration::from_secs(1)).await;
            server.answer(&probe, discovery()).await;
        }
        assert_eq!(connected.await.unwrap().unwrap().era(), Era::Modern);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_that_accepts_both_openings_is_asked_which_holds() {
    let (mut server, connected) = connecting(|it| it);
    let (probe, hello) =
        (server.expect("server/discover").await, server.expect("initialize").await);
    server.answer(&probe, discovery()).await;
    server.answer(&hello, greeting(&json!("2025-11-25"))).await;
    let again = server.expect("server/discover").await;
    server.refuse(&again, -32601, json!(null)).await;
    assert_eq!(connected.await.unwrap().unwrap().era(), Era::Legacy);
}

#[tokio::test(start_paused = true)]
async fn a_server_with_no_revision_in_common_or_no_answer_is_named() {
    let (mut server, connected) = connecting(|it| it);
    let probe = server.expect("server/discover").await;
    server.refuse(&probe, -32022, json!({"supported": ["2031-01-01"]})).await;
    let error = connected.await.unwrap().unwrap_err();
    assert_eq!(error.message(), r#"server "s" speaks only revisions "2031-01-01""#);

    let (_silent, connected) = connecting(|it| it.startup_timeout(Duration::from_secs(9)));
    let error = connected.await.unwrap().unwrap_err();
    assert_eq!(error.outcome(), Outcome::Transport);
    assert_eq!(error.message(), r#"server "s" didn't answer within 9s (startup_timeout)"#);
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_exits_on_the_probe_is_started_again_without_it() {
    let answer = json!({"jsonrpc": "2.0", "id": 1, "result": greeting(&json!("2024-11-05"))});
    let refusal = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32600, "message": "No"}});
    for last_act in [":".to_owned(), format!("echo '{refusal}'")] {
        let script = format!(
            "read line; case $line in *initialize*) echo '{answer}'; cat >/dev/null;; *) {last_act};; esac"
        );
        let program = trunkline::Program::new("sh").args(["-c", &script]);
        let connection = Connector::new(program).connect().await.unwrap();
        assert_eq!(connection.version(), "2024-11-05");
        connection.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn odd_responses_fail_at_most_their_own_call() {
    let (mut server, connection) = modern_server(|it| it).await;
    for (members, outcome) in [
        (r#""result":{"content":[{"type":"text","text":"\ud83d"}]}"#, Outcome::Ok),
        (r#""result":{},"error":null"#, Outcome::Ok),
        (r#""result":{},"error":{"code":1,"message":"both"}"#, Outcome::Protocol),
        (r#""result":5"#, Outcome::Protocol),
        (r#""result":{"cut"#, Outcome::Protocol),
        (r#""error":{"code":-32602,"message":"Unknown tool: t"}"#, Outcome::UnknownTool),
    ] {
        let called = call(&connection);
        let id = server.expect("tools/call").await["id"].take();
        for noise in [
            "Listening on stdio\r\n".to_owned(),
            json!({"level": "info", "id": id, "msg": "working"}).to_string(),
            json!({"level": "warn", "error": "slow", "of": {"jsonrpc": "2.0"}}).to_string(),
            json!({"id": "a1", "method": "GET"}).to_string(),
            json!([{"result": "row"}, 2]).to_string(),
        ] {
            server.send_bytes(noise.as_bytes()).await;
        }
        server.send_bytes(format!(r#"{{"jsonrpc":"2.0","id":{id},{members}}}"#).as_bytes()).await;
        let ended =
            called.await.unwrap().map_or_else(|error| error.outcome(), |reply| reply.outcome());
        assert_eq!(ended, outcome, "{members}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_sent_is_told_from_one_that_was_not() {
    let (mut server, connection) = modern_server(|it| it).await;
    let sent = call(&connection);
    server.expect("tools/call").await;
    drop(server);
    assert_eq!(sent.await.unwrap().unwrap_err().outcome(), Outcome::OutcomeUnknown);
    assert_eq!(call(&connection).await.unwrap().unwrap_err().outcome(), Outcome::Transport);
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_timeout_until_the_maximum() {
    let seconds = Duration::from_secs;
    for (reports, limit) in [(2, "(timeout)"), (7, "(max_time)")] {
        let (mut server, connection) =
            modern_server(|it| it.timeout(seconds(10)).max_time(seconds(60))).await;
        let called = call(&connection);
        let request = server.expect("tools/call").await;
        for progress in 0..reports {
            sleep(seconds(8)).await;
            assert!(!called.is_finished());
            let params = json!({"progressToken": request["params"]["_meta"]["progressToken"], "progress": progress});
            server.send(json!({"method": "notifications/progress", "params": params})).await;
        }
        let error = called.await.unwrap().unwrap_err();
        assert_eq!(error.outcome(), Outcome::OutcomeUnknown);
        assert!(error.message().ends_with(limit), "{error}");
        assert_eq!(
            server.expect("notifications/cancelled").await["params"]["requestId"],
            request["id"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_utf_8_arrives_with_replacement_characters() {
    let (mut server, connection) = modern_server(|it| it).await;
    let called = call(&connection);
    let id = server.expect("tools/call").await["id"].take();
    let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"file":"caf"#);
    server.send_bytes(&[start.as_bytes(), b"\xe9\"}}"].concat()).await;
    assert_eq!(called.await.unwrap().unwrap().text("file").unwrap(), "caf\u{fffd}");
}
