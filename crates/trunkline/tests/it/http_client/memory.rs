//! What an HTTP server can make its client hold: large replies, idle connections and threads.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::call;
use super::mock::{JSON, Mock, text};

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
