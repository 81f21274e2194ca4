//! A legacy server's answers in the current revision's form.
//!
//! The SDK translates whatever comes over a connection. So this connects to a stream that says
//! what the recorded server said, and keeps what comes out.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use trunkline::client::{Connection, Connector, Target};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::Capabilities;
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{AskKind, Era, Limits, Result};

pub(super) struct Moderniser {
    connection: Connection,
    script: UnboundedSender<Result<Reply>>,
}

impl Moderniser {
    pub(super) async fn new() -> Result<Self> {
        Self::greeted(Reply::complete(Object::new().with("protocolVersion", "2025-11-25"))).await
    }

    /// The result of `server/discover` that stands for this one of `initialize`.
    pub(super) async fn discovery(greeting: Reply) -> Result<Reply> {
        Ok(Reply::complete(Self::greeted(greeting).await?.connection.discovery().clone()))
    }

    pub(super) async fn ending(&self, request: &Request, ending: Result<Reply>) -> Result<Reply> {
        // Only its method and its name bear on the translation.
        let mut request = request.clone();
        (*request.params_mut(), *request.meta_mut()) = Default::default();
        request.set_capabilities(Capabilities::answering(&[AskKind::Form, AskKind::Url]));
        let _the_call_fails_too = self.script.send(ending);
        self.connection.call(request, Caller::new(Principal::local())).await
    }

    async fn greeted(greeting: Reply) -> Result<Self> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        let (script, endings) = mpsc::unbounded_channel();
        let _still_open = script.send(Ok(greeting));
        tokio::spawn(recite(theirs, endings));
        let (input, output) = tokio::io::split(ours);
        let mut limits = Limits::default();
        // The trace's reader has limited each line already.
        limits.message_size = 1 << 30;
        let connector = Connector::new(Target::streams(input, output)).limits(limits);
        Ok(Self { connection: connector.era(Era::Legacy).connect().await?, script })
    }
}

/// Answers each request with the next of `endings`, until either side is gone.
async fn recite(stream: DuplexStream, mut endings: UnboundedReceiver<Result<Reply>>) -> Option<()> {
    let mut lines = BufReader::new(stream).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        let Some(id) = Raw::parse(&line).ok()?.object()?.remove("id") else { continue };
        let response = Object::new().with("jsonrpc", "2.0").with("id", id);
        let response = match endings.recv().await? {
            Ok(reply) => response.with("result", Object::from(reply)),
            Err(error) => response.with("error", error.to_object()),
        };
        let line = Raw::from(response).json().replace(['\r', '\n'], " ") + "\n";
        lines.get_mut().write_all(line.as_bytes()).await.ok()?;
    }
}
