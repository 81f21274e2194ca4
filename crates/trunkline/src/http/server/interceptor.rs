//! The hook that sees a request before it runs, and may answer it instead.

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::request::Parts;
use http::{Method, StatusCode};

use super::headers::McpHeaders;
use super::responder::Responder;
use super::response::{Body, Refusal, Response, event_stream};
use crate::endpoint::{BoxFuture, Principal};
use crate::wire::{Malformed, Message};
use crate::{Error, Result};

/// Sees each POST, GET and DELETE after it is authenticated and parsed, and before it runs.
///
/// A server that runs as several processes can use it to hand a request to the process that holds
/// its state. See [`Service::session_prefix`](super::Service::session_prefix).
pub trait Interceptor: Send + Sync + 'static {
    /// Decides what becomes of the request.
    fn intercept<'a>(&'a self, request: &'a Intercepted<'a>) -> BoxFuture<'a, Verdict>;
}

/// What an [`Interceptor`] decides.
#[derive(Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// Go on as if there were no interceptor.
    Continue,
    /// Run it even if the service is draining, as when it continues work that has begun.
    Run,
    /// Send this response instead.
    Respond(http::Response<Body>),
    /// Send this status, with a JSON-RPC error that has no id.
    Refuse(StatusCode, Error),
    /// Send 503 with `Retry-After` and this message. Proxies repeat the request, so it must not
    /// have run.
    Unavailable(String),
}

/// An HTTP request as an [`Interceptor`] sees it.
pub struct Intercepted<'a> {
    /// The method, URI and headers.
    pub head: &'a Parts,
    /// The body of a POST, as it was sent.
    pub body: Bytes,
    /// The parsed body of a POST. `None` for another method.
    pub message: Option<&'a Result<Message, Malformed>>,
    pub(super) responder: &'a Responder,
    pub(super) headers: &'a McpHeaders<'a>,
    pub(super) principal: &'a Principal,
}

impl Intercepted<'_> {
    /// Who sent it.
    pub fn principal(&self) -> &Principal {
        self.principal
    }

    /// Whether it is of a revision before 2026-07-28. GET and DELETE always are.
    pub fn is_legacy(&self) -> bool {
        self.message.is_none_or(|message| self.responder.legacy.handles(self.headers, message))
    }

    /// Its `Mcp-Session-Id`, if that was sealed with this service's secret for this caller.
    pub fn session_id(&self) -> Option<&str> {
        self.responder.legacy.verified_session_id(self.headers, self.principal)
    }

    /// Whether [`Verdict::Continue`] would refuse it, because it starts work and the service is
    /// [draining](super::Service::drain).
    pub fn is_refused_by_drain(&self) -> bool {
        self.check_drain().is_err()
    }

    /// The JSON that answers each request in the body with `error`. `None` if there is no request.
    pub fn error_json(&self, error: &Error) -> Option<Vec<u8>> {
        let mut json = Vec::new();
        error_response(self.message?.as_ref().ok()?, error)?.write(&mut json);
        Some(json)
    }

    /// A `text/event-stream` response of these bytes. For a GET it ends like the service's own
    /// streams: when the service drains, or the caller's credential stops being valid.
    pub fn event_stream(
        &self,
        events: impl Stream<Item = Bytes> + Send + 'static,
    ) -> http::Response<Body> {
        match self.head.method {
            Method::GET => {
                event_stream(events.take_until(self.responder.lifecycle.draining()), true)
            }
            _ => event_stream(events, false),
        }
    }

    /// Runs the interceptor, if there is one. `None` means that the service should answer.
    pub(super) async fn submit(&self) -> Result<Option<Response>, Refusal> {
        let Some(interceptor) = &self.responder.interceptor else { return Ok(None) };
        match interceptor.intercept(self).await {
            Verdict::Continue => self.check_drain().map(|()| None),
            Verdict::Run => Ok(None),
            Verdict::Respond(response) => Ok(Some(response)),
            Verdict::Refuse(status, error) => Err(Refusal::new(status, error)),
            Verdict::Unavailable(text) => {
                Err(self.message.into_iter().fold(Refusal::unavailable(text), Refusal::of_message))
            }
        }
    }

    fn check_drain(&self) -> Result<(), Refusal> {
        match self.message {
            Some(message) => self.responder.lifecycle.admit(message),
            None if self.head.method == Method::GET => self.responder.lifecycle.require_open(),
            None => Ok(()),
        }
    }
}

impl std::fmt::Debug for Intercepted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Intercepted").field("method", &self.head.method).finish_non_exhaustive()
    }
}

fn error_response(message: &Message, error: &Error) -> Option<Message> {
    match message {
        Message::Request(id, _) => Some(Message::Response(Some(id.clone()), Err(error.clone()))),
        Message::Batch(messages) => {
            let responses = messages.iter().flatten().filter_map(|it| error_response(it, error));
            let responses: Vec<_> = responses.map(Ok).collect();
            (!responses.is_empty()).then_some(Message::Batch(responses))
        }
        Message::Notification(_) | Message::Response(..) => None,
    }
}
