//! Responses that are event streams, and the connections under them.

use serde_json::json;
use tokio::sync::mpsc;
use trunkline::Outcome;
use trunkline::model::{Change, Filter};

use super::call;
use super::mock::{Mock, text};

#[tokio::test]
async fn a_stream_is_read_however_its_bytes_are_cut() {
    let mut mock = Mock::start().await;
    let (report, mut reports) = mpsc::unbounded_channel();
    let client =
        mock.modern(mock.builder()).await.with_progress(move |it| report.send(it).unwrap());
    let output = call(&client, &mut mock, async |request| {
        let params = json!({"progressToken": request.body["params"]["_meta"]["progressToken"], "progress": 1});
        let progress =
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        let answer =
            format!("{:#}", request.response(text("héllo 世界 🌍"))).replace('\n', "\r\ndata: ");
        let events = format!(
            "\u{feff}: hello\r\n\r\nid: 1\ndata:\n\nevent: ping\ndata: {{\"error\": 1}}\n\ndata: noise\n\n\
             data: {progress}\r\rdata: {answer}\r\n\r\n"
        );
        let mut stream = request.events().await;
        for byte in events.bytes() {
            stream.bytes([byte]).await;
        }
        stream.end().await;
    });
    assert_eq!(output.await.unwrap().text(), "héllo 世界 🌍");
    assert_eq!(reports.try_recv().unwrap().progress, 1.0);
}

#[tokio::test]
async fn a_modern_stream_that_ends_unanswered_fails_at_once_even_with_an_event_id() {
    let (mut mock, client) = Mock::with_client().await;
    for ends_cleanly in [true, false] {
        let output = call(&client, &mut mock, async |request| {
            let mut stream = request.events().await;
            stream.bytes("id: 1\ndata:\n\ndata: {\"jsonrpc\"").await;
            if ends_cleanly {
                stream.end().await;
            }
        });
        assert_eq!(output.await.unwrap_err().outcome(), Outcome::OutcomeUnknown);
    }
    assert!(mock.is_quiet());
}

#[tokio::test]
async fn an_event_that_can_never_become_a_result_fails_the_call() {
    let (mut mock, client) = Mock::with_client().await;
    let events: [&[u8]; 3] = [
        br#"{"jsonrpc": "2.0", "id": null, "error": {"code": -32603, "message": "Broken"}}"#,
        br#"{"jsonrpc": "2.0", "id": 3, "result": {}, "error": {"code": 1, "message": "Both"}}"#,
        br#"{"jsonrpc": "2.0", "id": 0, "method": "roots/list"}"#,
    ];
    for event in events {
        let output = call(&client, &mut mock, async |request| {
            request.events().await.bytes([b"data: ", event, b"\n\n"].concat()).await;
        });
        assert_eq!(output.await.unwrap_err().outcome(), Outcome::Protocol);
    }
}

#[tokio::test]
async fn dropping_a_modern_call_closes_its_connection_and_sends_nothing() {
    let (mut mock, client) = Mock::with_client().await;
    for has_begun in [false, true] {
        let mut request = tokio::select! {
            output = client.call("work", ()) => panic!("{output:?}"),
            request = mock.expect("tools/call") => request,
        };
        if has_begun {
            request.head(200, &[("content-type", "text/event-stream")]).await;
        }
        request.disconnected().await;
    }
    client.close().await;
    assert!(mock.is_quiet());
}

#[tokio::test]
async fn a_quiet_subscription_outlives_any_number_of_keep_alives_but_not_its_client() {
    let (mut mock, client) = Mock::with_message_size(1000).await;
    let (subscription, mut stream) = tokio::join!(client.listen(Filter::lists()), async {
        let mut stream = mock.expect("subscriptions/listen").await.events().await;
        let agreed = json!({"notifications": {"toolsListChanged": true}});
        stream.notify("notifications/subscriptions/acknowledged", agreed).await;
        stream
    });
    let mut subscription = subscription.unwrap();
    assert!(subscription.filter().tools && !subscription.filter().prompts);
    let (change, ()) = tokio::join!(subscription.next(), async {
        for _ in 0..1000 {
            stream.bytes(": still here\n\n").await;
            tokio::task::yield_now().await;
        }
        stream.notify("notifications/tools/list_changed", json!({})).await;
    });
    assert_eq!(change.unwrap(), Some(Change::Tools));

    client.close().await;
    subscription.next().await.unwrap_err();
    stream.disconnected().await;
    assert_eq!(client.call("work", ()).await.unwrap_err().outcome(), Outcome::Transport);
}

#[tokio::test]
async fn calls_in_turn_share_a_connection_and_calls_at_once_do_not_wait_for_each_other() {
    let (mut mock, client) = Mock::with_client().await;
    for _ in 0..3 {
        let output = call(&client, &mut mock, async |request| {
            assert_eq!(request.connection, 0);
            request.result(text("done")).await;
        });
        output.await.unwrap();
    }
    let (a, b, ()) = tokio::join!(client.call("a", ()), client.call("b", ()), async {
        let (first, second) = (mock.next().await, mock.next().await);
        for request in [second, first] {
            let name = text(request.header("mcp-name").unwrap());
            request.result(name).await;
        }
    });
    assert_eq!([a.unwrap().text(), b.unwrap().text()], ["a", "b"]);
}

#[tokio::test]
async fn a_connection_that_the_server_ended_is_not_used_again() {
    let (mut mock, client) = Mock::with_client().await;
    for connection in 0..3 {
        let output = call(&client, &mut mock, async |request| {
            assert_eq!(request.connection, connection);
            let response = request.response(text("done")).to_string();
            request.respond(200, &[("connection", "close")], &response).await;
        });
        output.await.unwrap();
    }
}
