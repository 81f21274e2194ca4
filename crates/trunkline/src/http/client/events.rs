//! Reading an event stream, with a limit on the size of one event.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};

use super::agent::Agent;
use super::body::Body;
use super::pool::drain;
use crate::transport::frontend::too_large;
use crate::transport::multiplexer::malformed_answer;
use crate::wire::{self, Message};
use crate::{Error, Limits, Outcome, Result};

/// Room for an event's id and the names of its fields, beside its data.
const FRAMING: usize = 4 << 10;
/// The one error of a [`Metered`] body that wraps no cause.
const TOO_LARGE: io::ErrorKind = io::ErrorKind::FileTooLarge;

pub(super) struct Events {
    stream: SseByteStream<Metered>,
    unfinished: Arc<AtomicUsize>,
    batch: VecDeque<Message>,
    pub(super) bookmark: Bookmark,
}

/// What a stream has said about picking it up again.
#[derive(Debug, Clone, Default)]
pub(super) struct Bookmark {
    pub(super) id: Option<String>,
    pub(super) retry: Option<Duration>,
}

impl Events {
    pub(super) fn new(body: Body, limits: &Limits) -> Self {
        let (unfinished, limit) =
            (Arc::<AtomicUsize>::default(), limits.message_size.saturating_add(FRAMING));
        let stream = SseByteStream::new(Metered {
            body,
            unfinished: unfinished.clone(),
            limit,
            cut_character: Bytes::new(),
        });
        Self { stream, unfinished, batch: VecDeque::new(), bookmark: Bookmark::default() }
    }

    /// The next event that has data: its type, and the data. When the stream ends or breaks, the
    /// error is [`Outcome::OutcomeUnknown`].
    pub(super) async fn next_event(&mut self, agent: &Agent) -> Result<(Option<String>, String)> {
        let oversized = || malformed_answer(&agent.label, &too_large(agent.limits.message_size));
        while let Some(event) = self.stream.next().await {
            let Sse { event, data, id, retry } = event.map_err(|error| match error {
                sse_stream::Error::Body(cause) => {
                    match cause.downcast::<io::Error>().map(|error| error.into_inner()) {
                        Ok(Some(cause)) | Err(cause) => agent.unanswered(&cause),
                        Ok(None) => oversized(),
                    }
                }
                other => malformed_answer(&agent.label, &Error::protocol(other.to_string())),
            })?;
            self.unfinished.store(0, Ordering::Relaxed);
            if let Some(id) = id {
                self.bookmark.id = Some(id).filter(|id| !id.is_empty());
            }
            self.bookmark.retry = retry.map(Duration::from_millis).or(self.bookmark.retry);
            match data.filter(|data| !data.trim_ascii().is_empty()) {
                Some(data) if data.len() > agent.limits.message_size => return Err(oversized()),
                Some(data) => return Ok((event, data)),
                None => {}
            }
        }
        let message = format!("{} ended the event stream before it answered", agent.label);
        Err(agent.located(Error::new(Outcome::OutcomeUnknown, message)))
    }

    /// The next message's bytes. Events of other types, such as pings, are skipped.
    pub(super) async fn next_data(&mut self, agent: &Agent) -> Result<Bytes> {
        loop {
            let (kind, data) = self.next_event(agent).await?;
            if matches!(kind.as_deref(), None | Some("" | "message")) {
                return Ok(data.into());
            }
        }
    }

    /// The next message on one request's own stream, where a broken response can only be its own.
    pub(super) async fn next_message(&mut self, agent: &Agent) -> Result<Message> {
        loop {
            if let Some(message) = self.batch.pop_front() {
                return Ok(message);
            }
            let data = self.next_data(agent).await?;
            match wire::parse(data.clone()) {
                Ok(Message::Batch(messages)) => self.batch.extend(messages.into_iter().flatten()),
                Ok(message) => return Ok(message),
                Err(malformed) => {
                    let malformed = wire::salvage_id(&data, &data, malformed.error);
                    if malformed.is_response {
                        return Err(malformed_answer(&agent.label, &malformed.error));
                    }
                }
            }
        }
    }

    /// Lets go of a stream that has brought its answer.
    pub(super) fn finish(self) {
        drain(self.stream);
    }
}

/// A body as UTF-8, which fails once it has given too many bytes towards one event.
struct Metered {
    body: Body,
    unfinished: Arc<AtomicUsize>,
    limit: usize,
    /// The end of the last piece, if the next may complete it.
    cut_character: Bytes,
}

impl Metered {
    fn text(&mut self, piece: Bytes) -> Bytes {
        let mut piece = match self.cut_character.is_empty() {
            true => piece,
            false => [&self.cut_character[..], &piece].concat().into(),
        };
        let end = piece.iter().rev().take(3).take_while(|byte| !byte.is_ascii());
        let cut = end.zip(1..).find(|(byte, _)| **byte >= 0xc0).map_or(0, |(_, length)| length);
        self.cut_character = piece.split_off(piece.len() - cut);
        wire::lossy_utf8(piece)
    }
}

impl Stream for Metered {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let unfinished = self.unfinished.load(Ordering::Relaxed);
        if unfinished > self.limit {
            return Poll::Ready(Some(Err(TOO_LARGE.into())));
        }
        let piece = ready!(self.body.poll_next_unpin(cx));
        if let Some(Ok(bytes)) = &piece
            && !(unfinished == 0 && is_keep_alive(bytes))
        {
            self.unfinished.store(unfinished + bytes.len(), Ordering::Relaxed);
        }
        Poll::Ready(piece.map(|piece| piece.map(|it| self.text(it)).map_err(io::Error::other)))
    }
}

/// Whole lines of comments, which a quiet stream may send without end.
fn is_keep_alive(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|byte| matches!(byte, b'\r' | b'\n'));
    bytes.ends_with(b"\n")
        && bytes.starts_with(b":")
        && lines.all(|line| matches!(line, [] | [b':', ..]))
}
