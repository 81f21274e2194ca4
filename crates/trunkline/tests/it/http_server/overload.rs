//! The limits on all of a listener's clients together.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use trunkline::http::Listener;

use super::listener::{Running, Socket};
use super::sessions::initialize;
use super::*;

async fn start(gate: &Gate, set: impl FnOnce(&mut Limits)) -> Running {
    let large = || async { "x".repeat(8 << 20) + "the end" };
    Running::start(server(gate).tool("large", "Says much", large).limits(limits(set)), 1).await
}

async fn assert_shed(socket: &mut Socket, limit: &str) {
    let text = socket.until("Send it again").await;
    assert_names(&text, &["HTTP/1.1 503", "retry-after: 1", "transport", "didn't run", limit]);
}

async fn assert_served(running: &Running) -> Socket {
    let mut socket = running.send(&Post::call("echo", "hello")).await;
    assert_names(&socket.until("}").await, &["HTTP/1.1 200", "hello"]);
    socket
}

#[tokio::test]
async fn services_behind_one_listener_share_its_limit_on_requests() {
    let gate = Gate::new();
    let router = (axum::Router::new().route("/healthz", axum::routing::get(async || "alive")))
        .route_service("/a", serve(server(&gate)))
        .route_service("/b", serve(server(&gate)));
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
    let (address, limits) = (listener.address(), limits(|it| it.concurrent_requests = 1));
    tokio::spawn(listener.limits(limits).serve(router, std::future::pending()));
    let send = async |post: Post, path| Socket::sending(address, &post.to_http1(path)).await;

    let mut running = send(Post::call("wait", "done").with_progress(), "/a").await;
    running.until("progress").await;
    let mut refused = send(Post::call("echo", ""), "/b").await;
    assert_shed(&mut refused, "1 requests at once (concurrent_requests)").await;
    send(Post::listen(), "/b").await.until("acknowledged").await;
    send(Post::bare(json!({})).method(Method::GET), "/healthz").await.until("alive").await;

    gate.release();
    running.until("\r\n0\r\n").await;
    refused.write(&Post::call("echo", "hello").to_http1("/b")).await;
    refused.until("hello").await;
}

#[tokio::test]
async fn answers_and_cancellations_pass_a_full_listener() {
    let gate = Gate::new();
    let running = start(&gate, |it| it.concurrent_requests = 1).await;
    let opened = running.send(&initialize("2025-11-25")).await.until("serverInfo").await;
    let session = opened.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap();
    let send = async |mut message: Value| {
        message["jsonrpc"] = json!("2.0");
        running.send(&Post::bare(message).header("mcp-session-id", session)).await
    };
    let call = |name| {
        let params = json!({ "name": name, "arguments": { "text": "" } });
        json!({ "id": 1, "method": "tools/call", "params": params })
    };

    let mut asking = send(call("ask")).await;
    let asked = asking.until("}\n\n").await;
    let ask = asked.lines().find_map(|line| line.strip_prefix("data: ")).unwrap();
    let ask: Value = serde_json::from_str(ask).unwrap();
    assert_shed(&mut send(call("echo")).await, "concurrent_requests").await;
    let result = json!({ "action": "accept", "content": { "text": "hello" } });
    send(json!({ "id": ask["id"], "result": result })).await.until("HTTP/1.1 202").await;
    asking.until("\r\n0\r\n").await;

    let _waiting = send(call("wait")).await;
    assert_eq!(gate.next().await, "started");
    let retry = Post::call("echo", "").edit(|body| body["params"]["inputResponses"] = json!({}));
    assert_names(&running.send(&retry).await.until("}").await, &["HTTP/1.1 200"]);
    let _cancel =
        send(json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } })).await;
    assert_eq!(gate.next().await, "dropped");
}

#[tokio::test]
async fn subscriptions_have_a_limit_of_their_own_and_leave_connections_for_requests() {
    let set: [fn(&mut Limits); 2] = [|it| it.subscriptions = 3, |it| it.connections = 4];
    for set in set {
        let (running, mut open) = (start(&Gate::new(), set).await, Vec::new());
        for _ in 0..3 {
            let mut subscription = running.send(&Post::listen()).await;
            subscription.until("acknowledged").await;
            open.push(subscription);
        }
        assert_shed(&mut running.send(&Post::listen()).await, "3 open subscriptions").await;
        assert_served(&running).await;

        let mut closing = open.remove(0);
        closing.0.shutdown().await.unwrap();
        closing.until_closed().await;
        running.send(&Post::listen()).await.until("acknowledged").await;
    }
}

