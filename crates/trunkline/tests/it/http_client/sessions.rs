//! Streamable HTTP with a server of an older revision.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use trunkline::model::{Change, Filter};
use trunkline::{Answer, AskKind, Outcome};

use super::call;
use super::mock::{Mock, SESSION, text};

fn form(id: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let params = json!({"message": id, "requestedSchema": schema});
    json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params})
}

#[tokio::test]
async fn a_session_names_itself_on_each_request_and_is_deleted_when_closed_or_dropped() {
    for is_closed in [true, false] {
        let mut mock = Mock::start().await;
        let (client, get) = mock.legacy(mock.builder()).await;
        assert_eq!(get.header(SESSION), Some("first"));
        let output = call(&client, &mut mock, async |request| {
            let sent = [SESSION, "mcp-protocol-version", "mcp-method"].map(|it| request.header(it));
            assert_eq!(sent, [Some("first"), Some("2025-06-18"), None]);
            request.events().await.result(text("done")).await;
        });
        assert_eq!(output.await.unwrap().text(), "done");

        let ending = async move {
            if is_closed {
                client.close().await;
            }
        };
        tokio::join!(ending, get.disconnected(), async {
            let delete = mock.expect_line("DELETE /mcp").await;
            assert_eq!(delete.header(SESSION), Some("first"));
            delete.status(405).await;
        });
    }
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_once_and_the_call_resent() {
    for is_forgotten_again in [false, true] {
        let mut mock = Mock::start().await;
        let client = mock.legacy_without_stream(mock.builder()).await;
        let (output, ()) = tokio::join!(client.call("work", ()), async {
            mock.expect("tools/call").await.error(404, -32001, "Session not found").await;
            mock.handshake("second").await.status(405).await;
            let resent = mock.expect("tools/call").await;
            assert_eq!(resent.header(SESSION), Some("second"));
            match is_forgotten_again {
                true => resent.status(404).await,
                false => resent.result(text("done")).await,
            }
        });
        let expected = if is_forgotten_again { Err(Outcome::Transport) } else { Ok("done".into()) };
        assert_eq!(output.map(|it| it.text()).map_err(|it| it.outcome()), expected);
    }
}

#[tokio::test]
async fn a_broken_stream_is_resumed_from_its_last_event_no_sooner_than_it_said() {
    let mut mock = Mock::start().await;
    let client = mock.legacy_without_stream(mock.builder()).await;
    let (output, ()) = tokio::join!(client.call("work", ()), async {
        let request = mock.expect("tools/call").await;
        let answer = request.response(text("done"));
        let broken_at = Instant::now();
        request.events().await.bytes("id: one\nretry: 600\ndata:\n\n").await;

        let get = mock.expect_line("GET /mcp").await;
        assert!(broken_at.elapsed() >= Duration::from_millis(600));
        assert_eq!(
            (get.header("last-event-id"), get.header(SESSION)),
            (Some("one"), Some("first"))
        );
        let mut stream = get.events().await;
        stream.bytes("id: two\nretry: 0\n\nid: unfinished\n").await;
        stream.end().await;

        mock.expect_line("GET /mcp").await.status(503).await;
        let get = mock.expect_line("GET /mcp").await;
        assert_eq!(get.header("last-event-id"), Some("two"));
        get.events().await.message(answer).await;
    });
    assert_eq!(output.unwrap().text(), "done");
}

#[tokio::test]
async fn a_stream_that_cannot_be_resumed_leaves_the_outcome_unknown() {
    let resumable = "id: one\nretry: 0\ndata:\n\n";
    for (events, refusals) in
        [(": no id\n\n", &[][..]), (resumable, &[404]), (resumable, &[400]), (resumable, &[502; 3])]
    {
        let mut mock = Mock::start().await;
        let client = mock.legacy_without_stream(mock.builder()).await;
        let (output, ()) = tokio::join!(client.call("work", ()), async {
            mock.expect("tools/call").await.events().await.bytes(events).await;
            for status in refusals {
                mock.expect_line("GET /mcp").await.respond(*status, &[], "No such session").await;
            }
        });
        assert_eq!(output.unwrap_err().outcome(), Outcome::OutcomeUnknown);
        assert!(mock.is_quiet());
    }
}

#[tokio::test]
async fn dropping_a_legacy_call_tells_the_server() {
    let mut mock = Mock::start().await;
    let client = mock.legacy_without_stream(mock.builder()).await;
    let request = tokio::select! {
        output = client.call("work", ()) => panic!("{output:?}"),
        request = mock.expect("tools/call") => request,
    };
    let cancelled = mock.expect("notifications/cancelled").await;
    assert_eq!(cancelled.body["params"]["requestId"], request.body["id"]);
    assert_eq!(cancelled.header(SESSION), Some("first"));
}

#[tokio::test]
async fn an_ask_on_a_calls_own_stream_belongs_to_that_call_and_not_to_an_older_one() {
    let mut mock = Mock::start().await;
    let refusing = async |_| Err(trunkline::Error::new(Outcome::Denied, "Not now"));
    let client =
        mock.legacy_without_stream(mock.builder().on_ask(&[AskKind::Form], refusing)).await;
    let older = tokio::spawn({
        let client = client.clone();
        async move { client.call("older", ()).await }
    });
    let waiting = mock.expect("tools/call").await;
    let newer =
        call(&client, &mut mock, async |request| request.events().await.message(form("q")).await);
    assert_eq!(newer.await.unwrap_err().outcome(), Outcome::Denied);
    waiting.result(text("done")).await;
    assert_eq!(older.await.unwrap().unwrap().text(), "done");
}

#[tokio::test]
async fn pings_asks_progress_and_the_answer_are_taken_from_either_stream() {
    for uses_get_stream in [false, true] {
        let mut mock = Mock::start().await;
        let builder = mock
            .builder()
            .on_ask(&[AskKind::Form], async |_| Ok(Answer::form(json!({"name": "Ada"}))));
        let (client, get) = mock.legacy(builder).await;
        let get_stream = get.events().await;
        let (report, mut reports) = mpsc::unbounded_channel();
        let client = client.with_progress(move |it| report.send(it.progress).unwrap());
        let (output, ()) = tokio::join!(client.call("work", ()), async {
            let request = mock.expect("tools/call").await;
            let token = request.body["params"]["_meta"]["progressToken"].clone();
            let answer = request.response(text("done"));
            let mut stream = if uses_get_stream {
                request.status(202).await;
                get_stream
            } else {
                request.events().await
            };
            stream
                .notify("notifications/progress", json!({"progressToken": token, "progress": 2}))
                .await;
            for (request, result) in [
                (json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}), json!({})),
                (form("q"), json!({"action": "accept", "content": {"name": "Ada"}})),
            ] {
                stream.message(request.clone()).await;
                let response = mock.expect_line("POST /mcp").await;
                assert_eq!(
                    response.body,
                    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
                );
                response.status(202).await;
            }
            stream.message(answer).await;
        });
        assert_eq!(output.unwrap().text(), "done");
        assert_eq!(reports.try_recv(), Ok(2.0));
    }
}

