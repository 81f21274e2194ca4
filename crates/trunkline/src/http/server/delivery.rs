//! Sends a call's messages to its client, as one JSON body or as an event stream.
//!
//! The call runs inside the response: first in the service's future, then in the body. So it needs
//! no task, runs no faster than the client reads, and is dropped when the client goes.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::sleep;

use super::lifecycle::Lifecycle;
use super::response::{Response, event_stream, json};
use crate::endpoint::Principal;
use crate::transport::exchange::{Exchange, Responses};
use crate::wire::Message;
use crate::work;

/// How long a stream may be silent. Proxies close one that is silent for about a minute.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// What is still to be sent in answer to one HTTP request.
#[derive(Debug)]
pub(crate) struct Delivery {
    answers: Option<Responses>,
    /// Finishes the call if the client disconnects. With `None`, the call is cancelled.
    finisher: Option<(Arc<Lifecycle>, Principal)>,
}

impl Delivery {
    /// With a `finisher`, a call that needs nothing more from its client outlives that client.
    pub(crate) fn new(answers: Responses, finisher: Option<(Arc<Lifecycle>, Principal)>) -> Self {
        Self { answers: Some(answers), finisher }
    }

    /// Plain JSON if the response is the first message, and an event stream otherwise.
    pub(crate) async fn respond(
        mut self,
        lifecycle: &Lifecycle,
        status: impl FnOnce(&Message) -> StatusCode,
    ) -> Response {
        match self.next().await {
            Some(message) if self.answers.as_ref().is_none_or(|it| it.end_with(&message)) => {
                json(status(&message), &message)
            }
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
        let first = match first {
            Some(message) => event(message).boxed(),
            None => ready(KEEP_ALIVE_COMMENT).boxed(),
        };
        let is_endless = (self.answers.as_mut())
            .is_some_and(|answers| answers.exchanges().iter().any(Exchange::is_endless));
        let events = Events { delivery: self, draining: Some(lifecycle.draining.subscribe()) };
        let rest =
            stream::unfold(events, |mut events| async { Some((events.next().await?, events)) });
        event_stream(stream::once(first).chain(rest.fuse()), is_endless)
    }

    async fn next(&mut self) -> Option<Message> {
        self.answers.as_mut()?.next().await
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some((finisher, principal)) = &self.finisher
            && let Some(answers) = self.answers.take()
        {
            finisher.finish(answers, principal);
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
            let message = tokio::select! {
                biased;
                Some(()) = draining => None,
                message = self.delivery.next() => Some(message?),
                () = sleep(KEEP_ALIVE_INTERVAL) => return Some(KEEP_ALIVE_COMMENT),
            };
            if let Some(message) = message {
                return Some(event(message).await);
            }
            self.draining = None;
            let exchanges = self.delivery.answers.as_mut()?.exchanges();
            exchanges.iter_mut().for_each(Exchange::end_if_endless);
        }
    }
}

const KEEP_ALIVE_COMMENT: Bytes = Bytes::from_static(b":\n\n");

fn event(message: Message) -> impl Future<Output = Bytes> {
    work::offload_if_large("events", message.size(), move || {
        let mut event = Vec::with_capacity(256);
        event.extend_from_slice(b"event: message\ndata: ");
        message.write_line(&mut event);
        event.push(b'\n');
        event.into()
    })
}
