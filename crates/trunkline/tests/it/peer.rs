//! The other end of a stream, scripted message by message.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use trunkline::client::Target;
use trunkline::endpoint::Principal;
use trunkline::{Frontend, Server};

const PIPE: usize = 64 << 10;

pub(crate) struct Peer {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

impl Peer {
    /// A client of this server.
    pub(crate) fn client_of(server: Server) -> Self {
        Self::client_of_frontend(server.into_frontend().unwrap())
    }

    pub(crate) fn client_of_frontend(frontend: Frontend) -> Self {
        Self::client_as(Principal::local(), frontend)
    }

    pub(crate) fn client_as(principal: Principal, frontend: Frontend) -> Self {
        let (peer, input, output) = Self::new();
        tokio::spawn(frontend.serve_streams(input, output, principal));
        peer
    }

    /// A scripted server, and the target that connects to it.
    pub(crate) fn server() -> (Self, Target) {
        let (peer, input, output) = Self::new();
        (peer, Target::streams(input, output))
    }

    pub(crate) async fn send_bytes(&mut self, line: &[u8]) {
        self.output.write_all(&[line, b"\n"].concat()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, mut message: Value) {
        if message.is_object() {
            message["jsonrpc"] = "2.0".into();
        }
        self.send_bytes(message.to_string().as_bytes()).await;
    }

    /// `None` at the end of the stream.
    pub(crate) async fn line(&mut self) -> Option<String> {
        let line = tokio::time::timeout(Duration::from_secs(86_400), self.input.next_line());
        line.await.expect("nothing came").unwrap()
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await.expect("the stream ended")).unwrap()
    }

    /// The next message, which must have this method.
    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }

    /// Under a paused clock, this returns once every task is idle.
    pub(crate) async fn expect_silence(&mut self) {
        let line = tokio::time::timeout(Duration::from_millis(500), self.input.next_line()).await;
        assert!(line.is_err(), "{line:?}");
    }

    /// Sends a request, and returns the next message.
    pub(crate) async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": 1, "method": method, "params": params})).await;
        self.next().await
    }

    pub(crate) async fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result})).await;
    }

    pub(crate) async fn refuse(&mut self, request: &Value, code: i64, data: Value) {
        let error = json!({"code": code, "message": "No", "data": data});
        self.send(json!({"id": request["id"], "error": error})).await;
    }

    pub(crate) async fn hang_up(&mut self) {
        self.output.shutdown().await.unwrap();
    }

    fn new() -> (Self, DuplexStream, DuplexStream) {
        let ((input, their_output), (output, their_input)) = (duplex(PIPE), duplex(PIPE));
        (Self { input: BufReader::new(input).lines(), output }, their_input, their_output)
    }
}

/// The parameters, with the `_meta` that a modern request needs.
pub(crate) fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}
