//! No call is sent on a connection that the server may be about to close.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::yield_now;
use tokio::time::{advance, pause, resume};
use trunkline::{Client, Outcome};

use super::call;
use super::mock::{Mock, text};

/// The clock runs otherwise, since a paused one would skip ahead while a socket is awaited.
async fn idle(milliseconds: u64) {
    pause();
    advance(Duration::from_millis(milliseconds)).await;
    resume();
}

/// The connection that a call comes on.
async fn connection(client: &Client, mock: &mut Mock, headers: &[(&str, &str)]) -> usize {
    let mut connection = 0;
    let output = call(client, mock, async |request| {
        connection = request.connection;
        request.result_with(headers, text("done")).await;
    });
    output.await.unwrap();
    connection
}

#[tokio::test]
async fn a_connection_is_used_only_well_within_the_server_s_timeout() {
    for (hint, milliseconds, is_reused) in [
        ("timeout=2", 2600, false),
        ("timeout=2", 1900, false),
        ("max=100, Timeout = \"1\"", 600, false),
        ("timeout=0", 0, false),
        ("timeout=8", 2000, true),
        ("timeout=600", 5000, false),
        ("timeout=soon", 0, true),
        ("timeout=-1", 1900, false),
        ("", 1900, false),
        ("", 0, true),
    ] {
        let (mut mock, client) = Mock::with_client().await;
        let first = connection(&client, &mut mock, &[("keep-alive", hint)]).await;
        idle(milliseconds).await;
        let second = connection(&client, &mut mock, &[]).await;
        assert_eq!(first == second, is_reused, "{hint} after {milliseconds} ms");
    }
}

#[tokio::test]
async fn a_call_that_crossed_a_close_is_not_repeated_and_the_next_does_not_cross_one() {
    let hint = [("keep-alive", "timeout=60")];
    let (mut mock, client) = Mock::with_client().await;
    connection(&client, &mut mock, &hint).await;
    idle(2000).await;
    let lost = call(&client, &mut mock, async |request| drop(request)).await.unwrap_err();
    assert_eq!(lost.outcome(), Outcome::OutcomeUnknown);
    assert!(mock.is_quiet());

    let first = connection(&client, &mut mock, &hint).await;
    idle(2000).await;
    assert_ne!(connection(&client, &mut mock, &hint).await, first);
}

#[tokio::test]
async fn a_server_s_real_timeout_is_learned_from_an_idle_connection_that_it_closes() {
    let hint = [("keep-alive", "timeout=60")];
    let (mut mock, client) = Mock::with_client().await;
    let (output, mut socket) = tokio::join!(client.call("work", ()), async {
        let mut request = mock.expect("tools/call").await;
        let body = request.response(text("done")).to_string();
        let length = body.len().to_string();
        request.head(200, &[super::mock::JSON, hint[0], ("content-length", &length)]).await;
        let mut socket = request.into_socket();
        socket.write_all(body.as_bytes()).await.unwrap();
        socket
    });
    output.unwrap();
    idle(2000).await;
    socket.shutdown().await.unwrap();
    assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
    yield_now().await;

    let first = connection(&client, &mut mock, &hint).await;
    idle(1900).await;
    assert_ne!(connection(&client, &mut mock, &hint).await, first);
}
