//! Interprets an HTTP response: as an MCP result, a stream of messages, or an error.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::task::ready;

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};

use super::address::{HIDDEN, display_url};
use super::body::Body;
use super::event_stream::EventStream;
use super::http_client::{HttpClient, SentCookies, location};
use super::outgoing::{EVENT_STREAM, JSON};
use crate::transport::frontend::too_large;
use crate::transport::multiplexer::{malformed_answer, numeric_id};
use crate::wire::{self, Malformed, Message, Reply, excerpt};
use crate::{Error, KnownSecrets, Outcome, Result, work};

/// How much of an error page is searched for secrets before its start is shown.
const MAX_ERROR_PAGE: usize = 16 << 10;

/// The response to a request that the server accepted.
pub(super) enum Answer<'a> {
    Whole(Reply),
    Stream(Box<EventStream<'a>>),
}

impl HttpClient {
    /// Reads the response to the request with this id, or its head if it is a stream.
    pub(super) async fn answer(&self, id: u64, response: Response<Body>) -> Result<Answer<'_>> {
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        if has_media_type(response.headers(), EVENT_STREAM) {
            return Ok(Answer::Stream(Box::new(EventStream::new(response.into_body(), self))));
        }
        let (head, body) = response.into_parts();
        let parsed = self.read(body, parse).await;
        let reply = parsed.and_then(|(bytes, message)| self.reply(id, &head, &bytes, message));
        reply.map(Answer::Whole).map_err(|error| error.with_http_status(head.status))
    }

    /// The stream that a GET opened.
    pub(super) async fn events(&self, response: Response<Body>) -> Result<EventStream<'_>> {
        if response.status().is_success() && has_media_type(response.headers(), EVENT_STREAM) {
            return Ok(EventStream::new(response.into_body(), self));
        }
        Err(self.refusal(response).await)
    }

    /// The error for an unsuccessful response. A JSON-RPC error in it counts whatever its id, since
    /// the response belongs to one request.
    pub(super) async fn refusal(&self, response: Response<Body>) -> Error {
        let (head, body) = response.into_parts();
        let (cookies, secrets) = (head.extensions.get().cloned(), self.address.known_secrets());
        let parse_hiding_secrets = move |bytes| match parse(without_cookies(cookies, bytes)) {
            (bytes, Ok(Message::Response(_, Err(error)))) => {
                let message = secrets.hide(error.message()).into_owned();
                (bytes, Some(error.with_message(message)))
            }
            (bytes, _) => (bytes, None),
        };
        let ((bytes, error), unread) = match Box::pin(self.read(body, parse_hiding_secrets)).await {
            Ok(parsed) => (parsed, None),
            Err(error) => (Default::default(), Some(error)),
        };
        self.pool.close_idle_if_stopping(&head);
        let error = match (head.status, error) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                self.access_denied(&head, &bytes)
            }
            (_, Some(error)) => error,
            _ => self.not_mcp(&head, &bytes),
        };
        let error = unread.iter().fold(error, |error, it| error.with_detail("cause", it.message()));
        error.with_http_status(head.status)
    }

    fn reply(
        &self,
        id: u64,
        head: &Parts,
        bytes: &[u8],
        parsed: Result<Message, Malformed>,
    ) -> Result<Reply> {
        let label = &self.label;
        let answer = |message| answer_to(id, message).break_value();
        let result = match parsed {
            Ok(Message::Batch(messages)) => messages.into_iter().flatten().find_map(answer),
            Ok(message) => answer(message),
            Err(_) if head.status == StatusCode::ACCEPTED => {
                let message =
                    format!("{label} accepted the request (HTTP 202) and didn't answer it");
                return Err(Error::new(Outcome::OutcomeUnknown, message));
            }
            Err(it) if it.is_response || has_media_type(&head.headers, JSON) => {
                return Err(malformed_answer(label, &it.error));
            }
            Err(_) => return Err(self.not_mcp(head, bytes)),
        };
        result.ok_or_else(|| {
            Error::protocol(format!("{label} sent a message that doesn't answer the request"))
        })?
    }

    /// Reads a whole body, and gives it to `parse`, which runs on another thread if it is large.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        mut body: Body,
        parse: impl FnOnce(Bytes) -> T + Send + 'static,
    ) -> Result<T> {
        let (limit, announced) = (self.limits.message_size, body.content_length());
        let mut room = self.reply_memory.reserve(body.owner.take(), body.decoder_size);
        // Most bodies come in one piece, which needs no copy.
        let (mut first, mut joined) = (Bytes::new(), Vec::new());
        let bytes = loop {
            let length = announced.max(first.len()).max(joined.len());
            if length > limit {
                return Err(malformed_answer(&self.label, &too_large(limit)));
            }
            let next = poll_fn(|cx| {
                ready!(room.poll_grow(cx, length));
                body.poll_next_unpin(cx)
            });
            match next.await.transpose().map_err(|cause| self.unanswered_error(&cause))? {
                None if joined.is_empty() => break first,
                None => break joined.into(),
                Some(piece) if first.is_empty() && joined.is_empty() => first = piece,
                Some(piece) => {
                    joined.reserve(announced.saturating_sub(joined.len()));
                    joined.extend_from_slice(&std::mem::take(&mut first));
                    joined.extend_from_slice(&piece);
                }
            }
        };
        drop(body);
        Ok(work::offload_if_large(&self.label.name, bytes.len(), || parse(bytes)).await)
    }

    fn access_denied(&self, head: &Parts, body: &[u8]) -> Error {
        let what = match head.status {
            StatusCode::UNAUTHORIZED if !self.address.has_credential() => "needs a credential",
            StatusCode::UNAUTHORIZED => "didn't accept the credential",
            _ => "refused access",
        };
        let error =
            Error::new(Outcome::Auth, format!("{} {what} (HTTP {})", self.label, head.status));
        let mut error = self.with_url(error);
        for challenge in head.headers.get_all(WWW_AUTHENTICATE) {
            let challenge = self.address.redact(&String::from_utf8_lossy(challenge.as_bytes()));
            error = error.with_detail("www-authenticate", challenge);
        }
        let note = self.address.refusal_note.iter();
        note.fold(self.with_excerpt(error, body), |error, note| error.with_detail("note", &**note))
    }

    fn not_mcp(&self, head: &Parts, body: &[u8]) -> Error {
        let message = format!("{} answered HTTP {}, with no MCP message", self.label, head.status);
        let error = self.with_excerpt(self.with_url(Error::new(Outcome::Http, message)), body);
        let redirect =
            location(&self.address.url, &head.headers).filter(|_| head.status.is_redirection());
        let wait =
            head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        let help = match (head.status.as_u16(), redirect, wait) {
            (_, Some(redirect), _) => format!(
                "it redirects to {}; use that URL if you trust it, since only 307 and 308 within one origin are followed",
                display_url(&redirect)
            ),
            (_, _, Some(seconds)) => format!("try again in {seconds} seconds"),
            (407, ..) => "put the proxy's user and password in its URL".to_owned(),
            (200..300 | 404 | 405, ..) => {
                "check the URL's path, which is /mcp on most servers".to_owned()
            }
            _ => return error,
        };
        error.with_detail("help", help)
    }

    fn with_excerpt(&self, error: Error, body: &[u8]) -> Error {
        let text =
            self.address.redact(&String::from_utf8_lossy(&body[..body.len().min(MAX_ERROR_PAGE)]));
        let words: Vec<_> = text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|it| !it.is_empty())
            .collect();
        if words.is_empty() { error } else { error.with_detail("body", excerpt(&words.join(" "))) }
    }
}

