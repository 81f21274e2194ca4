//! Serving on a stream: bad input, limits, cancellation and the end of input.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use trunkline::model::Filter;
use trunkline::{Args, Context, Limits, Server, State};

use crate::peer::{Peer, modern};

fn server() -> Server {
    Server::new("test", "1")
        .tool("echo", "Echoes", |Args(value): Args<Value>| async move { value.to_string() })
        .tool("slow", "Takes a minute", || async {
            tokio::time::sleep(Duration::from_secs(60)).await;
            "done"
        })
}

fn call(id: impl Into<Value>, name: &str) -> Value {
    json!({"id": id.into(), "method": "tools/call", "params": modern(json!({"name": name}))})
}

fn limited(change: impl FnOnce(&mut Limits)) -> Peer {
    let mut limits = Limits::default();
    change(&mut limits);
    Peer::client_of(server().limits(limits))
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_bad_message_gets_its_error_and_the_connection_lives() {
    let meta = modern(json!({}))["_meta"].to_string();
    let calling = |members: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{{members},"_meta":{meta}}}}}"#
        )
    };
    let mut client = Peer::client_of(server());
    for (line, code, id) in [
        ("not json".to_owned(), -32700, None),
        (r#"{"jsonrpc":"2.0","id":7,"method":"#.into(), -32700, Some(7)),
        ("42".into(), -32600, None),
        ("[]".into(), -32600, None),
        (format!("[{}]", calling(r#""name":"echo""#)), -32600, None),
        (r#"{"id":7,"method":"tools/list"}"#.into(), -32600, Some(7)),
        (r#"{"jsonrpc":"2.0","id":null,"method":"tools/list"}"#.into(), -32600, None),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"tools/list"}"#.into(), -32600, None),
        (r#"{"jsonrpc":"2.0","id":7,"method":"a","Method":"b"}"#.into(), -32600, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/list","params":[]}"#.into(), -32602, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/list"}"#.into(), -32602, Some(7)),
        (calling(r#""name":5"#), -32602, Some(7)),
        (calling(r#""name":"echo","arguments":[]"#), -32602, Some(7)),
        (calling(r#""name":"echo","name":"slow""#), -32602, Some(7)),
        (calling(r#""name":"echo","Name":"slow""#), -32602, Some(7)),
        (calling(r#""name":"echo","n\u0061me":"slow""#), -32602, Some(7)),
        (calling(r#""name":"echo""#).replace("tools/call", "tools/fly"), -32601, Some(7)),
        (calling(r#""name":"echo""#).replace("tools/call", "ping"), -32601, Some(7)),
        (calling(r#""name":"echo""#).replace("2026-07-28", "2099-01-01"), -32022, Some(7)),
    ] {
        client.send_bytes(line.as_bytes()).await;
        let answer = client.next().await;
        assert_eq!(
            (answer["error"]["code"].as_i64(), answer["id"].as_i64()),
            (Some(code), id),
            "{line}"
        );
    }
    client.send_bytes(b"{\"jsonrpc\":\"\xff\"}").await;
    assert_eq!(client.next().await["error"]["code"], -32700);
    client.send(call(1, "echo")).await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], "{}");
}

#[tokio::test(start_paused = true)]
async fn a_response_is_never_answered_even_if_malformed() {
    let mut client = Peer::client_of(server());
    client.send(json!({"id": 1, "result": {}})).await;
    client.send(json!({"id": null, "error": "broken"})).await;
    client.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn ids_return_as_they_came() {
    let mut client = Peer::client_of(server());
    for id in ["0", "\"\"", "\"1\"", "1", "-3", "123456789012345678901234567890"] {
        let line =
            call("ID", "echo").to_string().replace("\"ID\"", &format!("{id},\"jsonrpc\":\"2.0\""));
        client.send_bytes(format!("\u{feff}{line}\r").as_bytes()).await;
        let answer = client.line().await.unwrap();
        assert!(answer.contains(&format!("\"id\":{id},\"result\"")), "{answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_past_a_limit_is_refused_by_name_and_the_next_is_served() {
    let mut client = limited(|limits| (limits.message_size, limits.nesting) = (4096, 8));
    let deep = (0..9).fold(json!(1), |inner, _| json!({"a": inner}));
    for (arguments, limit) in
        [(json!({"a": "x".repeat(300_000)}), "message_size"), (deep, "nesting")]
    {
        let answer = client
            .request("tools/call", modern(json!({"name": "echo", "arguments": arguments})))
            .await;
        assert_eq!(answer["id"], 1);
        assert!(answer["error"]["message"].as_str().unwrap().contains(limit), "{answer}");
    }
    client.send(call(2, "echo")).await;
    assert_eq!(client.next().await["id"], 2);
}

#[tokio::test(start_paused = true)]
async fn calls_past_the_limit_wait_then_are_refused_and_cancellations_still_arrive() {
    let mut client = limited(|limits| limits.concurrent_calls = 2);
    for id in 1..=5 {
        client.send(call(id, "slow")).await;
    }
    let refusal = client.next().await;
    assert_eq!(refusal["id"], 5);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("concurrent_calls"));
    for id in [1, 3] {
        client
            .send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}))
            .await;
    }
    client.hang_up().await;
    assert_eq!([client.next().await["id"].take(), client.next().await["id"].take()], [2, 4]);
    assert_eq!(client.line().await, None);
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_calls_finish_and_subscriptions_stop() {
    let mut client = Peer::client_of(server());
    let listen = modern(json!({"notifications": Filter::lists()}));
    let acknowledged = client.request("subscriptions/listen", listen).await;
    assert_eq!(acknowledged["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
    client.send(call(2, "slow")).await;
    client.hang_up().await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], "done");
    assert_eq!(client.line().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_slows_its_handler_and_one_that_leaves_ends_it() {
    async fn chatter(cx: Context, sent: State<Arc<AtomicUsize>>) {
        let _held = Arc::clone(&sent);
        loop {
            cx.progress(sent.fetch_add(1, Ordering::Relaxed) as f64, None, None).await;
        }
    }
    let sent = Arc::new(AtomicUsize::new(0));
    let mut client =
        Peer::client_of(server().state(sent.clone()).tool("chatter", "Talks", chatter));
    let mut request = call(1, "chatter");
    request["params"]["_meta"]["progressToken"] = "p".into();
    client.send(request).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!((1..20_000).contains(&sent.load(Ordering::Relaxed)), "{sent:?}");
    drop(client);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(Arc::strong_count(&sent), 1);
}
