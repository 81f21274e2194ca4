//! Clients of the older revisions, served by handlers that know nothing of them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Content, Level, List, Resource};
use trunkline::wire::Reply;
use trunkline::{Args, Ask, Context, Era, Json, Server, Tool, ToolResult};

use crate::peer::{Peer, modern};

const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

async fn greet(cx: Context) -> ToolResult<String> {
    let Name { name } = cx.ask("name", "Who are you?").await?;
    Ok(format!("Hello, {name}"))
}

fn server() -> Server {
    let note = || Resource::new("note://1", "note", "A note");
    let open = json!({"type": "object", "properties": {"any": true}});
    Server::new("test", "1")
        .instructions("Be kind.")
        .tool("greet", "Asks for a name", greet)
        .tool("object", "An object", || async {
            Json(std::collections::BTreeMap::from([("sum", 42)]))
        })
        .tool("array", "An array", || async { Json([1, 2]) })
        .tool("media", "A link and a sound", move || async move {
            vec![Content::link(note()), Content::audio(b"wav", "audio/wav")]
        })
        .tool_with(Tool::new("open", "Anything").with_input_schema(open), |_: Args<Value>| async {})
        .tool("log", "Logs", |cx: Context| async move {
            cx.log(Level::Debug, "detail").await;
            cx.log(Level::Warning, "trouble").await;
        })
        .tool("visit", "Sends the user to a page", |cx: Context| async move {
            cx.ask_with("page", Ask::url("Sign in", "https://example.com")).await.map(|_| "visited")
        })
        .tool("nag", "Asks without end", || async {
            Reply::input_required([("r", Ask::roots())], None)
        })
        .resource(note(), || async { "text" })
}

fn hello(version: &str, capabilities: Value) -> Value {
    json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": {"name": "c", "version": "1"}})
}

async fn session(server: Server, version: &str, capabilities: Value) -> Peer {
    let mut client = Peer::client_of(server);
    let greeting = client.request("initialize", hello(version, capabilities)).await;
    assert_eq!(greeting["result"]["protocolVersion"], version);
    client.send(json!({"method": "notifications/initialized"})).await;
    client
}

async fn call(client: &mut Peer, name: &str) -> Value {
    client.request("tools/call", json!({"name": name})).await
}

#[tokio::test(start_paused = true)]
async fn a_revision_without_a_handshake_or_an_unknown_one_is_answered_with_the_newest_legacy() {
    for offered in ["2026-07-28", "1999-01-01"] {
        let answer =
            Peer::client_of(server()).request("initialize", hello(offered, json!({}))).await;
        assert_eq!(answer["result"]["protocolVersion"], "2025-11-25");
        assert_eq!(answer["result"]["serverInfo"], json!({"name": "test", "version": "1"}));
        assert_eq!(answer["result"]["instructions"], "Be kind.");
    }
}

#[tokio::test(start_paused = true)]
async fn each_revision_gets_only_what_it_has() {
    for version in REVISIONS {
        let mut client = session(server(), version, json!({})).await;
        let has_structure = version >= "2025-06-18";
        let mut expected = json!({"content": [{"type": "text", "text": "{\"sum\":42}"}]});
        if has_structure {
            expected["structuredContent"] = json!({"sum": 42});
        }
        assert_eq!(call(&mut client, "object").await["result"], expected);
        assert_eq!(
            call(&mut client, "array").await["result"],
            json!({"content": [{"type": "text", "text": "[1,2]"}]})
        );

        let media = call(&mut client, "media").await["result"]["content"].take();
        assert_eq!(media[0]["type"], if has_structure { "resource_link" } else { "text" });
        assert!(media[0].to_string().contains("note://1"));
        assert_eq!(media[1]["type"], if version == "2024-11-05" { "resource" } else { "audio" });

        for _fresh_then_remembered in 0..2 {
            let listed = client.request("tools/list", json!({})).await["result"].take();
            assert_eq!(Vec::from_iter(listed.as_object().unwrap().keys()), ["tools"]);
            assert_eq!(listed["tools"][1].get("outputSchema").is_some(), has_structure);
            assert_eq!(listed["tools"][2].get("outputSchema"), None);
            assert_eq!(listed["tools"][4]["inputSchema"]["properties"]["any"], json!({}));
        }
        let missing = client.request("resources/read", json!({"uri": "note://2"})).await;
        assert_eq!(missing["error"]["code"], -32002);
        assert_eq!(client.request("ping", json!({})).await["result"], json!({}));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ask_becomes_a_request_and_an_unfitting_answer_is_asked_for_again() {
    let mut client = session(server(), "2025-06-18", json!({"elicitation": {}})).await;
    let first = call(&mut client, "greet").await;
    assert_eq!(
        (&first["method"], &first["params"]["message"]),
        (&json!("elicitation/create"), &json!("Who are you?"))
    );
    client.answer(&first, json!({"action": "accept", "content": {"name": 5}})).await;
    let second = client.expect("elicitation/create").await;
    assert_ne!(first["id"], second["id"]);
    client.answer(&second, json!({"action": "accept", "content": {"name": "Ada"}})).await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], "Hello, Ada");
}

