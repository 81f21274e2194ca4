//! Reading a request's body, within limits of size and time.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::response::Refusal;
use crate::transport::frontend::too_large;

/// The time that any body gets. Each byte that arrives extends it, so only a trickle times out.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: u64 = 1024;

pub(super) async fn read_json(
    headers: &HeaderMap,
    body: impl http_body::Body,
    limit: usize,
) -> Result<Bytes, Refusal> {
    // Besides being the protocol's rule, this stops a web page's form, which can't send this type.
    if !is_json(headers) {
        let text = "A message must be sent with Content-Type: application/json";
        return Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, text));
    }
    let past_limit = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit));
    let declared = body.size_hint().exact().or_else(|| declared_length(headers)).unwrap_or(0);
    if declared > limit as u64 {
        return Err(past_limit());
    }
    let mut body = pin!(body);
    // Most bodies are one piece that has already come, and need no copy and no timer.
    let (mut first, mut joined, mut waiting_since) = (Bytes::new(), BytesMut::new(), None);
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
        if data.remaining() > limit - received {
            return Err(past_limit());
        }
        if received == 0 {
            first = data.copy_to_bytes(data.remaining());
        } else {
            // Reserving the whole declared length would let a client take memory with a header.
            if joined.capacity() < received + data.remaining() {
                joined.reserve((declared as usize).min(received * 8).saturating_sub(joined.len()));
            }
            joined.put(std::mem::take(&mut first).chain(data));
        }
    }
    Ok(if joined.is_empty() { first } else { joined.freeze() })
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
