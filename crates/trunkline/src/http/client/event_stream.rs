//! Reads server-sent events, with a limit on the size of each.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use antidote::Mutex;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};

use super::body::Body;
use super::http_client::HttpClient;
use super::http1::drain;
use super::reply_memory::Reservation;
use crate::transport::frontend::too_large;
use crate::transport::multiplexer::malformed_answer;
use crate::wire::{self, Message};
use crate::{Error, Outcome, Result, work};

/// Room for an event's id and the names of its fields, beside its data.
const MAX_FRAMING_SIZE: usize = 4 << 10;
/// The one error of a [`LimitedBody`] that wraps no cause.
const TOO_LARGE: io::ErrorKind = io::ErrorKind::FileTooLarge;

pub(super) struct EventStream<'a> {
    pub(super) client: &'a HttpClient,
    stream: SseByteStream<LimitedBody>,
    event: Arc<Mutex<ArrivingEvent>>,
    batch: VecDeque<Message>,
    pub(super) resume_point: ResumePoint,
}

struct ArrivingEvent {
    size: usize,
    /// Kept until the event has been parsed.
    room: Reservation,
}

/// A stream's last event id and retry delay, for resuming it.
#[derive(Debug, Clone, Default)]
pub(super) struct ResumePoint {
    pub(super) id: Option<String>,
    pub(super) retry: Option<Duration>,
}

impl<'a> EventStream<'a> {
    pub(super) fn new(mut body: Body, client: &'a HttpClient) -> Self {
        let room = client.reply_memory.reserve(body.owner.take(), 0);
        let event = Arc::new(Mutex::new(ArrivingEvent { size: 0, room }));
        let limit = client.limits.message_size.saturating_add(MAX_FRAMING_SIZE);
        let body = LimitedBody { body, event: event.clone(), limit, tail: Bytes::new() };
        let (batch, resume_point) = Default::default();
        Self { client, stream: SseByteStream::new(body), event, batch, resume_point }
    }

    /// The next event that has data: its type, and the data. When the stream ends or breaks, the
    /// error is [`Outcome::OutcomeUnknown`].
    pub(super) async fn next_event(&mut self) -> Result<(Option<String>, String)> {
        let client = self.client;
        let oversized = || malformed_answer(&client.label, &too_large(client.limits.message_size));
        loop {
            self.event.lock().room.release();
            // A chunk may hold thousands of events.
            tokio::task::consume_budget().await;
            let Some(event) = self.stream.next().await else { break };
            let Sse { event, data, id, retry } = event.map_err(|error| match error {
                sse_stream::Error::Body(cause) => {
                    match cause.downcast::<io::Error>().map(|error| error.into_inner()) {
                        Ok(Some(cause)) | Err(cause) => client.unanswered_error(&cause),
                        Ok(None) => oversized(),
                    }
                }
                other => malformed_answer(&client.label, &Error::protocol(other.to_string())),
            })?;
            self.event.lock().size = 0;
            if let Some(id) = id {
                self.resume_point.id =
                    Some(id).filter(|id| (1..=MAX_FRAMING_SIZE).contains(&id.len()));
            }
            self.resume_point.retry = retry.map(Duration::from_millis).or(self.resume_point.retry);
            match data.filter(|data| !data.trim_ascii().is_empty()) {
                Some(data) if data.len() > client.limits.message_size => return Err(oversized()),
                Some(data) => return Ok((event, data)),
                None => {}
            }
        }
        let message = format!("{} ended the event stream before it answered", client.label);
        Err(client.with_url(Error::new(Outcome::OutcomeUnknown, message)))
    }

    /// The next message's bytes. Events of other types, such as pings, are skipped.
    pub(super) async fn next_data(&mut self) -> Result<Bytes> {
        loop {
            let (kind, data) = self.next_event().await?;
            if matches!(kind.as_deref(), None | Some("" | "message")) {
                return Ok(data.into());
            }
        }
    }

    /// The next message on one request's own stream, so a malformed response fails that request.
    pub(super) async fn next_message(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.batch.pop_front() {
                return Ok(message);
            }
            let data = self.next_data().await?;
            let size = data.len();
            let parse = move || {
                wire::parse(data.clone()).map_err(|it| wire::salvage_id(&data, &data, it.error))
            };
            let parsed = work::offload_if_large(&self.client.label.name, size, parse).await;
            self.event.lock().room.release();
            match parsed {
                Ok(Message::Batch(messages)) => self.batch.extend(messages.into_iter().flatten()),
                Ok(message) => return Ok(message),
                Err(it) if it.is_response => {
                    return Err(malformed_answer(&self.client.label, &it.error));
                }
                Err(_) => {}
            }
        }
    }

    /// Drains a stream that has brought its response, so that its connection can be reused.
    pub(super) fn finish(self) {
        drain(self.stream);
    }
}

/// A body as valid UTF-8, which fails when one event exceeds the limit.
struct LimitedBody {
    body: Body,
    event: Arc<Mutex<ArrivingEvent>>,
    limit: usize,
    /// The last bytes of the previous chunk, if they may be part of a character.
    tail: Bytes,
}

impl LimitedBody {
    fn text(&mut self, piece: Bytes) -> Bytes {
        let mut piece = match self.tail.is_empty() {
            true => piece,
            false => [&self.tail[..], &piece].concat().into(),
        };
        let end = piece.iter().rev().take(3).take_while(|byte| !byte.is_ascii());
        let cut = end.zip(1..).find(|(byte, _)| **byte >= 0xc0).map_or(0, |(_, length)| length);
        // A copy, which doesn't keep the connection's buffer.
        self.tail = Bytes::copy_from_slice(&piece.split_off(piece.len() - cut));
        wire::lossy_utf8(piece)
    }
}

impl Stream for LimitedBody {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { body, event, limit, .. } = &mut *self;
        let mut event = event.lock();
        let size = event.size;
        if size > *limit {
            return Poll::Ready(Some(Err(TOO_LARGE.into())));
        }
        ready!(event.room.poll_grow(cx, size));
        let piece = ready!(body.poll_next_unpin(cx));
        if let Some(Ok(bytes)) = &piece
            && !(size == 0 && is_keep_alive(bytes))
        {
            event.size += bytes.len();
        }
        drop(event);
        Poll::Ready(piece.map(|piece| piece.map(|it| self.text(it)).map_err(io::Error::other)))
    }
}

/// Whole lines of comments, which an idle stream may send indefinitely.
fn is_keep_alive(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|byte| matches!(byte, b'\r' | b'\n'));
    bytes.ends_with(b"\n")
        && bytes.starts_with(b":")
        && lines.all(|line| matches!(line, [] | [b':', ..]))
}
