//! How principals share a listener's limits: what one of them holds never costs another.

use std::net::SocketAddr;

use tokio::io::AsyncReadExt;
use trunkline::endpoint::{BoxFuture, Caller, Endpoint};
use trunkline::http::Listener;
use trunkline::wire::Request as McpRequest;
use trunkline::{Frontend, Sealer};

use super::listener::Socket;
use super::sessions::initialize;
use super::*;

const MEMORY: usize = 1 << 20;

struct Shared {
    address: SocketAddr,
    gate: Gate,
}

impl Shared {
    async fn start(set: impl FnOnce(&mut Limits)) -> Self {
        let gate = Gate::new();
        let large = || async { "x".repeat(8 << 20) + "the end" };
        Self::serving(serve(server(&gate).tool("large", "Says much", large)), gate, set).await
    }

    async fn serving(service: Service, gate: Gate, set: impl FnOnce(&mut Limits)) -> Self {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1).limits(limits(set));
        let address = listener.address();
        tokio::spawn(listener.serve_mcp(service.authenticator(by_token), std::future::pending()));
        Self { address, gate }
    }

    async fn write(&self, text: &str) -> Socket {
        Socket::sending(self.address, text).await
    }

    async fn send(&self, user: &str, post: Post) -> Socket {
        self.write(&text_from(user, post)).await
    }

    async fn serves(&self, user: &str, size: usize) -> Socket {
        let mut socket = self.send(user, Post::call("echo", &"x".repeat(size))).await;
        assert_names(&socket.until("}}").await, &["HTTP/1.1 200"]);
        socket
    }

    /// Sends the request again and again, until it is refused. Returns those that run, and why.
    async fn fill(&self, request: &str) -> (Vec<Socket>, String) {
        let mut held = Vec::new();
        loop {
            let mut socket = self.write(request).await;
            let text = socket.until("\r\n\r\n").await;
            if text.contains("HTTP/1.1 503") {
                let rest = if text.ends_with('}') { "".into() } else { socket.until("}").await };
                return (held, text + &rest);
            }
            assert_names(&text, &["HTTP/1.1 200"]);
            held.push(socket);
            assert!(held.len() < 200, "nothing is refused");
        }
    }
}

fn text_from(user: &str, post: Post) -> String {
    post.header("authorization", &format!("Bearer token-of-{user}")).to_http1("/mcp")
}

fn slow_call(size: usize) -> Post {
    Post::call("wait", &"x".repeat(size)).with_progress()
}

fn chunked(request: &str) -> String {
    let (head, rest) = request.split_once("content-length: ").unwrap();
    let chunks = rest.split_once("\r\n\r\n").unwrap().1.as_bytes().chunks(5000);
    let chunks = chunks.map(|it| format!("{:x}\r\n{}\r\n", it.len(), str::from_utf8(it).unwrap()));
    format!("{head}transfer-encoding: chunked\r\n\r\n{}0\r\n\r\n", chunks.collect::<String>())
}

async fn open_session(shared: &Shared, user: &str) -> Post {
    let opened = shared.send(user, initialize("2025-11-25")).await.until("serverInfo").await;
    let id = opened.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap();
    Post::bare(json!({})).method(Method::GET).header("mcp-session-id", id)
}

#[tokio::test]
async fn the_bytes_of_running_requests_count_whatever_their_shape() {
    let filler = "x".repeat(50_000);
    let shapes = [
        text_from("ann", slow_call(100_000)),
        text_from("ann", slow_call(20_000)),
        chunked(&text_from("ann", slow_call(100_000))),
        text_from("ann", slow_call(0).header("filler", &filler)),
        text_from("ann", Post::listen().edit(|it| it["params"]["filler"] = json!(filler))),
        text_from("ann", Post::listen().header("filler", &filler)),
    ];
    for request in shapes {
        let shared = Shared::start(|it| it.receive_memory = MEMORY).await;
        let (held, refusal) = shared.fill(&request).await;
        assert!((MEMORY / 2..MEMORY).contains(&(held.len() * request.len())), "{}", held.len());
        assert_names(&refusal, &["retry-after: 1", "its share", "1048576 bytes", "receive_memory"]);
        shared.serves("bob", 100_000).await;
        shared.serves("ann", 10).await;
    }
}