#[tokio::test(start_paused = true)]
async fn only_declared_asks_are_put_and_a_url_gets_an_id() {
    let mut client = session(server(), "2025-11-25", json!({"elicitation": {"url": {}}})).await;
    assert_eq!(call(&mut client, "greet").await["error"]["code"], -32021);
    let ask = call(&mut client, "visit").await;
    assert!(ask["params"]["elicitationId"].is_string(), "{ask}");
    client.answer(&ask, json!({"action": "accept"})).await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], "visited");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_asks_forever_stops_at_the_limit() {
    let mut client = session(server(), "2024-11-05", json!({"roots": {"listChanged": true}})).await;
    let mut message = call(&mut client, "nag").await;
    for _ in 0..10 {
        assert_eq!(message["method"], "roots/list");
        client.answer(&message, json!({"roots": []})).await;
        message = client.next().await;
    }
    assert!(message["error"]["message"].as_str().unwrap().contains("ask_rounds"), "{message}");
}

#[tokio::test(start_paused = true)]
async fn an_ask_ends_when_it_expires_and_when_the_client_leaves() {
    let mut client = session(server(), "2025-11-25", json!({"elicitation": {}})).await;
    let ask = call(&mut client, "greet").await;
    assert_eq!(client.expect("notifications/cancelled").await["params"]["requestId"], ask["id"]);
    assert_eq!(client.next().await["error"]["data"]["trunkline/outcome"], "input_required");

    assert_eq!(call(&mut client, "greet").await["method"], "elicitation/create");
    client.hang_up().await;
    assert_eq!(client.next().await["error"]["data"]["trunkline/outcome"], "cancelled");
    assert_eq!(client.line().await, None);
}

#[tokio::test(start_paused = true)]
async fn the_log_level_is_remembered() {
    let mut client = session(server(), "2025-11-25", json!({})).await;
    assert_eq!(call(&mut client, "log").await["params"]["data"], "trouble");
    assert_eq!(client.next().await["id"], 1);
    assert_eq!(
        client.request("logging/setLevel", json!({"level": "loud"})).await["error"]["code"],
        -32602
    );
    client.request("logging/setLevel", json!({"level": "debug"})).await;
    assert_eq!(call(&mut client, "log").await["params"]["data"], "detail");
}

#[tokio::test(start_paused = true)]
async fn list_changes_come_unasked_and_resource_updates_while_subscribed() {
    let server = server();
    let offerings = server.offerings();
    let mut client = session(server, "2025-11-25", json!({})).await;
    client.request("resources/subscribe", json!({"uri": "note://1"})).await;
    offerings.remove(List::Tools, "nag");
    assert_eq!(
        client.next().await,
        json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
    );
    offerings.resource_updated("note://2");
    offerings.resource_updated("note://1");
    assert_eq!(client.next().await["params"], json!({"uri": "note://1"}));
    client.request("resources/unsubscribe", json!({"uri": "note://1"})).await;
    offerings.resource_updated("note://1");
    client.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn only_the_revision_that_has_batches_may_send_one() {
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    for version in REVISIONS {
        let mut client = session(server(), version, json!({})).await;
        client
            .send(json!([ping(1), {"jsonrpc": "2.0", "method": "notifications/other"}, 5, ping(2)]))
            .await;
        let answer = client.next().await;
        if version == "2025-03-26" {
            let ids: Vec<_> =
                answer.as_array().unwrap().iter().map(|it| it["id"].as_i64()).collect();
            assert_eq!(ids, [Some(1), None, Some(2)]);
        } else {
            assert_eq!(answer["error"]["code"], -32600);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn both_eras_share_a_stream_unless_the_server_is_held_to_one() {
    for (era, initialize, discover) in [
        (Era::Auto, None, None),
        (Era::Modern, Some(-32022), None),
        (Era::Legacy, None, Some(-32601)),
    ] {
        let mut client = Peer::client_of_frontend(server().into_frontend().unwrap().era(era));
        let greeted = client.request("initialize", hello("2025-11-25", json!({}))).await;
        let discovered = client.request("server/discover", modern(json!({}))).await;
        assert_eq!(greeted["error"]["code"].as_i64(), initialize, "{era}");
        assert_eq!(discovered["error"]["code"].as_i64(), discover, "{era}");
    }
}
