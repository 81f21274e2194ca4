//! HTTP+SSE, which a client falls back to when its POSTs are refused.

use serde_json::json;
use trunkline::{Client, Outcome};

use super::call;
use super::mock::{Mock, Stream, initialize_result, text};

/// Refuses both openings, and starts the stream with this endpoint.
async fn announce(mock: &mut Mock, endpoint: &str) -> Stream {
    mock.expect("server/discover").await.status(405).await;
    mock.expect("initialize").await.status(405).await;
    let mut stream = mock.expect_line("GET /mcp").await.events().await;
    stream.bytes(format!("event: endpoint\r\ndata: {endpoint}\r\n\r\n")).await;
    stream
}

async fn connect(mock: &mut Mock) -> (Client, Stream) {
    let (client, stream) = tokio::join!(mock.builder().connect(), async {
        let mut stream = announce(mock, "/messages?session=1").await;
        let initialize = mock.expect_line("POST /messages?session=1").await;
        stream.message(initialize.response(initialize_result("2024-11-05"))).await;
        initialize.respond(202, &[], "Accepted").await;
        mock.expect("notifications/initialized").await.status(202).await;
        stream
    });
    (client.unwrap(), stream)
}

#[tokio::test]
async fn answers_come_on_the_stream_and_a_refused_post_fails_only_its_call() {
    let mut mock = Mock::start().await;
    let (client, mut stream) = connect(&mut mock).await;
    assert_eq!(client.connection().version(), "2024-11-05");
    let refused =
        call(&client, &mut mock, async |request| request.status(413).await).await.unwrap_err();
    assert_eq!((refused.outcome(), refused.http_status()), (Outcome::Http, Some(413)));

    let output = call(&client, &mut mock, async |request| {
        let answer = request.response(text("done"));
        request.status(202).await;
        stream.message(answer).await;
    });
    assert_eq!(output.await.unwrap().text(), "done");

    stream.message(json!({"jsonrpc": "2.0", "id": "p", "method": "ping"})).await;
    let pong = mock.expect_line("POST /messages?session=1").await;
    assert_eq!(pong.body, json!({"jsonrpc": "2.0", "id": "p", "result": {}}));
    pong.status(202).await;
    drop(client);
    stream.disconnected().await;
}

#[tokio::test]
async fn the_end_of_the_stream_is_the_end_of_the_connection() {
    let mut mock = Mock::start().await;
    let (client, stream) = connect(&mut mock).await;
    let output = call(&client, &mut mock, async |request| {
        request.status(202).await;
        stream.end().await;
    });
    assert_eq!(output.await.unwrap_err().outcome(), Outcome::OutcomeUnknown);
    assert!(client.connection().closed().await.message().contains("closed the event stream"));
    assert_eq!(client.call("work", ()).await.unwrap_err().outcome(), Outcome::Transport);
}

#[tokio::test]
async fn nothing_is_posted_to_an_endpoint_of_another_origin() {
    let (mut mock, other) = (Mock::start().await, Mock::start().await);
    let elsewhere = other.url();
    let (client, _stream) = tokio::join!(mock.builder().connect(), announce(&mut mock, &elsewhere));
    let error = client.unwrap_err();
    assert!(error.message().contains("another origin"), "{error:?}");
    assert!(other.is_quiet());
}
