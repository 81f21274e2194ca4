//! HTTP as the older revisions use it: sessions, a stream beside the calls, and HTTP+SSE.

mod listening;
mod session;
mod sse;

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

pub(super) use session::Session;
pub(super) use sse::SseDialer;

use super::agent::Agent;
use super::events::Events;
use super::outgoing::Outgoing;
use crate::transport::multiplexer::Multiplexer;
use crate::{Error, Outcome, Result};

/// How long a server may take to accept a notification or a response.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long each step of closing may take. The server needs none of them.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);
const DELIVERIES_AT_ONCE: usize = 8;

async fn deliver_promptly(agent: &Agent, post: &Outgoing<'_>) -> Result<()> {
    timeout(DELIVERY_TIMEOUT, agent.deliver(post)).await.unwrap_or_else(|_| {
        let message = format!(
            "{} didn't accept a message within {} seconds",
            agent.label,
            DELIVERY_TIMEOUT.as_secs()
        );
        Err(Error::new(Outcome::OutcomeUnknown, message))
    })
}

/// Posts what the multiplexer queues, which is cancellations and answers to pings, until it closes.
async fn post_queued<F: Future<Output = Result<()>>>(
    multiplexer: &Multiplexer,
    deliver: impl Fn(Bytes) -> F,
) {
    let posting = async {
        let mut lines = Vec::new();
        while multiplexer.outlet.take(&mut lines).await {
            let bodies: Vec<Bytes> =
                lines.split_inclusive(|byte| *byte == b'\n').map(Bytes::copy_from_slice).collect();
            for group in bodies.chunks(DELIVERIES_AT_ONCE) {
                futures_util::future::join_all(group.iter().cloned().map(&deliver)).await;
            }
        }
    };
    let overdue = async {
        let _open_while_borrowed =
            multiplexer.closing.subscribe().wait_for(|closing| *closing).await.map(drop);
        sleep(FAREWELL_TIMEOUT).await;
    };
    tokio::select! {
        () = posting => {}
        () = overdue => {}
    }
}

/// Routes each message of a stream that many calls share. Returns why the stream ended.
async fn receive_all(events: &mut Events, agent: &Agent, multiplexer: &Multiplexer) -> Error {
    loop {
        // A server that pings without taking the answers isn't read until it does.
        multiplexer.outlet.room().await;
        match events.next_data(agent).await {
            Ok(data) => multiplexer.receive(data),
            Err(error) => return error,
        }
        tokio::task::consume_budget().await;
    }
}
