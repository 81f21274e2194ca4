//! A response's body, decompressed and recorded in the trace.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};

use super::content_encoding::{ContentEncoding, Undecodable};
use super::http1::RawBody;
use crate::http::BoxError;
use crate::trace::{Event, HttpRecording, Side};

pub(super) struct Body {
    source: Source,
    recording: Option<Box<HttpRecording>>,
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
        Self { source, recording: None }
    }

    /// Zero if it is unknown.
    pub(super) fn content_length(&self) -> usize {
        match &self.source {
            Source::Plain(raw) => raw.content_length(),
            Source::Decoded(_) => 0,
        }
    }

    pub(super) fn record(&mut self, recording: Box<HttpRecording>) {
        self.recording = Some(recording);
        self.feed_trace(&[]);
    }

    /// Also records the end, since a reader that knows the length may never poll for it.
    fn feed_trace(&mut self, bytes: &[u8]) {
        let Some(recording) = &mut self.recording else { return };
        recording.feed(bytes);
        if matches!(&self.source, Source::Plain(raw) if raw.has_ended()) {
            recording.finish();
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
        match (&piece, &mut self.recording) {
            (_, None) => {}
            (Some(Ok(bytes)), _) => self.feed_trace(bytes),
            (Some(Err(cause)), Some(recording)) => {
                let what = if cause.is::<Undecodable>() { "it" } else { "the connection broke:" };
                recording.fail(Side::Server, Event::End(format!("{what} {cause}")));
            }
            (None, Some(recording)) => recording.finish(),
        }
        Poll::Ready(piece)
    }
}
