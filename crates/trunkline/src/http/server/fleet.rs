//! Sending a request on to the instance that it is tied to.
//!
//! Only older revisions tie anything to an instance: a client's session, and a call that waits at a
//! legacy server for its client's answer.

use std::future::ready;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method, StatusCode};

use super::admission::unavailable;
use super::delivery::{Lifecycle, event};
use super::headers::McpHeaders;
use super::response::{Refusal, Response, event_stream, json, whole};
use crate::endpoint::{BoxFuture, Principal};
use crate::http::Chunks;
use crate::http::client::is_of_type;
use crate::legacy::inbound::http::OlderClients;
use crate::wire::{Malformed, Message, method};
use crate::{Error, Outcome, Result};

/// The instances that serve one endpoint behind a load balancer.
#[doc(hidden)]
pub trait Fleet: Send + Sync + 'static {
    /// This instance's name: letters and digits that no other has had, nor this one before a restart.
    fn name(&self) -> &str;

    /// The response of the instance that should answer, or `None` if that is this one.
    ///
    /// The request must go with [`ADDRESSEE`]. Status 421 then says that it wasn't run, since that
    /// instance is gone or stopping. An error is `outcome_unknown` if the request may have run.
    fn forward<'a>(
        &'a self,
        tie: Tie<'a>,
        request: &'a http::Request<Bytes>,
    ) -> BoxFuture<'a, Result<Option<http::Response<Chunks>>>>;
}

/// The header that names the instance for which a forwarded request is meant.
#[doc(hidden)]
pub const ADDRESSEE: HeaderName = HeaderName::from_static("trunkline-instance");

/// Why a request belongs to one instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Tie<'a> {
    /// It starts something in a session.
    Session {
        /// The instance that opened the session.
        origin: &'a str,
        /// The session's id, which is the caller's own.
        id: &'a str,
    },
    /// It answers, cancels, changes or ends something, which may run wherever the session has been.
    Sequel {
        /// The instance that opened the session.
        origin: &'a str,
        /// The session's id, which is the caller's own.
        id: &'a str,
    },
    /// It is a retry whose `requestState` starts with an instance's name and a dot.
    Call {
        /// That name, as the caller wrote it.
        holder: &'a str,
    },
}

/// One request on its way to its place.
pub(super) struct Placing<'a> {
    pub(super) fleet: &'a dyn Fleet,
    pub(super) older: &'a OlderClients,
    pub(super) lifecycle: &'a Lifecycle,
    pub(super) head: &'a Parts,
    pub(super) principal: &'a Principal,
}

