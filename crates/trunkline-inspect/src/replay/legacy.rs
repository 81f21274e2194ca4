//! Translates a legacy server's recorded responses into the current revision's form.
//!
//! The SDK translates only on a connection, so this connects it to a stream that plays them back.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use trunkline::client::{Connection, Connector, Target};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::Capabilities;
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{AskKind, Era, Limits, Result};

pub(super) struct LegacyTranslator {
    connection: Connection,
    script: UnboundedSender<Result<Reply>>,
}

impl LegacyTranslator {
    pub(super) async fn new() -> Result<Self> {
        Self::connect(Reply::complete(Object::new().with("protocolVersion", "2025-11-25"))).await
    }

    /// The `server/discover` result that is equivalent to this `initialize` result.
    pub(super) async fn discovery(initialized: Reply) -> Result<Reply> {
        Ok(Reply::complete(Self::connect(initialized).await?.connection.discovery().clone()))
    }

    pub(super) async fn translate(
        &self,
        request: &Request,
        response: Result<Reply>,
    ) -> Result<Reply> {
        // Only the method and the name affect the translation.
        let mut request = request.clone();
        (*request.params_mut(), *request.meta_mut()) = Default::default();
        request.set_capabilities(Capabilities::answering(&[AskKind::Form, AskKind::Url]));
        let _the_call_fails_too = self.script.send(response);
        self.connection.call(request, Caller::new(Principal::local())).await
    }

    async fn connect(initialized: Reply) -> Result<Self> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        let (script, receiver) = mpsc::unbounded_channel();
        let _still_open = script.send(Ok(initialized));
        tokio::spawn(play(theirs, receiver));
        let (input, output) = tokio::io::split(ours);
        let mut limits = Limits::default();
        // The trace's reader has limited each line already.
        limits.message_size = 1 << 30;
        let connector = Connector::new(Target::streams(input, output)).limits(limits);
        Ok(Self { connection: connector.era(Era::Legacy).connect().await?, script })
    }
}

/// Answers each request with the next response of `script`, until either side is gone.
async fn play(stream: DuplexStream, mut script: UnboundedReceiver<Result<Reply>>) -> Option<()> {
    let mut lines = BufReader::new(stream).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        let Some(id) = Raw::parse(&line).ok()?.object()?.remove("id") else { continue };
        let response = Object::new().with("jsonrpc", "2.0").with("id", id);
        let response = match script.recv().await? {
            Ok(reply) => response.with("result", Object::from(reply)),
            Err(error) => response.with("error", error.to_object()),
        };
        let line = Raw::from(response).json().replace(['\r', '\n'], " ") + "\n";
        lines.get_mut().write_all(line.as_bytes()).await.ok()?;
    }
}
