//! Reading a request's body, within limits of size, time and memory.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::FutureExt;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::admission::{Admission, size_of_head};
use super::response::Refusal;
use crate::endpoint::Principal;
use crate::time::timeout_at;
use crate::transport::frontend::too_large;
use crate::{Share, work};

/// The time that any body gets. Each byte that arrives extends it, so only a trickle times out.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: u64 = 1024;

/// Reads a body of up to `limit` bytes as a [`Service`](super::Service) does, for the routes that
/// stand beside one. A refusal is a status and its reason.
///
/// Behind a [`Listener`](super::Listener), a client that stalls may be evicted. With a `principal`,
/// the request counts towards their share of the listener's [`Limits`](crate::Limits) until its
/// response ends, and its bytes until they are dropped. One for an event stream counts as a
/// subscription.
pub async fn read_body(
    head: &Parts,
    principal: Option<&Principal>,
    body: impl http_body::Body,
    limit: usize,
) -> Result<Bytes, (StatusCode, String)> {
    if let Some((admission, principal)) = head.extensions.get::<Admission>().zip(principal) {
        admission.0.sign_in(principal);
        let admitted = match head.headers.get(ACCEPT).is_some_and(|it| it == "text/event-stream") {
            true => admission.admit_subscription(principal, size_of_head(head)),
            false => admission.admit_requests(principal, 1, false),
        };
        admitted.map_err(Refusal::into_reason)?;
    }
    let received = read(head, principal, body, limit, Purpose::Other).await;
    received.map(|(bytes, _)| bytes).map_err(Refusal::into_reason)
}

/// Besides being the protocol's rule, this stops a web page's form, which can't send this type.
pub(super) fn require_json(headers: &HeaderMap) -> Result<(), Refusal> {
    let text = "A message must be sent with Content-Type: application/json";
    let refusal = || Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, text);
    is_json(headers).then_some(()).ok_or_else(refusal)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Only its content tells whether an earlier call waits for it.
    Message,
    Subscription,
    Other,
}

/// The request's bytes count against the principal until the last slice of its body is dropped.
///
/// A message past their share may be read all the same. It then comes with the refusal that it
/// gets if it starts a call.
pub(super) async fn read(
    head: &Parts,
    principal: Option<&Principal>,
    body: impl http_body::Body,
    limit: usize,
    purpose: Purpose,
) -> Result<(Bytes, Option<Box<Refusal>>), Refusal> {
    let admission = head.extensions.get::<Admission>();
    let payer = admission.zip(principal);
    let mut room =
        payer.map(|(admission, principal)| Room { admission, principal, purpose, extra: None });
    let head_size = size_of_head(head);
    let mut check_length = |length: usize| match &mut room {
        _ if length > limit => Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit))),
        Some(room) => room.check(head_size + length),
        None => Ok(()),
    };
    admission.inspect(|it| it.0.receiving_body());
    let declared = body.size_hint().exact().or_else(|| declared_length(&head.headers));
    let declared = declared.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    check_length(declared.unwrap_or(0))?;

    let mut body = pin!(body);
    // Most bodies are one piece that has already come, and need no copy and no timer.
    let (mut first, mut joined, mut waiting_since) = (Bytes::new(), Vec::new(), None);
    while !body.is_end_stream() {
        let received = first.len() + joined.len();
        let mut next = pin!(body.frame().map(|frame| frame.map(Result::ok)));
        let frame = match next.as_mut().now_or_never() {
            Some(frame) => frame,
            None => {
                let earned = Duration::from_secs(received as u64 / MIN_BYTES_PER_SECOND);
                let deadline =
                    *waiting_since.get_or_insert_with(Instant::now) + BODY_TIMEOUT + earned;
                timeout_at(deadline, next).await.map_err(|_| too_slow())?
            }
        };
        let Some(frame) = frame else { break };
        let frame = frame.ok_or_else(|| Refusal::bad_request("The body was cut short"))?;
        let Ok(mut data) = frame.into_data() else { continue };
        let length = received.saturating_add(data.remaining());
        check_length(length.max(declared.unwrap_or(0)))?;
        if received == 0 {
            first = data.copy_to_bytes(data.remaining());
            continue;
        }
        if joined.capacity() < length {
            // Reserving the whole declared length would let a client take memory with a header.
            let (growth, most) = declared.map_or((2, limit), |declared| (8, declared));
            let capacity = received.saturating_mul(growth).min(most).max(length);
            let owner = principal.map_or("", Principal::name);
            joined = work::offload_if_large(owner, received, move || {
                joined.reserve_exact(capacity - joined.len());
                joined
            })
            .await;
        }
        joined.put(std::mem::take(&mut first).chain(data));
    }

    let has_large_buffer = admission.is_some_and(|it| it.0.body_received());
    // One piece is a slice of the connection's read buffer, and would hold on to all of that.
    if (has_large_buffer || purpose == Purpose::Subscription) && joined.is_empty() {
        joined = first.to_vec();
    }
    let bytes = if joined.is_empty() { first } else { joined.into() };
    let taken = room.map(|it| it.take(head_size + bytes.len()));
    Ok(match taken.transpose()?.unwrap_or_default() {
        (Some(_share), refusal) => (Bytes::from_owner(CountedBytes { bytes, _share }), refusal),
        (None, refusal) => (bytes, refusal),
    })
}

/// The memory for one request: in its principal's share, or else beyond it.
struct Room<'a> {
    admission: &'a Admission,
    principal: &'a Principal,
    purpose: Purpose,
    /// What it holds beyond the share, how many bytes that is, and why the share had no room.
    extra: Option<(Share, usize, Box<Refusal>)>,
}

impl Room<'_> {
    fn check(&mut self, size: usize) -> Result<(), Refusal> {
        if self.extra.as_ref().is_some_and(|(_, held, _)| *held >= size) {
            return Ok(());
        }
        // A body of unknown length grows, and stays beyond the share once it is there.
        let earlier = self.extra.take().map(|(.., refusal)| *refusal);
        match earlier.or_else(|| self.admission.check_bytes(self.principal, size).err()) {
            Some(refusal) => self.take_extra(size, refusal),
            None => Ok(()),
        }
    }

    fn take(mut self, size: usize) -> Result<(Option<Share>, Option<Box<Refusal>>), Refusal> {
        match self.admission.take_bytes(self.principal, size) {
            Ok(share) => return Ok((share, None)),
            Err(refusal) if self.extra.is_none() => self.take_extra(size, refusal)?,
            Err(_) => {}
        }
        Ok(self.extra.map(|(share, _, refusal)| (share, refusal)).unzip())
    }

    fn take_extra(&mut self, size: usize, refusal: Refusal) -> Result<(), Refusal> {
        let take = || self.admission.take_extra_bytes(self.principal, size);
        let Some(share) = (self.purpose == Purpose::Message).then(take).flatten() else {
            return Err(refusal);
        };
        self.extra = Some((share, size, Box::new(refusal)));
        Ok(())
    }
}

struct CountedBytes {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let media_type = value.split(|byte| *byte == b';').next().unwrap_or_default();
    media_type.trim_ascii().eq_ignore_ascii_case(b"application/json")
}

fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn too_slow() -> Refusal {
    let text = format!(
        "The body came more slowly than the limit: {BODY_TIMEOUT:?}, and a second more for each \
         {MIN_BYTES_PER_SECOND} bytes"
    );
    Refusal::invalid(StatusCode::REQUEST_TIMEOUT, text)
}
