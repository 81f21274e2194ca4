//! What an HTTP server can make its client hold: large replies, idle connections and threads.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::call;
use super::mock::{JSON, Mock, discovery, text};

#[tokio::test]
async fn a_large_reply_waits_while_others_fill_the_memory_and_small_ones_pass() {
    for is_stream in [false, true] {
        let (mut mock, client) = Mock::with_client().await;
        let spawn_call = || {
            let client = client.clone();
            tokio::spawn(async move { client.call("work", ()).await })
        };
        let mut stalled = Vec::new();
        for _ in 0..2 {
            spawn_call();
            let mut request = mock.expect("tools/call").await;
            request.head(200, &[JSON, ("content-length", &(8 << 20).to_string())]).await;
            stalled.push(request);
        }
        call(&client, &mut mock, async |it| it.result(text("small")).await).await.unwrap();

        let (mut large, result) = (pin!(spawn_call()), text(&"x".repeat(200_000)));
        let request = mock.expect("tools/call").await;
        tokio::spawn(async move {
            if is_stream {
                request.events().await.result(result).await
            } else {
                request.result(result).await
            }
        });
        for _ in 0..30 {
            call(&client, &mut mock, async |it| it.result(text("small")).await).await.unwrap();
        }
        assert!((&mut large).now_or_never().is_none());
        stalled.pop();
        assert_eq!(large.await.unwrap().unwrap().text().len(), 200_000);
    }
}

#[tokio::test]
async fn a_reply_that_waits_for_memory_does_not_time_out() {
    let mut mock = Mock::start().await;
    let client = mock.modern(mock.builder().timeout(Duration::from_secs(10))).await;
    let mut calls = Vec::new();
    for _ in 0..3 {
        let caller = client.clone();
        let called = tokio::spawn(async move { caller.call("work", ()).await });
        let mut request = mock.expect("tools/call").await;
        request.head(200, &[JSON, ("content-length", &(8 << 20).to_string())]).await;
        call(&client, &mut mock, async |it| it.result(text("small")).await).await.unwrap();
        calls.push((called, request));
    }
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(20)).await;
    assert!(!calls[2].0.is_finished());

    // Once nothing is held back, the server's silence counts again.
    let (waiting, _request) = calls.pop().unwrap();
    drop(calls);
    assert!(waiting.await.unwrap().unwrap_err().message().contains("(timeout)"));
}

#[tokio::test]
async fn calls_that_are_not_polled_keep_no_large_reply_waiting() {
    let (mut mock, client) = Mock::with_client().await;
    let mut stalled = Vec::new();
    for _ in 0..2 {
        let mut unpolled = Box::pin(client.call("work", ()).into_future());
        let announce = async {
            let mut request = mock.expect("tools/call").await;
            request.head(200, &[JSON, ("content-length", &(8 << 20).to_string())]).await;
            call(&client, &mut mock, async |it| it.result(text("")).await).await.unwrap();
            request
        };
        let request = tokio::select! {
            biased;
            _ = &mut unpolled => unreachable!(),
            request = announce => request,
        };
        stalled.push((unpolled, request));
    }
    let large = text(&"x".repeat(200_000));
    call(&client, &mut mock, async |it| it.result(large).await).await.unwrap();
}

/// Runs itself again in a process with few descriptors.
#[cfg(unix)]
#[tokio::test]
async fn calls_raise_the_descriptor_limit_and_an_answer_passes_when_they_fill_it() {
    if std::env::var_os("HAS_FEW_DESCRIPTORS").is_none() {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"ulimit -Sn 60 && ulimit -Hn 240 && exec "$@""#, "sh"]);
        shell.arg(std::env::current_exe().unwrap()).arg("calls_raise_the_descriptor_limit");
        let output = shell.env("HAS_FEW_DESCRIPTORS", "1").output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    let mut mock = Mock::start().await;
    let (client, mut streams) = (mock.legacy_without_stream(mock.builder()).await, Vec::new());
    let refusal = loop {
        let client = client.clone();
        tokio::select! {
            result = tokio::spawn(async move { client.call("work", ()).await }) => break result,
            request = mock.expect("tools/call") => streams.push(request.events().await),
        }
    };
    assert!(refusal.unwrap().unwrap_err().message().contains("80 connections"));
    streams[0].message(json!({"jsonrpc": "2.0", "id": "asked", "method": "ping"})).await;
    assert_eq!(mock.next().await.body["id"], "asked");
}

#[tokio::test]
async fn undeclared_lists_are_asked_for_on_one_connection() {
    let mut mock = Mock::start().await;
    let address = trunkline::http::Address::new(&mock.url()).unwrap();
    let connector = trunkline::client::Connector::new(address).find_undeclared_lists(true);
    let (connection, ()) = tokio::join!(connector.connect(), async {
        mock.expect("server/discover").await.result(discovery()).await;
        for _ in 0..3 {
            let request = mock.next().await;
            assert_eq!(request.connection, 0);
            request.error(200, -32601, "Method not found").await;
        }
    });
    connection.unwrap();
}

#[tokio::test]
async fn a_connection_that_is_too_old_to_use_is_closed() {
    let (mut mock, client) = Mock::with_client().await;
    let (output, ()) = tokio::join!(client.call("work", ()), async {
        let mut request = mock.expect("tools/call").await;
        let body = request.response(text("done")).to_string();
        let length = body.len().to_string();
        request.head(200, &[JSON, ("content-length", &length), ("keep-alive", "timeout=1")]).await;
        let mut socket = request.into_socket();
        socket.write_all(body.as_bytes()).await.unwrap();
        assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
    });
    output.unwrap();
}

/// A thread costs more memory than all else that an idle connection has.
#[cfg(feature = "auth")]
#[test]
fn looking_for_a_login_starts_no_thread() {
    use std::sync::atomic::{AtomicBool, Ordering};

    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().on_thread_start(|| HAS_STARTED.store(true, Ordering::SeqCst));
    runtime.build().unwrap().block_on(async {
        let (mut mock, directory) = (Mock::start().await, tempfile::tempdir().unwrap());
        let oauth = trunkline::auth::OAuth::new().directory(directory.path());
        let address = trunkline::http::Address::new(&mock.url()).unwrap().oauth(oauth);
        mock.modern(trunkline::Client::builder(address)).await;
    });
    assert!(!HAS_STARTED.load(Ordering::SeqCst));
}
