//! A legacy server that asks for roots, and keeps them.

use std::time::Duration;

use serde_json::json;
use trunkline::{Answer, AskKind, Era};

use super::client::{Messages, roots};
use super::{Behaviour, Setup};
use crate::config_machine::Machine;
use crate::user::{Wire, advance_clock};

const ASKS: &str = "asks = ['roots']";
const LISTENING: [Behaviour; 2] = [Behaviour::AsksForRoots, Behaviour::AsksForRootsInACall];

#[tokio::test]
async fn it_has_the_clients_roots_for_the_first_call_and_hears_when_they_change() {
    for (behaviour, is_alone) in LISTENING.into_iter().zip([false, true]) {
        let setup = Setup::new(behaviour, ASKS).await.serving_it_alone(is_alone);
        let mut client = setup.client_in("file:///a").await;
        assert_eq!(client.call("roots", "").await, "file:///a");
        client.roots = roots("file:///b");
        assert_eq!(client.call("roots", "").await, "file:///a", "it is asked once");
        client.post(json!({ "method": "notifications/roots/list_changed" })).await;
        assert_eq!(client.call("roots", "").await, "file:///b");
        assert_eq!(setup.server.started(), 1);
    }
}

#[tokio::test]
async fn clients_of_both_eras_on_stdio_are_asked_before_their_call() {
    for (era, view) in [(Era::Legacy, None), (Era::Modern, None), (Era::Modern, Some("s"))] {
        let setup = Setup::new(Behaviour::AsksForRoots, ASKS).await;
        for folder in ["file:///a", "file:///b"] {
            let client = trunkline::Client::builder(setup.on_stdio(view)).era(era);
            let answer = move |_| async move { Ok(Answer::roots([folder])) };
            let client = client.on_ask(&[AskKind::Roots], answer).connect().await.unwrap();
            assert_eq!(client.call("roots", json!({})).await.unwrap().text(), folder);
        }
    }
}

#[tokio::test]
async fn a_client_with_a_stream_is_asked_there_when_its_roots_change() {
    let setup = Setup::new(Behaviour::AsksForRoots, ASKS).await;
    let client = setup.client_in("file:///a").await;
    let mut stream = client.listen().await;
    client.call("roots", "").await;
    client.post(json!({ "method": "notifications/roots/list_changed" })).await;
    let ask = stream.next().await;
    client.post(json!({ "id": ask["id"], "result": { "roots": [{ "uri": "file:///b" }] } })).await;
    let mut given = setup.server.last_roots.subscribe();
    tokio::select! {
        _ = given.wait_for(|roots| roots == "file:///b") => {}
        message = stream.next() => panic!("{message}"),
    }
}

#[tokio::test]
async fn the_one_client_on_stdio_is_asked_without_a_call() {
    let setup = Setup::new(Behaviour::AsksForRoots, "asks = ['roots']\nsessions = 'user'").await;
    let mut wire = Wire::to(&setup.gateway, None);
    wire.initialize(json!({ "roots": {} })).await;
    for folder in ["file:///a", "file:///b"] {
        let ask = wire.read().await;
        assert_eq!(ask["method"], "roots/list");
        wire.write(json!({ "id": ask["id"], "result": { "roots": [{ "uri": folder }] } })).await;
        setup.server.last_roots.subscribe().wait_for(|roots| roots == folder).await.unwrap();
        wire.write(json!({ "method": "notifications/roots/list_changed" })).await;
    }
}

#[tokio::test]
async fn roots_stay_off_unless_asks_names_them() {
    for settings in ["", "asks = ['roots']\nshared = true"] {
        let setup = Setup::new(Behaviour::AsksForRoots, settings).await;
        assert_eq!(setup.client_in("file:///a").await.call("roots", "").await, "");
    }
}

#[test]
fn a_clients_own_file_on_stdio_implies_them() {
    let machine = Machine::new(&[]);
    for (name, text, is_implied) in [
        (".mcp.json", r#"{"mcpServers": {"s": {"command": "x"}}}"#, true),
        ("trunkline.toml", "[servers.s]\ncommand = 'x'", false),
    ] {
        let mut config = machine.load(name, text);
        assert!(!config.servers[0].asks.contains(&AskKind::Roots));
        config.for_stdio();
        assert_eq!(config.servers[0].asks.contains(&AskKind::Roots), is_implied);
    }
}

#[tokio::test]
async fn one_clients_roots_reach_no_other_also_after_it_has_gone() {
    for (behaviour, sessions) in [
        (Behaviour::AsksForRoots, "client"),
        (Behaviour::AsksForRootsInACall, "client"),
        (Behaviour::AsksForRoots, "user"),
    ] {
        let setup = Setup::new(behaviour, &format!("{ASKS}\nsessions = '{sessions}'")).await;
        let (first, second) =
            (setup.client_in("file:///a").await, setup.client_in("file:///b").await);
        for _ in 0..2 {
            assert_eq!(first.call("roots", "").await, "file:///a");
            assert_eq!(second.call("roots", "").await, "file:///b");
        }
        first.delete().await;
        second.delete().await;
        assert_eq!(setup.client("ann").await.call("roots", "").await, "");
        assert_eq!(setup.client_in("file:///c").await.call("roots", "").await, "file:///c");
    }
}

#[tokio::test]
async fn a_session_with_the_same_roots_takes_over() {
    let setup = Setup::new(Behaviour::AsksForRoots, ASKS).await;
    for before in ["", "kept"] {
        let client = setup.client_in("file:///a").await;
        assert_eq!(client.call("note", "kept").await, before);
        client.delete().await;
    }
}

#[tokio::test]
async fn one_that_asks_only_after_the_handshake_is_started_again() {
    let setup = Setup::new(Behaviour::AsksForRootsOnce, ASKS).await;
    assert_eq!(setup.client_in("file:///a").await.call("roots", "").await, "file:///a");
    setup.server.until(2, 1).await;
}

#[tokio::test]
async fn a_client_that_has_no_roots_or_refuses_them_is_served() {
    for behaviour in LISTENING {
        let setup = Setup::new(behaviour, ASKS).await;
        assert_eq!(setup.client("ann").await.call("roots", "").await, "");
        for response in
            [json!({ "error": { "code": -32601, "message": "No" } }), json!({ "result": {} })]
        {
            let mut client = setup.client_in("").await;
            client.roots = Some(response);
            assert_eq!(client.call("roots", "").await, "");
        }
    }
}

#[tokio::test]
async fn a_client_that_never_answers_holds_up_one_call_and_a_late_answer_counts() {
    let setup = Setup::new(Behaviour::AsksForRoots, ASKS).await;
    let client = setup.client_in("file:///a").await;
    let call = json!({ "id": 1, "method": "tools/call", "params": { "name": "roots" } });
    let mut messages = Messages(client.post(call).await.into_body());
    let ask = messages.next().await;
    assert_eq!(ask["method"], "roots/list");
    advance_clock(Duration::from_secs(5)).await;
    assert_eq!(messages.next().await["result"]["content"][0]["text"], "");
    assert_eq!(client.call("roots", "").await, "", "it isn't asked again");

    let late = json!({ "id": ask["id"], "result": { "roots": [{ "uri": "file:///late" }] } });
    client.post(late.clone()).await;
    assert_eq!(client.call("roots", "").await, "file:///late");

    client.post(json!({ "method": "notifications/roots/list_changed" })).await;
    client.post(late).await;
    assert_eq!(client.call("roots", "").await, "file:///a", "a change has overtaken it");
}
