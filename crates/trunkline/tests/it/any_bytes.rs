//! Whatever a peer writes, nothing panics and the stream goes on.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use trunkline::client::Connector;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Resource, ResourceTemplate};
use trunkline::wire::{Object, Raw, Request};
use trunkline::{Args, Ask, Context, Era, Server};

use crate::peer::{Peer, modern};

fn seeded() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    }
}

fn run(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test);
}

/// Random bytes seldom get past the first token, so most lines are valid ones with some damage.
fn damaged(valid: Vec<Value>) -> impl Strategy<Value = Vec<u8>> {
    let pieces =
        ["", "\"", "\\", "\\ud83d", "é", "{", "}", "[", "]", ",", ":", "null", "-", "1e999", "\r"];
    let piece = prop_oneof![
        proptest::sample::select(pieces.to_vec()).prop_map(|piece| piece.as_bytes().to_vec()),
        proptest::collection::vec(any::<u8>(), 0..64),
    ];
    let edits = proptest::collection::vec((any::<prop::sample::Index>(), 0..12_usize, piece), 0..4);
    (proptest::sample::select(valid), edits).prop_map(|(message, edits)| {
        let mut line = message.to_string().into_bytes();
        for (at, removed, inserted) in edits {
            let at = at.index(line.len() + 1);
            line.splice(at..(at + removed).min(line.len()), inserted);
        }
        line
    })
}

fn from_clients() -> Vec<Value> {
    let request =
        |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let retry =
        json!({"name": "ask", "requestState": "AQID", "inputResponses": {"r": {"roots": []}}});
    vec![
        request(
            "initialize",
            json!({"protocolVersion": "2025-03-26", "capabilities": {"roots": {}}}),
        ),
        request("tools/call", json!({"name": "ask", "_meta": {"progressToken": 0}})),
        request(
            "tools/call",
            modern(json!({"name": "echo", "arguments": {"a": [1.5, {"b": null}]}})),
        ),
        request("tools/call", modern(retry)),
        request("tools/list", modern(json!({"cursor": "0"}))),
        request("resources/read", modern(json!({"uri": "note://a%20b/c"}))),
        request(
            "subscriptions/listen",
            modern(json!({"notifications": {"resourceSubscriptions": ["a/b"]}})),
        ),
        json!([request("ping", json!({})), {"jsonrpc": "2.0", "id": 3, "result": {"roots": []}}]),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    ]
}

fn from_servers() -> Vec<Value> {
    let visit = json!({"elicitations": [{"mode": "url", "url": "https://example.com"}]});
    vec![
        json!({"jsonrpc": "2.0", "id": 2, "result": {"content": [{"type": "text", "text": "a"}], "ttlMs": 5}}),
        json!({"jsonrpc": "2.0", "id": 2, "error": {"code": -32042, "message": "m", "data": visit}}),
        json!({"jsonrpc": "2.0", "id": 0, "method": "elicitation/create", "params": {"requestedSchema": {}}}),
        json!([{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 2}}]),
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": 1}}),
    ]
}

fn server() -> Server {
    let echo = |Args(value): Args<Value>| async move { value.to_string() };
    Server::new("test", "1")
        .tool("echo", "Echoes", echo)
        .tool(
            "ask",
            "Asks",
            |cx: Context| async move { cx.ask_with("r", Ask::roots()).await.map(drop) },
        )
        .resource(Resource::new("note://1", "one", "A note"), || async { "text" })
        .resource_template(ResourceTemplate::new("note://{a}/{+b}", "note", "Notes"), echo)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_server_goes_on_answering(lines in proptest::collection::vec(damaged(from_clients()), 1..12)) {
        run(async {
            let mut client = Peer::client_of(server());
            for line in &lines {
                client.send_bytes(line).await;
            }
            client.send(json!({"id": "last", "method": "tools/list", "params": modern(json!({}))})).await;
            client.hang_up().await;
            let mut is_answered = false;
            while let Some(line) = client.line().await {
                assert!(Raw::parse(&line).is_ok() && !line.contains("panicked"), "{line}");
                is_answered |= line.contains(r#""id":"last","result""#);
            }
            assert!(is_answered);
        });
    }

    #[test]
    fn a_connection_goes_on_reading(lines in proptest::collection::vec(damaged(from_servers()), 1..8)) {
        run(async {
            let (mut server, target) = Peer::server();
            let serving = async {
                let hello = server.expect("initialize").await;
                server.answer(&hello, json!({"protocolVersion": "2025-03-26"})).await;
                server.expect("notifications/initialized").await;
                server.expect("tools/call").await;
                for line in &lines {
                    server.send_bytes(line).await;
                }
                server.send(json!({"id": "last", "method": "ping"})).await;
                while !server.line().await.unwrap().contains(r#""id":"last","result""#) {}
            };
            let calling = async {
                let connection = Connector::new(target).era(Era::Legacy).connect().await.unwrap();
                let request = Request::call_tool("t", Object::new());
                let result = connection.call(request, Caller::new(Principal::local())).await;
                assert!(!format!("{result:?}").contains("panicked"));
                connection
            };
            tokio::join!(serving, calling);
        });
    }
}
