//! The legacy revisions' HTTP transports: sessions with a GET stream, and HTTP+SSE.

mod get_stream;
mod session;
mod sse;

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;

pub(super) use session::Session;
pub(super) use sse::SseDialer;

use super::event_stream::EventStream;
use super::http_client::HttpClient;
use super::http1::drain;
use super::outgoing::Outgoing;
use crate::time::timeout;
use crate::transport::multiplexer::Multiplexer;
use crate::{Error, Outcome, Result};

/// How long a server may take to accept a notification or a response.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long each step of closing may take. They are only a courtesy to the server.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_DELIVERIES: usize = 8;

impl HttpClient {
    /// Posts a message whose response, if it has one, arrives on an event stream.
    async fn deliver(&self, post: &Outgoing<'_>) -> Result<()> {
        let response = self.send(post).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        drain(response.into_body());
        Ok(())
    }

    async fn deliver_with_timeout(&self, post: &Outgoing<'_>) -> Result<()> {
        timeout(DELIVERY_TIMEOUT, self.deliver(post)).await.unwrap_or_else(|_| {
            let (label, seconds) = (&self.label, DELIVERY_TIMEOUT.as_secs());
            let message = format!("{label} didn't accept a message within {seconds} seconds");
            Err(Error::new(Outcome::OutcomeUnknown, message))
        })
    }
}

/// Posts what the multiplexer queues, which is cancellations and prompt answers, until it closes.
async fn post_queued<F: Future<Output = Result<()>>>(
    multiplexer: &Multiplexer,
    deliver: impl Fn(Bytes) -> F,
) {
    let posting = async {
        let mut lines = Vec::new();
        while multiplexer.outgoing.take(&mut lines).await {
            let bodies: Vec<Bytes> =
                lines.split_inclusive(|byte| *byte == b'\n').map(Bytes::copy_from_slice).collect();
            for group in bodies.chunks(MAX_CONCURRENT_DELIVERIES) {
                futures_util::future::join_all(group.iter().cloned().map(&deliver)).await;
            }
        }
    };
    let overdue = async {
        let _open_while_borrowed =
            multiplexer.closing.subscribe().wait_for(|closing| *closing).await.map(drop);
        sleep(CLOSE_TIMEOUT).await;
    };
    tokio::select! {
        () = posting => {}
        () = overdue => {}
    }
}

/// Routes each message of a stream that many calls share. Returns why the stream ended.
async fn receive_all(events: &mut EventStream<'_>, multiplexer: &Multiplexer) -> Error {
    let mut pace = multiplexer.label.budget.pace();
    loop {
        // A server that pings without taking the answers isn't read until it does.
        multiplexer.outgoing.wait_for_room().await;
        let next = async { Ok(multiplexer.receive(events.next_data().await?).await) };
        match pace.run(pin!(next)).await {
            Ok(true) => pace.answered(),
            Ok(false) => {}
            Err(error) => return error,
        }
    }
}

fn closed(client: &HttpClient) -> Error {
    Error::transport(format!("the connection to {} was closed", client.label))
}