#[tokio::test]
async fn the_get_stream_is_opened_again_and_its_changes_reach_a_subscriber() {
    let mut mock = Mock::start().await;
    let (client, get) = mock.legacy(mock.builder()).await;
    let mut subscription = client.listen(Filter::lists()).await.unwrap();
    get.events().await.bytes("id: 7\nretry: 0\n\n").await;

    let resuming = mock.expect_line("GET /mcp").await;
    assert_eq!(resuming.header("last-event-id"), Some("7"));
    resuming.status(400).await;
    let anew = mock.expect_line("GET /mcp").await;
    assert_eq!(anew.header("last-event-id"), None);
    anew.events().await.notify("notifications/tools/list_changed", json!({})).await;
    assert_eq!(subscription.next().await.unwrap(), Some(Change::Tools));
}

#[tokio::test]
async fn a_subscriber_who_makes_no_calls_still_gets_a_new_session_after_a_restart() {
    let mut mock = Mock::start().await;
    let (client, get) = mock.legacy(mock.builder()).await;
    let mut subscription = client.listen(Filter::lists()).await.unwrap();
    let (change, ()) = tokio::join!(subscription.next(), async {
        get.events().await.bytes("retry: 0\n\n").await;
        mock.expect_line("GET /mcp").await.status(404).await;
        mock.handshake("second").await.status(405).await;
    });
    assert_eq!(change.unwrap(), Some(Change::Tools));
}
