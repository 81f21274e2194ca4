//! The listener, over real sockets. A test that waits for a limit pauses the clock only once the
//! traffic is over, since a paused clock jumps whenever a socket is awaited.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, pause};
use trunkline::http::Listener;

use super::*;

pub(super) struct Running {
    pub(super) address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    pub(super) serving: JoinHandle<trunkline::Result<()>>,
}

impl Running {
    pub(super) async fn start(server: Server, threads: usize) -> Self {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(threads);
        let (address, (stop, stopped)) = (listener.address(), oneshot::channel());
        let serving =
            tokio::spawn(listener.serve_mcp(serve(server), async { drop(stopped.await) }));
        Self { address, stop: Some(stop), serving }
    }

    pub(super) async fn send(&self, post: &Post) -> Socket {
        Socket::sending(self.address, &post.to_http1("/mcp")).await
    }

    pub(super) fn stop(&mut self) {
        self.stop = None;
    }
}

impl Post {
    pub(super) fn to_http1(&self, path: &str) -> String {
        let (mut text, body) =
            (format!("{} {path} HTTP/1.1\r\n", self.method), self.body.to_string());
        for (name, value) in &self.headers {
            write!(text, "{name}: {}\r\n", value.to_str().unwrap()).unwrap();
        }
        format!("{text}content-length: {}\r\n\r\n{body}", body.len())
    }
}

pub(super) struct Socket(pub(super) TcpStream);

impl Socket {
    pub(super) async fn sending(address: SocketAddr, text: &str) -> Self {
        let mut socket = Self(TcpStream::connect(address).await.unwrap());
        socket.write(text).await;
        socket
    }

    pub(super) async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Reads until `wanted` has arrived, and returns all that was read.
    pub(super) async fn until(&mut self, wanted: &str) -> String {
        let mut bytes = Vec::new();
        while !String::from_utf8_lossy(&bytes).contains(wanted) {
            let count = self.0.read_buf(&mut bytes).await.unwrap();
            assert_ne!(count, 0, "no {wanted:?} in {:?}", String::from_utf8_lossy(&bytes));
        }
        String::from_utf8(bytes).unwrap()
    }

    pub(super) async fn until_closed(mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).await.unwrap();
        text
    }
}

#[tokio::test]
async fn it_serves_mcp_at_its_path_and_says_so_elsewhere() {
    let running = Running::start(server(&Gate::new()), 1).await;
    let post = Post::call("echo", "hello");
    let mut socket = running.send(&post).await;
    assert_names(&socket.until("hello").await, &["HTTP/1.1 200", "content-length: "]);
    socket.write(&post.to_http1("/sse")).await;
    assert_names(&socket.until("/mcp").await, &["HTTP/1.1 404"]);
}

#[tokio::test]
async fn the_service_mounts_in_axum() {
    let router = axum::Router::new().route_service("/tools", service());
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.address();
    tokio::spawn(listener.serve(router, std::future::pending()));
    let mut socket =
        Socket::sending(address, &Post::call("echo", "hello").to_http1("/tools")).await;
    assert_names(&socket.until("hello").await, &["HTTP/1.1 200"]);
}

