//! Records a request and its response in the trace, as the service reads and writes them.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::request::Parts;
use http_body::{Body, Frame};

use super::response::Response;
use crate::trace::{HttpRecording, Recorder};

/// How much of a body is read for the trace when its headers alone got the request refused.
const MAX_UNREAD_BYTES: usize = 64 << 10;
const UNREAD_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct RecordedBody<B> {
    body: Pin<Box<B>>,
    recording: HttpRecording,
    length: usize,
    has_ended: bool,
}

impl<B: Body> RecordedBody<B> {
    pub(super) fn new(recorder: &Recorder, head: &Parts, body: B) -> Self {
        let recording = HttpRecording::begin(recorder, &head.method, &head.uri, &head.headers);
        Self { body: Box::pin(body), recording, length: 0, has_ended: false }
    }

    pub(super) async fn record_response(mut self, response: Response) -> Response {
        let rest = async {
            while !self.has_ended && self.length < MAX_UNREAD_BYTES {
                poll_fn(|cx| Pin::new(&mut self).poll_frame(cx)).await;
            }
        };
        let _too_slow = tokio::time::timeout(UNREAD_TIMEOUT, rest).await;
        self.recording.respond(response.status(), response.headers());
        response.map(|body| body.recorded(self.recording))
    }
}

impl<B: Body> Body for RecordedBody<B> {
    type Data = Bytes;
    type Error = ();

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ()>>> {
        let frame = ready!(self.body.as_mut().poll_frame(cx)).map(|frame| {
            Ok(frame.map_err(drop)?.map_data(|mut data| data.copy_to_bytes(data.remaining())))
        });
        if let Some(bytes) = frame.iter().flatten().find_map(Frame::data_ref) {
            self.length += bytes.len();
            self.recording.feed(bytes);
        }
        if !matches!(frame, Some(Ok(_))) || self.body.is_end_stream() {
            self.has_ended = true;
            self.recording.end_body();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended
    }
}