#[tokio::test]
async fn a_request_is_refused_by_its_length_and_passes_once_another_has_ended() {
    let shared = Shared::start(|it| (it.receive_memory, it.message_size) = (MEMORY, MEMORY)).await;
    let request = text_from("ann", slow_call(600_000));
    let running = shared.write(&request).await;
    assert_eq!(shared.gate.next().await, "started");

    // One upload may go beyond the share, since it could be an answer.
    let head = &request[..request.find('{').unwrap()];
    let _beyond = shared.write(head).await;
    shared.serves("bob", 10).await;
    let refusal = shared.write(head).await.until_closed().await;
    assert_names(&refusal, &["HTTP/1.1 503", "connection: close", "(receive_memory)"]);
    // A client that writes all of its request before it reads learns why, too.
    let all = shared.send("ann", slow_call(8 << 20)).await;
    assert_names(&all.until_closed().await, &["HTTP/1.1 503", "(receive_memory)"]);

    drop(running);
    assert_eq!(shared.gate.next().await, "dropped");
    shared.serves("ann", 2 * MEMORY).await;
}

#[tokio::test]
async fn answers_and_retries_pass_beyond_the_share_up_to_the_size_of_one_message() {
    let shared = Shared::start(|it| (it.receive_memory, it.message_size) = (MEMORY, MEMORY)).await;
    let session = open_session(&shared, "ann").await.method(Method::POST);
    let legacy = |message: Value| session.clone().edit(|it| *it = message);
    let params = json!({ "name": "ask", "arguments": { "text": "x".repeat(900_000) } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut asking = shared.send("ann", legacy(call)).await;
    let asked = asking.until("}\n\n").await;
    let ask = asked.lines().find_map(|line| line.strip_prefix("data: ")).unwrap();
    let ask: Value = serde_json::from_str(ask).unwrap();

    let new_call = text_from("ann", slow_call(400_000));
    for request in [chunked(&new_call), new_call] {
        assert_names(&shared.fill(&request).await.1, &["(receive_memory)"]);
    }
    let retry = retry().edit(|it| it["params"]["arguments"]["text"] = json!("x".repeat(400_000)));
    let retry = text_from("ann", retry);
    let mut first = shared.write(&chunked(&retry)).await;
    assert_names(&first.until("\r\n").await, &["HTTP/1.1 200"]);
    let (others, refusal) = shared.fill(&retry).await;
    assert_eq!(others.len(), 1);
    assert_names(&refusal, &["(receive_memory)"]);

    let result = json!({ "action": "accept", "content": { "text": "y".repeat(200_000) } });
    let answer = legacy(json!({ "jsonrpc": "2.0", "id": ask["id"], "result": result }));
    assert_names(&shared.send("ann", answer).await.until("\r\n").await, &["HTTP/1.1 202"]);
    asking.until("yyy").await;
}

#[tokio::test]
async fn an_upload_beyond_the_share_evicts_nobody_else_s() {
    let shared = Shared::start(|it| it.receive_memory = MEMORY).await;
    let _running = shared.send("ann", slow_call(600_000)).await;
    assert_eq!(shared.gate.next().await, "started");
    let bobs = text_from("bob", Post::call("echo", &"x".repeat(210_000)));
    let mut arriving = shared.write(&bobs[..200_000]).await;
    shared.serves("cy", 10).await;
    assert_names(
        &shared.fill(&text_from("ann", slow_call(900_000))).await.1,
        &["(receive_memory)"],
    );
    arriving.write(&bobs[200_000..]).await;
    assert_names(&arriving.until("\r\n").await, &["HTTP/1.1 200"]);
}

/// Answers at once, and keeps each request.
struct Keeper(Arc<Mutex<Vec<McpRequest>>>);

impl Endpoint for Keeper {
    fn call(
        &self,
        request: McpRequest,
        _: Caller,
    ) -> BoxFuture<'_, trunkline::Result<trunkline::wire::Reply>> {
        Box::pin(async move {
            self.0.lock().await.push(request);
            Ok(trunkline::wire::Reply::default())
        })
    }
}

#[tokio::test]
async fn bytes_count_after_the_response_for_as_long_as_anything_keeps_them() {
    let kept = Arc::new(Mutex::default());
    let frontend = Frontend::new(Arc::new(Keeper(kept.clone())), Sealer::random().unwrap());
    let set = |it: &mut Limits| it.receive_memory = MEMORY;
    let shared = Shared::serving(frontend.into_http(), Gate::new(), set).await;
    assert_eq!(shared.fill(&text_from("ann", slow_call(400_000))).await.0.len(), 2);
    kept.lock().await.clear();
    shared.serves("ann", 400_000).await;
}

#[tokio::test]
async fn stalled_uploads_are_evicted_from_the_principal_who_holds_most() {
    let shared = Shared::start(|it| it.receive_memory = MEMORY).await;
    let [bobs, anns] =
        ["bob", "ann"].map(|it| text_from(it, Post::call("echo", &"x".repeat(210_000))));
    let mut oldest = shared.write(&bobs[..200_000]).await;
    let mut stalled = Vec::new();
    for _ in 0..12 {
        stalled.push(shared.write(&anns[..200_000]).await);
        shared.serves("cy", 10).await;
    }
    assert_names(&stalled[0].until("again").await, &["HTTP/1.1 503", "(receive_memory)"]);
    oldest.write(&bobs[200_000..]).await;
    assert_names(&oldest.until("xxx").await, &["HTTP/1.1 200"]);
}

#[tokio::test]
async fn unread_responses_are_evicted_from_the_principal_who_holds_most() {
    let shared = Shared::start(|it| it.send_memory = 20 << 20).await;
    let mut readers = Vec::new();
    for user in ["bob", "ann", "ann"] {
        let mut reader =
            shared.send(user, Post::call("large", "").header("connection", "close")).await;
        reader.0.read_u8().await.unwrap();
        readers.push(reader);
    }
    for (reader, is_whole) in readers.into_iter().zip([true, false, true]) {
        assert_eq!(reader.until_closed().await.contains("the end"), is_whole);
    }
}

#[tokio::test]
async fn few_connections_are_kept_with_the_buffer_of_a_large_request() {
    let shared = Shared::start(|it| it.receive_memory = MEMORY).await;
    let mut kept = Vec::new();
    for is_kept in [true, true, true, true, false] {
        let mut socket = shared.send("ann", Post::call("echo", &"x".repeat(70_000))).await;
        assert_eq!(!socket.until("}}").await.contains("connection: close"), is_kept);
        kept.push(socket);
    }
}

#[tokio::test]
async fn each_principal_has_a_share_of_the_requests_the_subscriptions_and_the_connections() {
    let cases: [(fn(&mut Limits), _, _); 4] = [
        (
            |it| it.concurrent_requests = 16,
            slow_call(0),
            "16 requests at once (concurrent_requests)",
        ),
        (|it| it.subscriptions = 16, Post::listen(), "16 open subscriptions (subscriptions)"),
        (|it| it.connections = 16, slow_call(0), "16 connections (connections)"),
        (|it| it.concurrent_requests = 8, retry(), "8 requests at once (concurrent_requests)"),
    ];
    for (set, post, limit) in cases {
        let shared = Shared::start(set).await;
        let (held, refusal) = shared.fill(&text_from("ann", post.clone())).await;
        assert_eq!(held.len(), 14);
        assert_names(&refusal, &["This caller has its share", limit]);
        assert_names(&shared.send("bob", post).await.until("\r\n").await, &["HTTP/1.1 200"]);
    }
}

fn retry() -> Post {
    slow_call(0).edit(|body| body["params"]["inputResponses"] = json!({}))
}

#[tokio::test]
async fn a_legacy_stream_counts_towards_the_share_of_subscriptions() {
    let shared = Shared::start(|it| it.subscriptions = 8).await;
    let mut streams = Vec::new();
    for (user, status) in [("ann", "200"); 7].into_iter().chain([("ann", "503"), ("bob", "200")]) {
        let mut stream = shared.send(user, open_session(&shared, user).await).await;
        assert_eq!(&stream.until("\r\n").await[9..12], status);
        streams.push(stream);
    }
}

#[tokio::test]
async fn connections_that_never_signed_in_go_first_and_then_those_of_who_has_most() {
    let shared = Shared::start(|it| it.connections = 8).await;
    let mut oldest = shared.serves("bob", 10).await;
    let mut others = Vec::new();
    for _ in 0..20 {
        others.push(shared.write("").await);
    }
    assert_names(&others[0].until("again").await, &["HTTP/1.1 503", "(connections)"]);
    for _ in 0..20 {
        others.push(shared.serves("ann", 10).await);
    }
    oldest.write(&text_from("bob", Post::call("echo", "hello"))).await;
    assert_names(&oldest.until("}").await, &["HTTP/1.1 200", "hello"]);
}
