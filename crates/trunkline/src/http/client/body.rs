//! A response's body as its reader gets it: decoded, and recorded in the trace.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};

use super::coding::{Coding, Undecodable};
use super::pool::RawBody;
use super::route::Cause;
use crate::trace::{Event, Passage, Side};

pub(super) struct Body {
    source: Source,
    passage: Option<Box<Passage>>,
}

enum Source {
    Plain(RawBody),
    Decoded(BoxStream<'static, Result<Bytes, Cause>>),
}

impl Body {
    pub(super) fn new(raw: RawBody, coding: Option<Coding>) -> Self {
        let source = match coding {
            Some(coding) => Source::Decoded(coding.decode(raw)),
            None => Source::Plain(raw),
        };
        Self { source, passage: None }
    }

    /// The length that the response announced, or zero.
    pub(super) fn announced_length(&self) -> usize {
        match &self.source {
            Source::Plain(raw) => raw.announced_length(),
            Source::Decoded(_) => 0,
        }
    }

    pub(super) fn record(&mut self, passage: Box<Passage>) {
        self.passage = Some(passage);
        self.note(&[]);
    }

    /// A reader that knows the length may never ask for the end.
    fn note(&mut self, bytes: &[u8]) {
        let Some(passage) = &mut self.passage else { return };
        passage.feed(bytes);
        if matches!(&self.source, Source::Plain(raw) if raw.has_ended()) {
            passage.finish();
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes, Cause>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = ready!(match &mut self.source {
            Source::Plain(raw) => raw.poll_next_unpin(cx).map_err(Cause::from),
            Source::Decoded(decoded) => decoded.poll_next_unpin(cx),
        });
        match (&piece, &mut self.passage) {
            (_, None) => {}
            (Some(Ok(bytes)), _) => self.note(bytes),
            (Some(Err(cause)), Some(passage)) => {
                let what = if cause.is::<Undecodable>() { "it" } else { "the connection broke:" };
                passage.fail(Side::Server, Event::End(format!("{what} {cause}")));
            }
            (None, Some(passage)) => passage.finish(),
        }
        Poll::Ready(piece)
    }
}
