//! Messages that are small enough, but would take many times their size once opened.

use serde_json::{Map, Value, json};
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Args, Client, Server};

use crate::peer::Peer;

fn members(count: usize) -> Map<String, Value> {
    (0..count).map(|number| (format!("k{number}"), 0.into())).collect()
}

/// The error's message, if the call with these parameters gets one.
async fn refusal(mut params: Value) -> Option<String> {
    let accept = async |_: Args<Map<String, Value>>| "accepted";
    let mut client = Peer::client_of(Server::new("s", "1").tool("t", "Takes anything", accept));
    params["name"] = "t".into();
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    client.send(json!({ "method": "tools/call", "params": params, "id": 7 })).await;
    let response = client.next().await;
    assert_eq!(response["id"], 7);
    response["error"]["message"].as_str().map(String::from)
}

#[tokio::test]
async fn too_many_members_are_refused_with_the_limit() {
    for params in [members(300).into(), json!({ "_meta": members(300) })] {
        assert!(refusal(params).await.unwrap().contains("limit of 256 members"));
    }
    let wide = refusal(json!({ "arguments": members(10_001) })).await.unwrap();
    assert!(wide.contains(r#""arguments" has more than the limit of 10000 members"#), "{wide}");
    for arguments in [members(10_000).into(), json!({ "map": members(20_000) })] {
        assert_eq!(refusal(json!({ "arguments": arguments })).await, None);
    }
}

#[tokio::test]
async fn the_nesting_of_a_large_request_is_limited_as_that_of_a_small_one() {
    for padding in [10, 600_000] {
        let nested = |levels| (1..levels).fold(json!(0), |inner, _| json!([inner]));
        let call =
            |levels| json!({ "arguments": { "a": "[".repeat(padding), "b": nested(levels) } });
        assert_eq!(refusal(call(128)).await, None);
        assert!(refusal(call(129)).await.unwrap().contains("params.arguments nests deeper"));
    }
}

#[tokio::test]
async fn a_result_with_too_many_members_fails_only_its_call() {
    let (mut server, target) = Peer::server();
    let serve = async {
        let id = server.expect("server/discover").await["id"].take();
        let discovery = json!({ "supportedVersions": ["2026-07-28"], "capabilities": {} });
        server.send(json!({ "id": id, "result": discovery })).await;
        for result in [members(300).into(), json!({ "_meta": members(10_001) }), json!({})] {
            let id = server.next().await["id"].take();
            server.send(json!({ "result": result, "id": id })).await;
        }
    };
    let call = async {
        let client = Client::builder(target).connect().await.unwrap();
        let mut errors = Vec::new();
        for _ in 0..3 {
            errors.push(client.request(Request::new("x/y", Object::new())).await.err());
        }
        errors
    };
    let ((), errors) = tokio::join!(serve, call);
    assert!(errors[0].as_ref().unwrap().message().contains("limit of 256 members"));
    assert!(errors[1].as_ref().unwrap().message().contains("limit of 10000 members"));
    assert!(errors[2].is_none());
}

#[test]
fn a_round_has_at_most_a_hundred_asks() {
    let asks = |count| {
        let ask = |number| (format!("{number}"), json!({ "method": "roots/list" }));
        let asks = Object::from_iter((0..count).map(ask));
        Reply::complete(Object::new().with("inputRequests", asks)).asks()
    };
    assert_eq!(asks(100).unwrap().len(), 100);
    assert!(asks(101).unwrap_err().message().contains("limit of 100"));
}

#[test]
fn a_digest_ignores_the_order_of_keys_unless_there_are_too_many_values_to_decode() {
    let digests = |value: &str| {
        [format!(r#"{{"a":{value},"b":0}}"#), format!(r#"{{"b":0,"a":{value}}}"#)]
            .map(|arguments| Request::call_tool("t", Raw::parse(&arguments).unwrap()).digest())
    };
    let items = "0,".repeat(60_000);
    let ([text, reordered_text], [list, reordered_list]) =
        (digests(&format!("\"{items}\"")), digests(&format!("[{items}0]")));
    assert_eq!(text, reordered_text);
    assert_ne!(list, reordered_list);
}