fn parse(bytes: Bytes) -> (Bytes, Result<Message, Malformed>) {
    let bytes = wire::lossy_utf8(bytes);
    (bytes.clone(), wire::parse(bytes))
}

/// Hides the cookies that were sent, since servers quote what they refuse.
fn without_cookies(sent: Option<SentCookies>, body: Bytes) -> Bytes {
    let Some(SentCookies(values)) = sent.filter(|sent| !sent.0.is_empty()) else { return body };
    let mut secrets = KnownSecrets::default();
    values.iter().for_each(|value| secrets.add(value, HIDDEN));
    secrets.hide(&String::from_utf8_lossy(&body)).into_owned().into()
}

/// Marks an error as having come after the head of an event stream.
pub(super) fn in_stream(error: Error) -> Error {
    error.with_http_status(StatusCode::OK)
}

/// Breaks with the answer to request `id`, if a message on that request's own response is one.
pub(super) fn answer_to(id: u64, message: Message) -> ControlFlow<Result<Reply>, Message> {
    match message {
        Message::Response(_, Err(error)) => ControlFlow::Break(Err(error)),
        Message::Response(Some(answered), reply) if numeric_id(&answered) == Some(id) => {
            ControlFlow::Break(reply)
        }
        other => ControlFlow::Continue(other),
    }
}

fn has_media_type(headers: &HeaderMap, media_type: &str) -> bool {
    let declared = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    declared.is_some_and(|declared| declared.trim().eq_ignore_ascii_case(media_type))
}
