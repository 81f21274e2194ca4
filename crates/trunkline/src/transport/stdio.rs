//! Serving on a pair of byte streams, one message to a line.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::exchange::{Exchange, Responses};
use super::frontend::too_large;
use super::lines::{Line, Lines};
use super::write_queue::WriteQueue;
use super::{Frontend, standard_streams};
use crate::endpoint::Principal;
use crate::legacy::inbound::StdioClient;
use crate::trace::{Event, Framing, Recorder, Side};
use crate::wire::{self, Malformed, Message, code};
use crate::{Error, Result};

/// How long a full connection waits for a call to finish before it refuses new ones. It can't wait
/// longer, because cancellations and answers arrive on the same stream.
const FULL_WAIT: Duration = Duration::from_millis(100);

impl Frontend {
    /// Serves on standard input and output. When the input ends, running calls finish first.
    ///
    /// On Unix, anything else that the process prints to standard output from now on goes to
    /// standard error, where it can't corrupt a message.
    pub async fn serve_stdio(self) -> Result<()> {
        self.serve_stdio_as(Principal::local()).await
    }

    /// [`Frontend::serve_stdio`], with every request counted as this principal's.
    pub async fn serve_stdio_as(self, principal: Principal) -> Result<()> {
        let (input, output) = standard_streams::take().map_err(|error| {
            Error::transport(format!("can't use the standard streams: {error}"))
        })?;
        self.serve_streams(input, output, principal).await
    }

    /// Serves on any pair of byte streams, with stdio's framing.
    pub async fn serve_streams(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        principal: Principal,
    ) -> Result<()> {
        let outgoing = Arc::new(WriteQueue::default());
        let link = self.trace.as_ref().map(|it| it.open("stdio", ""));
        let transcript = |from| link.as_ref().map(|it| it.transcript(from, Framing::Lines));
        let lines = Lines::new(input, self.limits.message_size, transcript(Side::Client));
        let mut writing = pin!(outgoing.write_to(output, transcript(Side::Server)));
        let written = tokio::select! {
            biased;
            () = Connection::new(self, principal, outgoing.clone()).read(lines, link.as_ref()) => {
                outgoing.close();
                writing.await
            }
            written = &mut writing => written,
        };
        match written {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::transport(format!("can't write to the client: {error}")))
            }
            _ => Ok(()),
        }
    }
}

struct Connection {
    client: StdioClient,
    outgoing: Arc<WriteQueue>,
    permits: Arc<Semaphore>,
    tasks: JoinSet<()>,
    is_refusing: bool,
}

impl Connection {
    fn new(frontend: Frontend, principal: Principal, outgoing: Arc<WriteQueue>) -> Self {
        let permits = frontend.limits.concurrent_calls.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            client: StdioClient::new(frontend, principal),
            outgoing,
            permits: Arc::new(Semaphore::new(permits)),
            tasks: JoinSet::new(),
            is_refusing: false,
        }
    }

    async fn read(mut self, mut lines: Lines<impl AsyncRead + Unpin>, link: Option<&Recorder>) {
        let limit = self.client.frontend.limits.message_size;
        while let Some(line) = lines.next().await {
            let message = match line {
                Line::Whole(bytes) => wire::parse(bytes),
                Line::TooLong { head, tail } => {
                    Err(wire::salvage_id(&head, &tail, too_large(limit)))
                }
            };
            self.receive(message).await;
            self.outgoing.wait_for_room().await;
        }
        if let Some(link) = link {
            link.record(Side::Client, Event::End("closed the connection".into()));
        }
        self.client.running.cancel_subscriptions();
        self.client.end();
        while self.tasks.join_next().await.is_some() {}
    }

    async fn receive(&mut self, message: Result<Message, Malformed>) {
        let starts_calls = matches!(message, Ok(Message::Request(..) | Message::Batch(_)));
        if starts_calls && !self.has_space().await {
            let limit = self.client.frontend.limits.concurrent_calls;
            let text = format!(
                "{limit} calls are running and as many are waiting, the limit (concurrent_calls)"
            );
            let error = Error::rpc(code::INTERNAL_ERROR, text).with_outcome(crate::Outcome::Denied);
            let id = if let Ok(Message::Request(id, _)) = message { Some(id) } else { None };
            self.outgoing.push(&Message::Response(id, Err(error)));
            return;
        }
        let responses = match message {
            Ok(Message::Request(id, request)) if self.client.is_modern(&request) => {
                let StdioClient { frontend, principal, running, .. } = &self.client;
                Some(Responses::One(match frontend.admit(&request) {
                    Ok(()) => frontend.start(id, request, principal.clone()).cancellable(running),
                    Err(error) => Exchange::refused(Some(id), error),
                }))
            }
            other => self.client.receive(other),
        };
        if let Some(responses) = responses {
            self.answer(responses);
        }
    }

    async fn has_space(&mut self) -> bool {
        let max = self.client.frontend.limits.concurrent_calls.max(1).saturating_mul(2);
        while !self.tasks.is_empty() && self.tasks.try_join_next().is_some() {}
        self.is_refusing = self.tasks.len() >= max
            && (self.is_refusing
                || tokio::time::timeout(FULL_WAIT, self.tasks.join_next()).await.is_err());
        !self.is_refusing
    }

    /// Polls once before spawning, since most calls finish without waiting and need no task.
    fn answer(&mut self, mut responses: Responses) {
        let needed = u32::from(!responses.only_listens());
        let permit = self.permits.clone().try_acquire_many_owned(needed).ok();
        if permit.is_some()
            && let Poll::Ready(message) =
                responses.poll_message(&mut Context::from_waker(Waker::noop()))
        {
            let Some(message) = message else { return };
            self.outgoing.push(&message);
            if message.is_final() {
                return;
            }
        }
        responses.exchanges().iter_mut().for_each(Exchange::register);
        let (permits, outgoing) = (self.permits.clone(), self.outgoing.clone());
        self.tasks.spawn(async move {
            let _permit = match permit {
                Some(permit) => Some(permit),
                None => tokio::select! {
                    permit = permits.acquire_owned() => permit.ok(),
                    () = responses.cancelled() => return,
                },
            };
            while let Some(message) = responses.next().await {
                outgoing.push(&message);
                outgoing.wait_for_room().await;
            }
        });
    }
}