#[tokio::test]
async fn a_taken_port_is_an_error_that_says_what_to_do() {
    let taken = Listener::bind("127.0.0.1:0").await.unwrap();
    let error = Listener::bind(taken.address()).await.unwrap_err();
    assert_names(&format!("{error:#}"), &[&taken.address().to_string(), "choose another"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn connections_are_spread_over_the_threads_and_each_stays_on_its_own() {
    let thread = || async { format!("<{:?}>", std::thread::current().id()) };
    let running = Running::start(Server::new("test", "1").tool("thread", "Where", thread), 3).await;
    let (post, mut threads) = (Post::call("thread", ""), HashSet::new());
    let thread_in = |text: String| text.split(['<', '>']).nth(1).unwrap().to_owned();
    for _ in 0..6 {
        let mut socket = running.send(&post).await;
        let first = thread_in(socket.until(">").await);
        socket.write(&post.to_http1("/mcp")).await;
        assert_eq!(thread_in(socket.until(">").await), first);
        threads.insert(first);
    }
    assert_eq!(threads.len(), 3);
}

#[tokio::test]
async fn closing_the_connection_cancels_the_call() {
    let gate = Gate::new();
    let running = Running::start(server(&gate), 2).await;
    for post in [Post::call("wait", ""), Post::call("wait", "").with_progress()] {
        let socket = running.send(&post).await;
        assert_eq!(gate.next().await, "started");
        drop(socket);
        assert_eq!(gate.next().await, "dropped");
    }
}

#[tokio::test]
async fn a_client_that_sends_all_of_an_oversized_body_still_reads_why_it_was_refused() {
    let limits = limits(|it| it.message_size = 1000);
    let running = Running::start(server(&Gate::new()).limits(limits), 1).await;
    let socket = running.send(&Post::call("echo", &"x".repeat(8 << 20))).await;
    assert_names(&socket.until_closed().await, &["HTTP/1.1 413", "message_size"]);
}

#[tokio::test]
async fn slow_headers_are_cut_off_soon_and_an_idle_connection_much_later() {
    let limits = limits(|it| it.header_timeout = Duration::from_secs(20));
    let running = Running::start(server(&Gate::new()).limits(limits), 1).await;
    let (start, post) = (Instant::now(), Post::call("echo", "hello"));
    let silent = Socket::sending(running.address, "").await;
    let mut slow_the_second_time = running.send(&post).await;
    slow_the_second_time.until("hello").await;
    slow_the_second_time.write("POST /mcp HTTP/1.1\r\n").await;
    let mut idle = running.send(&post).await;
    idle.until("hello").await;

    pause();
    for (socket, seconds) in [(silent, 20..120), (slow_the_second_time, 20..120), (idle, 120..240)]
    {
        socket.until_closed().await;
        assert!(seconds.contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
    }
}

#[tokio::test]
async fn a_subscription_is_framed_as_its_clients_version_of_http_needs() {
    let mut running = Running::start(server(&Gate::new()), 1).await;
    let old = Post::listen().to_http1("/mcp").replacen("HTTP/1.1", "HTTP/1.0", 1);
    let sockets =
        [running.send(&Post::listen()).await, Socket::sending(running.address, &old).await];
    for socket in &sockets {
        socket.0.peek(&mut [0]).await.unwrap();
    }
    running.stop();
    let [chunked, plain] = sockets;
    let (chunked, plain) = (chunked.until_closed().await, plain.until_closed().await);
    assert_names(&chunked, &["HTTP/1.1 200", "transfer-encoding: chunked", "text/event-stream"]);
    let events = plain.split_once("\r\n\r\n").unwrap().1.split_inclusive("\n\n");
    let chunks: Vec<_> = events.map(|it| format!("{:x}\r\n{it}\r\n", it.len())).collect();
    assert_eq!(chunks.len(), 2);
    assert_eq!(chunked.split_once("\r\n\r\n").unwrap().1, chunks.concat() + "0\r\n\r\n");
}

#[tokio::test]
async fn a_long_silent_call_is_not_cut_off() {
    let gate = Gate::new();
    let running = Running::start(server(&gate), 1).await;
    let mut socket = running.send(&Post::call("wait", "at last")).await;
    assert_eq!(gate.next().await, "started");
    pause();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    gate.release();
    assert_names(&socket.until("at last").await, &["HTTP/1.1 200"]);
}

#[tokio::test]
async fn a_client_that_stops_reading_frees_its_call() {
    let gate = Gate::new();
    let running = Running::start(server(&gate), 1).await;
    let _never_read = running.send(&Post::call("flood", "").with_progress()).await;
    assert_eq!(gate.next().await, "started");
    pause();
    assert_eq!(gate.next().await, "dropped");
}