impl Placing<'_> {
    /// Admits a POST, and returns the response if another instance gave it.
    pub(super) async fn post(
        &self,
        message: &Result<Message, Malformed>,
        body: Bytes,
    ) -> Result<Option<Response>, Refusal> {
        let headers = McpHeaders::of(&self.head.headers);
        let state = match message {
            Ok(Message::Request(_, request)) => request.state().unwrap_or_default(),
            _ => None,
        };
        let tie = if self.older.claims(&headers, message) {
            let session = self.older.origin(&headers, self.principal);
            session.and_then(|(origin, id)| tie_of(message, origin, id))
        } else {
            let tied = state.as_deref().and_then(|state| state.split_once('.'));
            tied.map(|(holder, _)| Tie::Call { holder })
        };
        // A call that waits here has begun, so it may finish while the instance is stopping.
        let resumes = tie == Some(Tie::Call { holder: self.fleet.name() });
        let admitted = if resumes { Ok(()) } else { self.lifecycle.admit(message) };
        self.place(admitted, tie, message.as_ref().ok(), body).await
    }

    /// The same for the GET that opens a session's stream, and the DELETE that ends the session.
    pub(super) async fn other_method(&self) -> Result<Option<Response>, Refusal> {
        let session = self.older.origin(&McpHeaders::of(&self.head.headers), self.principal);
        let (admitted, tie) = match self.head.method {
            Method::GET => (
                self.lifecycle.require_open(),
                session.map(|(origin, id)| Tie::Session { origin, id }),
            ),
            Method::DELETE => (Ok(()), session.map(|(origin, id)| Tie::Sequel { origin, id })),
            _ => return Ok(None),
        };
        self.place(admitted, tie, None, Bytes::new()).await
    }

    async fn place(
        &self,
        admitted: Result<(), Refusal>,
        tie: Option<Tie<'_>>,
        message: Option<&Message>,
        body: Bytes,
    ) -> Result<Option<Response>, Refusal> {
        if let Some(addressee) = self.head.headers.get(ADDRESSEE) {
            if addressee != self.fleet.name() || admitted.is_err() {
                let text = "The instance that this request is meant for is gone, or stopping.";
                return Err(Refusal::invalid(StatusCode::MISDIRECTED_REQUEST, text));
            }
            return Ok(None);
        }
        admitted?;
        let Some(tie) = tie else { return Ok(None) };
        let mut request = http::Request::new(body);
        *request.method_mut() = self.head.method.clone();
        *request.uri_mut() = self.head.uri.clone();
        *request.headers_mut() = chosen(&self.head.headers, is_the_clients);
        let Some(forwarded) = self.fleet.forward(tie, &request).await.transpose() else {
            return Ok(None);
        };
        let if_lost = message.and_then(lost);
        let relayed = match forwarded {
            Ok(response) => self.relay(response, if_lost.as_ref()).await,
            Err(error) => Err(error),
        };
        match (relayed, if_lost) {
            (Ok(response), _) => Ok(Some(response)),
            // A proxy would take a 503 for leave to send it again.
            (Err(error), Some(lost)) if error.outcome() == Outcome::OutcomeUnknown => {
                Ok(Some(json(StatusCode::OK, &lost)))
            }
            (Err(error), _) => {
                let id = if let Some(Message::Request(id, _)) = message { Some(id) } else { None };
                let text = format!("The request wasn't run: {}. Send it again.", error.message());
                Err(unavailable(text).answering(id.cloned()))
            }
        }
    }

    async fn relay(
        &self,
        response: http::Response<Chunks>,
        if_lost: Option<&Message>,
    ) -> Result<Response> {
        let (head, chunks) = response.into_parts();
        let mut response = if !is_of_type(&head.headers, "text/event-stream") {
            whole(chunks.try_collect::<Vec<_>>().await?.concat())
        } else if self.head.method == Method::GET {
            let events = chunks.take_until(self.lifecycle.draining());
            event_stream(events.scan((), |(), chunk| ready(chunk.ok())), true)
        } else {
            event_stream(ending_in_an_answer(chunks, if_lost.map(event)), false)
        };
        *response.status_mut() = head.status;
        let is_kept = |name: &HeaderName| {
            [CONTENT_TYPE, CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE].contains(name)
        };
        response.headers_mut().extend(chosen(&head.headers, is_kept));
        Ok(response)
    }
}

fn tie_of<'a>(
    message: &Result<Message, Malformed>,
    origin: &'a str,
    id: &'a str,
) -> Option<Tie<'a>> {
    let (session, sequel) = (Tie::Session { origin, id }, Tie::Sequel { origin, id });
    match message {
        Ok(Message::Request(_, request)) => {
            (request.method() != crate::legacy::INITIALIZE).then_some(session)
        }
        Ok(Message::Notification(it)) => {
            matches!(it.method(), method::CANCELLED | crate::legacy::ROOTS_CHANGED)
                .then_some(sequel)
        }
        Ok(Message::Response(..)) => Some(sequel),
        Ok(Message::Batch(messages)) => {
            let ties = messages.iter().filter_map(|it| tie_of(it, origin, id));
            ties.max_by_key(|tie| *tie == session)
        }
        Err(malformed) => malformed.is_response.then_some(sequel),
    }
}

/// The other instance checks the credential again. `Origin` has been checked here.
fn is_the_clients(name: &HeaderName) -> bool {
    matches!(name.as_str(), "accept" | "authorization" | "content-type")
        || name.as_str().starts_with("mcp-")
}

fn chosen(headers: &HeaderMap, is_kept: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// A client whose stream just ends would wait for its answer until its own timeout.
fn ending_in_an_answer(
    chunks: Chunks,
    if_lost: Option<Bytes>,
) -> impl stream::Stream<Item = Bytes> {
    stream::unfold(Some((chunks, if_lost)), |state| async {
        let (mut chunks, if_lost) = state?;
        match chunks.next().await? {
            Ok(chunk) => Some((chunk, Some((chunks, if_lost)))),
            Err(_) => Some(([b"\n\n", &*if_lost?].concat().into(), None)),
        }
    })
}

/// The answer to each request in a message, should the instance that runs it be lost.
fn lost(message: &Message) -> Option<Message> {
    match message {
        Message::Request(id, _) => {
            let outcome = Outcome::OutcomeUnknown;
            let text = format!("The instance that ran this request was lost. {}", outcome.advice());
            Some(Message::Response(Some(id.clone()), Err(Error::new(outcome, text))))
        }
        Message::Batch(messages) => {
            let answers: Vec<_> = messages.iter().flatten().filter_map(lost).map(Ok).collect();
            (!answers.is_empty()).then_some(Message::Batch(answers))
        }
        Message::Notification(_) | Message::Response(..) => None,
    }
}
