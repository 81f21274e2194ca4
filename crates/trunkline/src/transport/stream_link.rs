//! A link to a server over one pair of byte streams.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

use super::link::{Label, Link};
use super::multiplexer::Multiplexer;
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::trace::{Event, Framing, Side};
use crate::wire::{Message, Reply, Request};
use crate::{Error, Result};

/// The handle that callers hold. Dropping it closes the stream.
pub(super) struct StreamLink(pub(super) Arc<Multiplexer>);

/// A link over a pair of byte streams.
pub(crate) fn over_streams(
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    label: Label,
    limit: usize,
) -> Arc<dyn Link> {
    let recorder = label.trace.as_ref().map(|it| it.open("stdio", ""));
    let multiplexer = Multiplexer::new(label, limit);
    let link = Arc::new(StreamLink(multiplexer.clone()));
    tokio::spawn(async move {
        let lines = |from| recorder.as_ref().map(|it| it.transcript(from, Framing::Lines));
        let closer = tokio::select! {
            () = multiplexer.read(input, lines(Side::Server)) => Side::Server,
            written = multiplexer.outgoing.write_to(output, lines(Side::Client)) => {
                if written.is_ok() { Side::Client } else { Side::Server }
            }
        };
        if let Some(recorder) = recorder {
            recorder.record(closer, Event::End("closed the connection".into()));
        }
        multiplexer.end(Error::transport(format!("{} closed the connection", multiplexer.label)));
    });
    link
}

impl Endpoint for StreamLink {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let stream = &*self.0;
            stream.outgoing.wait_for_room().await;
            let mut awaited = stream.expect(&request, caller);
            if stream.outgoing.push(&Message::Request(awaited.id.into(), request)) {
                return awaited.answer().await;
            }
            Err(stream.reason().await)
        })
    }
}

impl Link for StreamLink {
    fn multiplexer(&self) -> &Arc<Multiplexer> {
        &self.0
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.0.outgoing.wait_for_room().await;
            if self.0.outgoing.push(&message) { Ok(()) } else { Err(self.0.reason().await) }
        })
    }
}

impl Drop for StreamLink {
    fn drop(&mut self) {
        self.0.begin_closing();
    }
}
