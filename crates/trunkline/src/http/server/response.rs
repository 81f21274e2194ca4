//! The shapes that a response takes: nothing, one JSON message, or a stream of events.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use super::endless::Endless;
use crate::Error;
use crate::trace::Passage;
use crate::wire::{Chunks, Id, Message};

pub(crate) type Response = http::Response<Body>;

/// The body of a [`Service`](super::Service)'s response. Dropping it tells the call that its client
/// has gone.
pub struct Body(Kind);

enum Kind {
    Whole(Chunks),
    Events { events: Pin<Box<dyn Stream<Item = Bytes> + Send>>, is_endless: bool },
    Recorded(Box<(Body, Passage)>),
}

impl Body {
    /// A plain-text response, for the routes that stand beside a service.
    pub fn text(status: StatusCode, text: &str) -> http::Response<Self> {
        let body = Self(Kind::Whole(format!("{text}\n").into_bytes().into()));
        typed(status, "text/plain; charset=utf-8", body)
    }

    /// A body that is sent piece by piece, for the routes that stand beside a service.
    pub fn stream(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self(Kind::Events { events: Box::pin(pieces), is_endless: false })
    }

    /// Whether it is a stream that no answer will end, such as a subscription.
    pub(super) fn is_endless(&self) -> bool {
        matches!(self.0, Kind::Events { is_endless: true, .. })
    }

    pub(super) fn recorded(self, mut passage: Passage) -> Self {
        if http_body::Body::is_end_stream(&self) {
            passage.finish();
        }
        Self(Kind::Recorded(Box::new((self, passage))))
    }

    /// Cuts a stream off when `end` completes.
    pub(super) fn until(self, end: impl Future<Output = ()> + Send + 'static) -> Self {
        let Kind::Events { events, is_endless } = self.0 else { return self };
        Self(Kind::Events { events: Box::pin(events.take_until(end)), is_endless })
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Kind::Whole(bytes.into()))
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
            Kind::Whole(chunks) => chunks.pop(),
            Kind::Events { events, .. } => ready!(events.as_mut().poll_next(cx)),
            Kind::Recorded(recorded) => {
                let (body, passage) = &mut **recorded;
                let frame = ready!(Pin::new(&mut *body).poll_frame(cx));
                let bytes = frame.and_then(|frame| frame.ok()?.into_data().ok());
                passage.feed(bytes.as_deref().unwrap_or_default());
                if bytes.is_none() || body.is_end_stream() {
                    passage.finish();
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
            Kind::Whole(chunks) => SizeHint::with_exact(chunks.len() as u64),
            Kind::Events { .. } => SizeHint::default(),
            Kind::Recorded(recorded) => recorded.0.size_hint(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body(Kind::Whole(Chunks::default())));
    *response.status_mut() = status;
    response
}

pub(crate) fn json(status: StatusCode, message: &Message) -> Response {
    typed(status, "application/json", Body(Kind::Whole(Chunks::of(|out| message.write(out)))))
}

#[cfg(feature = "auth")]
pub(crate) fn document(value: &serde_json::Value) -> Response {
    let body = Body(Kind::Whole(value.to_string().into_bytes().into()));
    typed(StatusCode::OK, "application/json", body)
}

pub(super) fn event_stream(
    events: impl Stream<Item = Bytes> + Send + 'static,
    is_endless: bool,
) -> Response {
    let mut response = typed(
        StatusCode::OK,
        "text/event-stream",
        Body(Kind::Events { events: Box::pin(events), is_endless }),
    );
    if is_endless {
        response.extensions_mut().insert(Endless);
    }
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn typed(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// A request that is turned away before any call starts: a status, and a JSON-RPC error that says why.
#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    id: Option<Id>,
    error: Error,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, id: None, error, header: None }
    }

    pub(crate) fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, Error::invalid_request(message))
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::invalid(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn answering(mut self, id: Option<Id>) -> Self {
        self.id = id;
        self
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.header = Some(Box::new((name, value)));
        self
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, id, error, header }: Refusal) -> Self {
        tracing::debug!("refused an HTTP request with {status}: {:?}", error.message());
        let mut response = json(status, &Message::Response(id, Err(error)));
        response.headers_mut().extend(header.map(|header| *header));
        response
    }
}
