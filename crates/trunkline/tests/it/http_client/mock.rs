//! A server on loopback whose every byte a test writes.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use trunkline::client::ClientBuilder;
use trunkline::http::Address;
use trunkline::{Client, Era, Limits};

pub(super) const JSON: (&str, &str) = ("content-type", "application/json");
pub(super) const SESSION: &str = "mcp-session-id";

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

type Socket = BufReader<Box<dyn Duplex>>;

pub(super) struct Mock {
    pub(super) address: SocketAddr,
    requests: mpsc::UnboundedReceiver<Received>,
    accepting: tokio::task::JoinHandle<()>,
}

/// A request that waits for its response. Dropping it closes its connection.
pub(super) struct Received {
    /// Such as `POST /mcp`.
    pub(super) line: String,
    pub(super) body: Value,
    /// Counts the mock's connections from 0.
    pub(super) connection: usize,
    headers: Vec<(String, String)>,
    socket: Socket,
    queue: mpsc::UnboundedSender<Received>,
}

/// A response that is being written. Dropping it breaks the connection.
pub(super) struct Stream(Received);

impl Mock {
    pub(super) async fn start() -> Self {
        Self::start_with(None).await
    }

    pub(super) async fn start_with(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (queue, requests) = mpsc::unbounded_channel();
        let accepting = tokio::spawn(async move {
            for connection in 0.. {
                let socket = listener.accept().await.unwrap().0;
                socket.set_nodelay(true).unwrap();
                let socket: Box<dyn Duplex> = match &tls {
                    None => Box::new(socket),
                    Some(tls) => match tls.accept(socket).await {
                        Ok(socket) => Box::new(socket),
                        Err(_) => continue,
                    },
                };
                tokio::spawn(receive(BufReader::new(socket), connection, queue.clone()));
            }
        });
        Self { address, requests, accepting }
    }

    /// A mock of the current revision, and a client that has connected to it.
    pub(super) async fn with_client() -> (Self, Client) {
        Self::with_message_size(Limits::default().message_size).await
    }

    pub(super) async fn with_message_size(message_size: usize) -> (Self, Client) {
        let (mut mock, mut limits) = (Self::start().await, Limits::default());
        limits.message_size = message_size;
        let client = mock.modern(mock.builder().limits(limits)).await;
        (mock, client)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub(super) fn builder(&self) -> ClientBuilder {
        Client::builder(Address::new(&self.url()).unwrap())
    }

    pub(super) async fn next(&mut self) -> Received {
        self.requests.recv().await.unwrap()
    }

    /// The next request, which must have this JSON-RPC method.
    pub(super) async fn expect(&mut self, method: &str) -> Received {
        let received = self.next().await;
        assert_eq!(received.body["method"], method, "{}", received.line);
        received
    }

    /// The next request, which must have this HTTP method and target.
    pub(super) async fn expect_line(&mut self, line: &str) -> Received {
        let received = self.next().await;
        assert_eq!(received.line, line, "{}", received.body);
        received
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) async fn stop_listening(&mut self) {
        self.accepting.abort();
        (&mut self.accepting).await.unwrap_err();
    }

    pub(super) async fn modern(&mut self, builder: ClientBuilder) -> Client {
        let server = async { self.expect("server/discover").await.result(discovery()).await };
        tokio::join!(builder.connect(), server).0.unwrap()
    }

    /// Opens the session `first`, and leaves its GET to the test.
    pub(super) async fn legacy(&mut self, builder: ClientBuilder) -> (Client, Received) {
        let (client, get) =
            tokio::join!(builder.era(Era::Legacy).connect(), self.handshake("first"));
        (client.unwrap(), get)
    }

    /// Opens the session `first`, which has no GET stream.
    pub(super) async fn legacy_without_stream(&mut self, builder: ClientBuilder) -> Client {
        let server = async { self.handshake("first").await.status(405).await };
        tokio::join!(builder.era(Era::Legacy).connect(), server).0.unwrap()
    }

    /// Returns the GET that follows the handshake.
    pub(super) async fn handshake(&mut self, session: &str) -> Received {
        let initialize = self.expect("initialize").await;
        assert_eq!(initialize.header(SESSION), None);
        initialize.result_with(&[(SESSION, session)], initialize_result("2025-06-18")).await;
        let initialized = self.expect("notifications/initialized").await;
        assert_eq!(initialized.header(SESSION), Some(session));
        initialized.status(202).await;
        self.expect_line("GET /mcp").await
    }
}

impl Received {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        let mut values = self.headers.iter().filter(|(it, _)| it == name);
        let value = values.next().map(|(_, value)| value.as_str());
        assert_eq!(values.next(), None, "{name} came twice");
        value
    }

