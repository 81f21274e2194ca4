//! A response's body, decompressed and recorded in the trace.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};

use super::content_encoding::{ContentEncoding, Undecodable};
use super::http1::RawBody;
use crate::http::BoxError;
use crate::trace::{Event, Passage, Side};

pub(super) struct Body {
    source: Source,
    passage: Option<Box<Passage>>,
}

enum Source {
    Plain(RawBody),
    Decoded(BoxStream<'static, Result<Bytes, BoxError>>),
}

impl Body {
    pub(super) fn new(raw: RawBody, encoding: Option<ContentEncoding>) -> Self {
        let source = match encoding {
            Some(encoding) => Source::Decoded(encoding.decode(raw)),
            None => Source::Plain(raw),
        };
        Self { source, passage: None }
    }

    /// Zero if it is unknown.
    pub(super) fn content_length(&self) -> usize {
        match &self.source {
            Source::Plain(raw) => raw.content_length(),
            Source::Decoded(_) => 0,
        }
    }

    pub(super) fn record(&mut self, passage: Box<Passage>) {
        self.passage = Some(passage);
        self.feed_trace(&[]);
    }

    /// Also records the end, since a reader that knows the length may never poll for it.
    fn feed_trace(&mut self, bytes: &[u8]) {
        let Some(passage) = &mut self.passage else { return };
        passage.feed(bytes);
        if matches!(&self.source, Source::Plain(raw) if raw.has_ended()) {
            passage.finish();
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes, BoxError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = ready!(match &mut self.source {
            Source::Plain(raw) => raw.poll_next_unpin(cx).map_err(BoxError::from),
            Source::Decoded(decoded) => decoded.poll_next_unpin(cx),
        });
        match (&piece, &mut self.passage) {
            (_, None) => {}
            (Some(Ok(bytes)), _) => self.feed_trace(bytes),
            (Some(Err(cause)), Some(passage)) => {
                let what = if cause.is::<Undecodable>() { "it" } else { "the connection broke:" };
                passage.fail(Side::Server, Event::End(format!("{what} {cause}")));
            }
            (None, Some(passage)) => passage.finish(),
        }
        Poll::Ready(piece)
    }
}
