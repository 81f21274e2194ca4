//! Stopping without losing a request.

use std::io::ErrorKind;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, pause};
use trunkline::http::Listener;

use super::listener::Running;
use super::*;

const NOT_RUN: &[&str] = &["HTTP/1.1 503", "connection: close", "retry-after: 1", "didn't run"];

#[tokio::test]
async fn shutdown_ends_subscriptions_and_idle_connections_and_waits_for_calls() {
    let gate = Gate::new();
    let mut running = Running::start(server(&gate), 2).await;
    let mut idle = running.send(&Post::call("echo", "hello")).await;
    idle.until("hello").await;
    let mut subscription = running.send(&Post::listen()).await;
    subscription.until("acknowledged").await;
    let call = running.send(&Post::call("wait", "finished")).await;
    assert_eq!(gate.next().await, "started");

    running.stop();
    assert_names(&idle.until_closed().await, NOT_RUN);
    assert_names(&subscription.until_closed().await, &[r#""resultType":"complete""#]);
    let late = running.send(&Post::call("echo", "")).await;
    assert_names(&late.until_closed().await, NOT_RUN);

    gate.release();
    assert_names(&call.until_closed().await, &["HTTP/1.1 200", "connection: close", "finished"]);
    running.serving.await.unwrap().unwrap();
}

#[tokio::test]
async fn one_deadline_covers_calls_that_never_end_and_the_work_of_draining() {
    let (gate, limits) = (Gate::new(), limits(|it| it.drain_timeout = Duration::from_secs(100)));
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1).limits(limits);
    let post = Post::call("wait", "").to_http1("/");
    let _call = listener::Socket::sending(listener.address(), &post).await;
    let mut stopped_at = None;
    let shutdown = async {
        assert_eq!(gate.next().await, "started");
        pause();
        stopped_at = Some(Instant::now());
    };
    let drain = tokio::time::sleep(Duration::from_secs(90));
    listener.serve_and_drain(serve(server(&gate)), shutdown, drain).await.unwrap();
    assert_eq!(stopped_at.unwrap().elapsed().as_secs(), 100);
    assert_eq!(gate.next().await, "dropped");
}

#[tokio::test(start_paused = true)]
async fn with_no_connections_it_stops_at_once() {
    let (start, listener) = (Instant::now(), Listener::bind("127.0.0.1:0").await.unwrap());
    listener.threads(1).serve_mcp(service(), async {}).await.unwrap();
    assert!(start.elapsed() < Duration::from_millis(100));
}

#[tokio::test]
async fn a_request_on_an_idle_connection_is_told_that_it_did_not_run() {
    let mut running = Running::start(server(&Gate::new()), 1).await;
    let post = Post::call("echo", "hello");
    let mut idle = running.send(&post).await;
    idle.until("hello").await;
    let mut subscription = running.send(&Post::listen()).await;
    subscription.until("acknowledged").await;

    running.stop();
    subscription.until("complete").await;
    idle.write(&post.to_http1("/mcp")).await;
    assert_names(&idle.until("Send it again").await, NOT_RUN);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn clients_that_never_let_up_get_an_answer_or_no_connection() {
    let (gate, post) = (Gate::new(), Post::call("echo", "hello").header("connection", "close"));
    let mut running = Running::start(server(&gate), 1).await;
    let clients = [(); 8].map(|()| {
        let (address, post, gate) = (running.address, post.to_http1("/mcp"), gate.clone());
        tokio::spawn(async move {
            loop {
                let mut stream = match TcpStream::connect(address).await {
                    Ok(stream) => stream,
                    Err(error) => return assert_eq!(error.kind(), ErrorKind::ConnectionRefused),
                };
                stream.write_all(post.as_bytes()).await.unwrap();
                let mut text = String::new();
                stream.read_to_string(&mut text).await.unwrap();
                assert!(text.contains("hello") || text.contains("didn't run"), "{text:?}");
                gate.report.send("answered").unwrap();
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
    });
    gate.next().await;
    running.stop();
    running.serving.await.unwrap().unwrap();
    for client in clients {
        client.await.unwrap();
    }
}