    pub(super) fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }

    pub(super) async fn result(self, result: Value) {
        self.result_with(&[], result).await;
    }

    pub(super) async fn error(self, status: u16, code: i64, message: &str) {
        let error = json!({"code": code, "message": message});
        let response = json!({"jsonrpc": "2.0", "id": self.body["id"], "error": error}).to_string();
        self.respond(status, &[JSON], &response).await;
    }

    pub(super) async fn status(self, status: u16) {
        self.respond(status, &[], "").await;
    }

    pub(super) async fn respond(self, status: u16, headers: &[(&str, &str)], body: &str) {
        self.respond_bytes(status, headers, body.as_bytes()).await;
    }

    /// A result, under these further headers.
    pub(super) async fn result_with(self, headers: &[(&str, &str)], result: Value) {
        let response = self.response(result).to_string();
        self.respond(200, &[headers, &[JSON]].concat(), &response).await;
    }

    pub(super) async fn respond_bytes(
        mut self,
        status: u16,
        headers: &[(&str, &str)],
        body: &[u8],
    ) {
        let length = body.len().to_string();
        self.head(status, &[headers, &[("content-length", &length)]].concat()).await;
        self.write(body).await;
        self.serve_on();
    }

    pub(super) async fn events(self) -> Stream {
        self.chunked("text/event-stream; charset=utf-8").await
    }

    pub(super) async fn events_with(self, header: (&str, &str)) -> Stream {
        self.stream(&[("content-type", "text/event-stream"), header]).await
    }

    pub(super) async fn chunked(self, content_type: &str) -> Stream {
        self.stream(&[("content-type", content_type)]).await
    }

    async fn stream(mut self, headers: &[(&str, &str)]) -> Stream {
        self.head(200, &[headers, &[("transfer-encoding", "chunked")]].concat()).await;
        Stream(self)
    }

    pub(super) async fn head(&mut self, status: u16, headers: &[(&str, &str)]) {
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.write(format!("HTTP/1.1 {status} Status\r\n{}\r\n", headers.concat()).as_bytes())
            .await;
    }

    /// Completes when the client closes the connection.
    pub(super) async fn disconnected(mut self) {
        assert_eq!(self.socket.read(&mut [0]).await.unwrap_or(0), 0);
    }

    pub(super) fn into_socket(self) -> impl Duplex {
        self.socket
    }

    /// A client that has seen enough may hang up at any point.
    async fn write(&mut self, bytes: &[u8]) {
        let _hung_up = self.socket.write_all(bytes).await.and(self.socket.flush().await);
    }

    fn serve_on(self) {
        tokio::spawn(receive(self.socket, self.connection, self.queue));
    }
}

impl Stream {
    pub(super) async fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.0.write(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()).await;
    }

    pub(super) async fn message(&mut self, message: Value) {
        self.bytes(format!("event: message\ndata: {message}\n\n")).await;
    }

    pub(super) async fn notify(&mut self, method: &str, params: Value) {
        self.message(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    /// Answers the request that opened the stream, and ends it.
    pub(super) async fn result(mut self, result: Value) {
        self.message(self.0.response(result)).await;
        self.end().await;
    }

    pub(super) async fn end(mut self) {
        self.bytes("").await;
        self.0.serve_on();
    }

    pub(super) async fn disconnected(self) {
        self.0.disconnected().await;
    }
}

async fn receive(
    mut socket: Socket,
    connection: usize,
    queue: mpsc::UnboundedSender<Received>,
) -> Option<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    let line = head.split(" HTTP/1.1\r\n").next()?.to_owned();
    let headers = head.lines().skip(1).filter_map(|header| header.split_once(':'));
    let headers: Vec<_> =
        headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let length = headers.iter().find(|(name, _)| name == "content-length");
    let mut body = vec![0; length.map_or(0, |(_, length)| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    queue.clone().send(Received { line, body, connection, headers, socket, queue }).ok()
}

pub(super) fn discovery() -> Value {
    json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
}

pub(super) fn initialize_result(version: &str) -> Value {
    let capabilities = json!({"tools": {"listChanged": true}});
    json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": {"name": "mock", "version": "1"}})
}

pub(super) fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}
