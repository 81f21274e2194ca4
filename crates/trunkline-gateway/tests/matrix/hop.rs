//! A server on loopback, with a recorder between it and its clients.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use trunkline::client::Target;
use trunkline::endpoint::Principal;
use trunkline::http::{Address, Listener, Service};
use trunkline::{Era, Frontend, Program};
use trunkline_gateway::config::Config;
use trunkline_gateway::{Gateway, State};

use crate::transcript::{self, Recording};

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const NEWEST_LEGACY: &str = "2025-11-25";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Transport {
    Stdio,
    Http,
}

pub(crate) struct Hop {
    revision: &'static str,
    transport: Transport,
    address: SocketAddr,
    connections: Arc<Mutex<Vec<Recording>>>,
}

impl Hop {
    /// Serves one revision only.
    pub(crate) async fn new(
        frontend: Frontend,
        revision: &'static str,
        transport: Transport,
    ) -> Self {
        let frontend = frontend.era(if revision == MODERN { Era::Modern } else { Era::Legacy });
        let Transport::Stdio = transport else {
            return Self::http(frontend.into_http(), revision).await;
        };
        let (listener, server) = listen().await;
        tokio::spawn(async move {
            loop {
                let (input, output) = listener.accept().await.unwrap().0.into_split();
                tokio::spawn(frontend.clone().serve_streams(input, output, Principal::local()));
            }
        });
        Self::recording(server, revision, transport).await
    }

    pub(crate) async fn http(service: Service, revision: &'static str) -> Self {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
        let server = listener.address();
        tokio::spawn(listener.serve_mcp(service, std::future::pending()));
        Self::recording(server, revision, Transport::Http).await
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub(crate) fn target(&self) -> Target {
        match self.transport {
            Transport::Stdio => Program::new("bash").args(["-c", &self.relay()]).into(),
            Transport::Http => Address::new(&self.url()).unwrap().into(),
        }
    }

    /// Its table in `trunkline.toml`.
    pub(crate) fn entry(&self, name: &str) -> String {
        let way = match self.transport {
            Transport::Stdio => {
                format!("command = \"bash\"\nargs = {}", json!(["-c", self.relay()]))
            }
            Transport::Http => format!("url = {}", json!(self.url())),
        };
        format!("[servers.{name}]\n{way}\nasks = [\"form\", \"sampling\"]\n")
    }

    /// How many times a client has sent this method.
    pub(crate) fn count(&self, method: &str) -> usize {
        self.connections.lock().iter().map(|connection| connection.count(method)).sum()
    }

    pub(crate) fn save(&self, name: &str) {
        transcript::save(name, self.revision, &self.connections.lock());
    }

    /// A real process on stdio, whose other end is in the test.
    fn relay(&self) -> String {
        format!("exec 3<>/dev/tcp/127.0.0.1/{}; cat <&3 & cat >&3; kill $!", self.address.port())
    }

    async fn recording(server: SocketAddr, revision: &'static str, transport: Transport) -> Self {
        let (listener, address) = listen().await;
        let connections = Arc::<Mutex<Vec<Recording>>>::default();
        let recorded = connections.clone();
        tokio::spawn(async move {
            loop {
                let client = listener.accept().await.unwrap().0;
                let server = TcpStream::connect(server).await.unwrap();
                client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
                let ((from_client, to_client), (from_server, to_server)) =
                    (client.into_split(), server.into_split());
                let recording = Recording::default();
                tokio::spawn(copy(from_client, to_server, recording.from_client.clone(), revision));
                tokio::spawn(copy(
                    from_server,
                    to_client,
                    recording.from_server.clone(),
                    NEWEST_LEGACY,
                ));
                recorded.lock().push(recording);
            }
        });
        Self { revision, transport, address, connections }
    }
}

pub(crate) async fn gateway(configuration: &str, state: &TempDir) -> Gateway {
    let file = state.path().join("trunkline.toml");
    // The servers add tools while they run.
    std::fs::write(&file, format!("{configuration}\n[trust]\nmode = \"follow\"\n")).unwrap();
    let config = Config::load(&file).unwrap();
    let state = State::open(state.path(), &config).await.unwrap();
    let gateway = Gateway::start(config, &state).await.unwrap();
    gateway.settled().await;
    gateway
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A client always offers the newest legacy revision. Changing its offer makes both sides speak `revision`.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    record: Arc<Mutex<String>>,
    revision: &str,
) {
    let offer = |revision| format!(r#""params":{{"protocolVersion":"{revision}""#);
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        let text = str::from_utf8(&buffer[..length])
            .unwrap()
            .replace(&offer(NEWEST_LEGACY), &offer(revision));
        record.lock().push_str(&text);
        if to.write_all(text.as_bytes()).await.is_err() {
            return;
        }
    }
}
