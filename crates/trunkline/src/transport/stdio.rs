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
use super::replies::{Output, Replies};
use super::write_queue::WriteQueue;
use super::{Frontend, standard_streams};
use crate::endpoint::Principal;
use crate::legacy::inbound::StdioClient;
use crate::time::timeout;
use crate::trace::{Event, Framing, Recorder, Side};
use crate::wire::{self, Malformed, Message, code};
use crate::{Error, Outcome, Result, Shares, work};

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
    output: Arc<Output>,
    permits: Arc<Semaphore>,
    tasks: JoinSet<()>,
    /// The bytes of the requests that those tasks answer.
    received: Shares,
    is_refusing: bool,
}

impl Connection {
    fn new(frontend: Frontend, principal: Principal, outgoing: Arc<WriteQueue>) -> Self {
        let permits = frontend.limits.concurrent_calls.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            received: Shares::new(frontend.limits.receive_memory),
            output: Output::new(outgoing, frontend.limits.send_memory),
            client: StdioClient::new(frontend, principal),
            permits: Arc::new(Semaphore::new(permits)),
            tasks: JoinSet::new(),
            is_refusing: false,
        }
    }

    async fn read(mut self, mut lines: Lines<impl AsyncRead + Unpin>, link: Option<&Recorder>) {
        let limit = self.client.frontend.limits.message_size;
        while let Some(line) = lines.next().await {
            let (size, message) = match line {
                Line::Whole(bytes) => {
                    let (owner, size) = (self.client.principal.name(), bytes.len());
                    (size, work::offload_if_large(owner, size, || wire::parse(bytes)).await)
                }
                Line::TooLong { head, tail } => {
                    (0, Err(wire::salvage_id(&head, &tail, too_large(limit))))
                }
            };
            self.receive(message, size).await;
            self.output.queue.wait_for_room().await;
            tokio::task::consume_budget().await;
        }
        if let Some(link) = link {
            link.record(Side::Client, Event::End("closed the connection".into()));
        }
        self.client.running.cancel_subscriptions();
        self.client.end();
        while self.tasks.join_next().await.is_some() {}
    }

    async fn receive(&mut self, message: Result<Message, Malformed>, size: usize) {
        let starts_calls = wire::count_requests(&message) > 0;
        if starts_calls && let Some(refusal) = self.wait_for_space(size).await {
            let error = Error::rpc(code::INTERNAL_ERROR, refusal).with_outcome(Outcome::Denied);
            let id = if let Ok(Message::Request(id, _)) = message { Some(id) } else { None };
            self.output.queue.push(&Message::Response(id, Err(error)));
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
            self.answer(responses, size);
        }
    }

    /// Returns why a call of this size is refused, if it is.
    async fn wait_for_space(&mut self, size: usize) -> Option<String> {
        while !self.tasks.is_empty() && self.tasks.try_join_next().is_some() {}
        loop {
            let refusal = self.refusal(size);
            let may_wait = refusal.is_some() && !self.is_refusing;
            if !may_wait || Box::pin(timeout(FULL_WAIT, self.tasks.join_next())).await.is_err() {
                self.is_refusing = refusal.is_some();
                return refusal;
            }
        }
    }

    fn refusal(&self, size: usize) -> Option<String> {
        let limits = &self.client.frontend.limits;
        let (calls, bytes) = (limits.concurrent_calls, limits.receive_memory);
        if self.tasks.len() >= calls.max(1).saturating_mul(2) {
            return Some(format!(
                "{calls} calls are running and as many are waiting, the limit (concurrent_calls)"
            ));
        }
        (!self.tasks.is_empty() && self.received.total() + size > bytes).then(|| {
            format!(
                "The unfinished calls would hold more than the limit of {bytes} bytes \
                 (receive_memory). Try again when one has finished."
            )
        })
    }

    /// Polls once before spawning, since most calls finish without waiting and need no task.
    fn answer(&mut self, mut responses: Responses, size: usize) {
        let needed = u32::from(!responses.only_listens());
        let permit = self.permits.clone().try_acquire_many_owned(needed).ok();
        let mut first_part = None;
        if permit.is_some()
            && let Poll::Ready(message) =
                responses.poll_message(&mut Context::from_waker(Waker::noop()))
        {
            let Some(message) = message else { return };
            let is_last = responses.end_with(&message);
            if !is_last && message.is_final() {
                first_part = Some(message);
            } else {
                self.output.queue.push(&message);
            }
            if is_last {
                return;
            }
        }
        responses.exchanges().iter_mut().for_each(Exchange::register);
        let (permits, output) = (self.permits.clone(), self.output.clone());
        let mut replies = Replies::new(output.clone());
        first_part.into_iter().for_each(|it| replies.push(it));
        let received = self.received.take_anyway(&self.client.principal, size);
        self.tasks.spawn(async move {
            let _received = received;
            let _permit = match permit {
                Some(permit) => Some(permit),
                None => tokio::select! {
                    permit = permits.acquire_owned() => permit.ok(),
                    () = responses.cancelled() => return,
                },
            };
            while let Some(message) = responses.next().await {
                let is_last = responses.end_with(&message);
                replies.push(message);
                if is_last {
                    break;
                }
                output.queue.wait_for_room().await;
            }
            replies.finish();
            output.queue.wait_for_room().await;
        });
    }
}
