//! Decides which instance a request belongs to, and relays that instance's response.
//!
//! Only legacy peers tie a request to an instance: by a client's session, or by a call that is
//! parked at a legacy server until its client answers.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Response, StatusCode};
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Body, Chunks, Intercepted, Interceptor, Verdict};
use trunkline::wire::{Malformed, Message, code, method};
use trunkline::{Error, Outcome, Result, work};

use super::Fleet;
use super::forward::{Affinity, TARGET_INSTANCE, filter_headers};

/// The notifications that concern work which is already running.
const FOLLOW_UPS: [&str; 2] = [method::CANCELLED, "notifications/roots/list_changed"];
/// Longer than any instance's name.
const MAX_NAME_BYTES: usize = 64;

impl Interceptor for Fleet {
    fn intercept<'a>(&'a self, request: &'a Intercepted<'a>) -> BoxFuture<'a, Verdict> {
        Box::pin(async move {
            let state = match request.message {
                Some(Ok(Message::Request(_, call))) => call.state().unwrap_or_default(),
                _ => None,
            };
            let affinity = affinity(request, state.as_deref());
            // A call that is parked here has begun, so it may finish while this instance drains.
            let resumes = affinity == Some(Affinity::ParkedCall { instance: &self.own.name });
            let is_refused = !resumes && request.is_refused_by_drain();
            match (request.head.headers.get(TARGET_INSTANCE), affinity) {
                (Some(target), _) if *target != self.own.name || is_refused => {
                    let text = "The instance that this request is meant for is gone, or stopping.";
                    let error = Error::rpc(code::INVALID_REQUEST, text);
                    Verdict::Refuse(StatusCode::MISDIRECTED_REQUEST, error)
                }
                _ if is_refused => Verdict::Continue,
                // Boxed, so that a request which stays here doesn't pay for this future's size.
                (None, Some(affinity)) => Box::pin(self.hand_off(request, affinity)).await,
                _ => Verdict::Run,
            }
        })
    }
}

impl Fleet {
    async fn hand_off(&self, request: &Intercepted<'_>, affinity: Affinity<'_>) -> Verdict {
        let relayed = match self.forward(affinity, request).await {
            Ok(None) => return Verdict::Run,
            Ok(Some(response)) => relay(request, response).await,
            Err(error) => Err(error),
        };
        let error = match relayed {
            Ok(response) => return Verdict::Respond(response),
            Err(error) => error,
        };
        match instance_lost(request).filter(|_| error.outcome() == Outcome::OutcomeUnknown) {
            // Status 200, since after a 503 a proxy would repeat a request that may have run.
            Some(json) => {
                let mut response = Response::new(Body::from(json));
                let media_type = HeaderValue::from_static("application/json");
                response.headers_mut().insert(CONTENT_TYPE, media_type);
                Verdict::Respond(response)
            }
            None => Verdict::Unavailable(format!(
                "The request wasn't run: {}. Send it again.",
                error.message()
            )),
        }
    }
}

/// `state` is the request's `requestState`. Like a session id, it starts with an instance's name.
fn affinity<'a>(request: &'a Intercepted<'_>, state: Option<&'a str>) -> Option<Affinity<'a>> {
    if !request.is_legacy() {
        let (instance, _) = state?.split_once('.')?;
        return (instance.len() <= MAX_NAME_BYTES).then_some(Affinity::ParkedCall { instance });
    }
    let id = request.session_id()?;
    let (origin, _) = id.split_once('.')?;
    let (session, follow_up) =
        (Affinity::Session { origin, id }, Affinity::FollowUp { origin, id });
    let messages = match request.message {
        None if request.head.method == Method::GET => return Some(session),
        None => return Some(follow_up),
        Some(Ok(Message::Batch(messages))) => messages,
        Some(message) => std::slice::from_ref(message),
    };
    let affinities = messages.iter().filter_map(|message| match message {
        Ok(Message::Request(_, it)) if it.method() != "initialize" => Some(session),
        Ok(Message::Notification(it)) if FOLLOW_UPS.contains(&it.method()) => Some(follow_up),
        Ok(Message::Response(..)) | Err(Malformed { is_response: true, .. }) => Some(follow_up),
        _ => None,
    });
    affinities.max_by_key(|it| *it == session)
}

async fn relay(request: &Intercepted<'_>, response: Response<Chunks>) -> Result<Response<Body>> {
    let (head, chunks) = response.into_parts();
    let media_type =
        head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    let is_stream =
        media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("text/event-stream"));
    let mut response = if is_stream {
        request.event_stream(with_final_event(chunks, instance_lost(request)))
    } else {
        let chunks: Vec<_> = chunks.try_collect().await?;
        let length = chunks.iter().map(Bytes::len).sum();
        Response::new(work::offload_if_large("fleet", length, move || chunks.concat()).await.into())
    };
    *response.status_mut() = head.status;
    response.headers_mut().extend(filter_headers(&head.headers, |name| {
        [CONTENT_TYPE, CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE].contains(name)
    }));
    Ok(response)
}

/// Ends a stream that breaks with the message `on_error`. A client whose stream just ended would
/// wait for its response until its own timeout.
fn with_final_event(chunks: Chunks, on_error: Option<Vec<u8>>) -> impl Stream<Item = Bytes> {
    stream::unfold(Some((chunks, on_error)), |state| async {
        let (mut chunks, on_error) = state?;
        match chunks.next().await? {
            Ok(chunk) => Some((chunk, Some((chunks, on_error)))),
            // The blank line ends an event that was cut short.
            Err(_) => {
                Some(([b"\n\nevent: message\ndata: ", &*on_error?, b"\n\n"].concat().into(), None))
            }
        }
    })
}

/// The response to send if the instance that runs the request is lost.
fn instance_lost(request: &Intercepted<'_>) -> Option<Vec<u8>> {
    let outcome = Outcome::OutcomeUnknown;
    let text = format!("The instance that ran this request was lost. {}", outcome.advice());
    request.error_json(&Error::new(outcome, text))
}
