//! Sends a call's messages to its client, as one JSON body or as an event stream.
//!
//! The call runs inside the response: first in the service's future, then in the body. So it needs
//! no task, runs no faster than the client reads, and is dropped when the client goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::admission::{count_requests, not_run};
use super::response::{Refusal, Response, event_stream, json};
use crate::transport::exchange::{Answers, Exchange};
use crate::wire::{Malformed, Message};

/// How long a stream may be silent. Proxies close one that is silent for about a minute.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// What is still to be sent in answer to one HTTP request.
#[derive(Debug)]
pub(crate) struct Delivery {
    answers: Option<Answers>,
    /// Finishes the call if the client disconnects. With `None`, the call is cancelled.
    finisher: Option<Arc<Lifecycle>>,
}

impl Delivery {
    pub(crate) fn new(answers: Answers) -> Self {
        Self { answers: Some(answers), finisher: None }
    }

    /// Lets the call run to its end even if the client goes, as long as it needs nothing more from it.
    pub(crate) fn outliving_client(mut self, lifecycle: &Arc<Lifecycle>) -> Self {
        self.finisher = Some(lifecycle.clone());
        self
    }

    /// Plain JSON if the response is the first message, and an event stream otherwise.
    pub(crate) async fn respond(
        mut self,
        lifecycle: &Lifecycle,
        status: impl FnOnce(&Message) -> StatusCode,
    ) -> Response {
        match self.next().await {
            Some(message) if message.is_final() => json(status(&message), &message),
            first => self.stream(first, lifecycle),
        }
    }

    /// An event stream, without waiting for a first message.
    pub(crate) fn stream_now(mut self, lifecycle: &Lifecycle) -> Response {
        // Polling starts the call, so that a client who has the headers misses nothing.
        let first = self.next().now_or_never().flatten();
        self.stream(first, lifecycle)
    }

    fn stream(mut self, first: Option<Message>, lifecycle: &Lifecycle) -> Response {
        // Some proxies hold the headers back until the body begins.
        let first = first.as_ref().map_or(KEEP_ALIVE_COMMENT, event);
        let is_endless = (self.answers.as_mut())
            .is_some_and(|answers| answers.exchanges().iter().any(Exchange::is_endless));
        let events = Events { delivery: self, draining: Some(lifecycle.draining.subscribe()) };
        let rest =
            stream::unfold(events, |mut events| async { Some((events.next().await?, events)) });
        event_stream(stream::iter([first]).chain(rest.fuse()), is_endless)
    }

    async fn next(&mut self) -> Option<Message> {
        self.answers.as_mut()?.next().await
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some(finisher) = &self.finisher
            && let Some(answers) = self.answers.take()
        {
            finisher.finish(answers);
        }
    }
}

struct Events {
    delivery: Delivery,
    /// `None` once the drain has been acted on.
    draining: Option<watch::Receiver<bool>>,
}

impl Events {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let draining =
                async { self.draining.as_mut()?.wait_for(|it| *it).await.ok().map(drop) };
            tokio::select! {
                biased;
                Some(()) = draining => {}
                message = self.delivery.next() => return message.as_ref().map(event),
                () = sleep(KEEP_ALIVE_INTERVAL) => return Some(KEEP_ALIVE_COMMENT),
            }
            self.draining = None;
            let exchanges = self.delivery.answers.as_mut()?.exchanges();
            exchanges.iter_mut().for_each(Exchange::end_if_endless);
        }
    }
}

const KEEP_ALIVE_COMMENT: Bytes = Bytes::from_static(b":\n\n");

fn event(message: &Message) -> Bytes {
    let mut event = Vec::with_capacity(256);
    event.extend_from_slice(b"event: message\ndata: ");
    message.write_line(&mut event);
    event.push(b'\n');
    event.into()
}

/// The state of a whole service: whether it is draining, and the calls that run on after their
/// clients have disconnected.
#[derive(Debug)]
pub(crate) struct Lifecycle {
    draining: watch::Sender<bool>,
    /// The same, for requests to read without a lock.
    is_draining: AtomicBool,
    detached: watch::Sender<usize>,
    max_detached: usize,
}

impl Lifecycle {
    pub(super) fn new(max_detached: usize) -> Self {
        Self {
            draining: watch::Sender::new(false),
            is_draining: AtomicBool::new(false),
            detached: watch::Sender::new(0),
            max_detached,
        }
    }

    pub(super) async fn drain(&self, deadline: Duration) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.draining.send_replace(true);
        let _ = timeout(deadline, self.detached.subscribe().wait_for(|count| *count == 0)).await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Completes when draining begins.
    pub(super) fn draining(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut draining = self.draining.subscribe();
        async move { drop(draining.wait_for(|it| *it).await) }
    }

    /// While draining, refuses what would start a call. Running calls may need the rest.
    pub(super) fn admit(&self, message: &Result<Message, Malformed>) -> Result<(), Refusal> {
        let open = if count_requests(message) > 0 { self.require_open() } else { Ok(()) };
        open.map_err(|refusal| refusal.of_message(message))
    }

    pub(crate) fn require_open(&self) -> Result<(), Refusal> {
        if self.is_draining() { Err(not_run("shutting down")) } else { Ok(()) }
    }

    fn finish(&self, mut answers: Answers) {
        let runtime = Handle::try_current().ok().filter(|_| answers.can_finish_alone());
        let Some(runtime) = runtime else { return };
        let has_room = self.detached.send_if_modified(|count| {
            let has_room = *count < self.max_detached;
            *count += usize::from(has_room);
            has_room
        });
        if !has_room {
            tracing::warn!(
                "cancelled a call whose client has gone: at the limit (concurrent_calls)"
            );
            return;
        }
        let detached = self.detached.clone();
        runtime.spawn(async move {
            while answers.next().await.is_some() && answers.can_finish_alone() {}
            detached.send_modify(|count| *count -= 1);
        });
    }
}