#[tokio::test]
async fn the_stalest_connection_makes_room_and_a_running_call_never_does() {
    let gate = Gate::new();
    let running = start(&gate, |it| it.connections = 3).await;
    let mut call = running.send(&Post::call("wait", "done")).await;
    assert_eq!(gate.next().await, "started");
    let mut stalest = Socket::sending(running.address, "POST /mcp HTTP/1.1\r\n").await;
    let mut idle = assert_served(&running).await;

    let mut newest = assert_served(&running).await;
    assert_shed(&mut stalest, "3 connections (connections)").await;
    for socket in [&mut idle, &mut newest] {
        socket.write(&Post::call("wait", "").to_http1("/mcp")).await;
        assert_eq!(gate.next().await, "started");
    }
    assert_shed(&mut running.send(&Post::call("echo", "")).await, "(connections)").await;
    gate.release();
    call.until("done").await;
}

#[tokio::test]
async fn half_sent_requests_give_way_to_a_newer_one() {
    let large = Post::call("echo", &"x".repeat(100_000)).to_http1("/mcp");
    let long_headers = format!("POST /mcp HTTP/1.1\r\nfiller: {}", "x".repeat(60_000));
    for half in [&large[..60_000], &long_headers] {
        let running = start(&Gate::new(), |it| it.receive_memory = 64 << 10).await;
        let mut stale = Socket::sending(running.address, half).await;
        assert_served(&running).await;
        // It is larger than the limit, and is taken since it is then alone.
        let mut newer = Socket::sending(running.address, &large[..90_000]).await;
        assert_shed(&mut stale, "65536 bytes of unfinished requests (receive_memory)").await;
        newer.write(&large[90_000..]).await;
        assert_names(&newer.until("xxx").await, &["HTTP/1.1 200"]);
    }
}

#[tokio::test]
async fn headers_past_their_limit_are_refused_by_its_name() {
    let running = start(&Gate::new(), |it| it.header_size = 10_000).await;
    let post = |size| Post::call("echo", "hello").header("filler", &"x".repeat(size));
    let mut socket = running.send(&post(9_000)).await;
    socket.until("hello").await;
    socket.write(&post(10_000).to_http1("/mcp")).await;
    assert_names(&socket.until_closed().await, &["HTTP/1.1 431", "10000 bytes (header_size)"]);
}

#[tokio::test]
async fn an_unread_response_gives_way_to_a_newer_one() {
    let running = start(&Gate::new(), |it| it.send_memory = 10 << 20).await;
    let (post, mut readers) = (Post::call("large", "").header("connection", "close"), Vec::new());
    for _ in 0..2 {
        let mut reader = running.send(&post).await;
        reader.0.read_u8().await.unwrap();
        readers.push(reader);
    }
    assert!(readers.pop().unwrap().until_closed().await.contains("the end"));
    assert!(!readers.pop().unwrap().until_closed().await.contains("the end"));
}

#[tokio::test]
async fn a_list_that_many_are_reading_counts_once() {
    let wordy = server(&Gate::new()).tool("wordy", &("x".repeat(8 << 20) + "the end"), echo);
    let running = Running::start(wordy.limits(limits(|it| it.send_memory = 10 << 20)), 1).await;
    let post = Post::request("tools/list", json!({})).header("connection", "close");
    let mut readers = Vec::new();
    for _ in 0..3 {
        let mut reader = running.send(&post).await;
        reader.0.read_u8().await.unwrap();
        readers.push(reader);
    }
    for reader in readers {
        assert!(reader.until_closed().await.contains("the end"));
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_keeps_nobody_from_a_turn() {
    let gate = Gate::new();
    let running = start(&gate, |it| it.concurrent_requests = 1).await;
    let _never_read = running.send(&Post::call("flood", "").with_progress()).await;
    assert_eq!(gate.next().await, "started");
    // It counts as running until the socket's buffers are full.
    let post = Post::call("echo", "hello");
    while !running.send(&post).await.until("}").await.contains("hello") {}
    assert!(gate.reports.lock().await.is_empty(), "it was served only once the other had gone");
}
