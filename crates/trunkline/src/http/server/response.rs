//! Responses and their bodies: empty, one JSON message, an event stream, or a refusal.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use crate::Error;
use crate::trace::HttpRecording;
use crate::wire::{Chunks, Id, Malformed, Message, code};

pub(crate) type Response = http::Response<Body>;

/// The body of a [`Service`](super::Service)'s response. Dropping it tells the call that its client
/// has gone.
pub struct Body(BodyKind);

enum BodyKind {
    Whole(Chunks),
    Stream(BoxStream<'static, Bytes>),
    Recorded(Box<(Body, HttpRecording)>),
}

/// Marks the response of a stream that no answer ends, such as a subscription.
#[derive(Debug, Clone, Copy)]
pub(super) struct LongLived;

impl Body {
    /// A plain-text response, for the routes that stand beside a service.
    pub fn text(status: StatusCode, text: &str) -> http::Response<Self> {
        typed(status, "text/plain; charset=utf-8", format!("{text}\n").into_bytes().into())
    }

    /// A body that is sent piece by piece, for the routes that stand beside a service.
    pub fn stream(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self(BodyKind::Stream(pieces.boxed()))
    }

    pub(super) fn recorded(self, mut recording: HttpRecording) -> Self {
        if http_body::Body::is_end_stream(&self) {
            recording.finish();
        }
        Self(BodyKind::Recorded(Box::new((self, recording))))
    }

    /// Cuts a stream off when `end` completes.
    pub(super) fn until(self, end: impl Future<Output = ()> + Send + 'static) -> Self {
        let BodyKind::Stream(pieces) = self.0 else { return self };
        Self::stream(pieces.take_until(end))
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self(BodyKind::Whole(bytes.into()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let bytes = match &mut self.get_mut().0 {
            BodyKind::Whole(chunks) => chunks.pop(),
            BodyKind::Stream(pieces) => ready!(pieces.poll_next_unpin(cx)),
            BodyKind::Recorded(recorded) => {
                let (body, recording) = &mut **recorded;
                let frame = ready!(Pin::new(&mut *body).poll_frame(cx));
                let bytes = frame.and_then(|frame| frame.ok()?.into_data().ok());
                recording.feed(bytes.as_deref().unwrap_or_default());
                if bytes.is_none() || body.is_end_stream() {
                    recording.finish();
                }
                bytes
            }
        };
        Poll::Ready(bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            BodyKind::Whole(chunks) => SizeHint::with_exact(chunks.len() as u64),
            BodyKind::Stream(_) => SizeHint::default(),
            BodyKind::Recorded(recorded) => recorded.0.size_hint(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body(BodyKind::Whole(Chunks::default())));
    *response.status_mut() = status;
    response
}

pub(crate) fn json(status: StatusCode, message: &Message) -> Response {
    typed(status, "application/json", Body(BodyKind::Whole(Chunks::of(|out| message.write(out)))))
}

pub(super) fn event_stream(
    events: impl Stream<Item = Bytes> + Send + 'static,
    is_long_lived: bool,
) -> Response {
    let mut response = typed(StatusCode::OK, "text/event-stream", Body::stream(events));
    if is_long_lived {
        response.extensions_mut().insert(LongLived);
    }
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub(crate) fn typed(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// The response to a request that is refused before any call starts: a status and a JSON-RPC error.
#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    id: Option<Id>,
    error: Error,
    /// Adds `Retry-After`.
    is_retryable: bool,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, id: None, error, is_retryable: false }
    }

    pub(crate) fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, Error::invalid_request(message))
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::invalid(StatusCode::BAD_REQUEST, message)
    }

    /// The 503 after which proxies and gateways send the request elsewhere. It must not have run.
    pub(super) fn unavailable(message: String) -> Self {
        let error = Error::transport(message).with_code(code::INTERNAL_ERROR);
        Self { is_retryable: true, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, error) }
    }

    pub(crate) fn answering(self, id: Option<Id>) -> Self {
        Self { id, ..self }
    }

    pub(super) fn into_reason(self) -> (StatusCode, String) {
        (self.status, self.error.message().into())
    }

    /// Takes the id of `message`, if that is one request.
    pub(super) fn of_message(self, message: &Result<Message, Malformed>) -> Self {
        let Ok(Message::Request(id, _)) = message else { return self };
        self.answering(Some(id.clone()))
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, id, error, is_retryable }: Refusal) -> Self {
        tracing::debug!("refused an HTTP request with {status}: {:?}", error.message());
        let mut response = json(status, &Message::Response(id, Err(error)));
        response.headers_mut().extend(is_retryable.then_some((RETRY_AFTER, HeaderValue::from(1))));
        response
    }
}
