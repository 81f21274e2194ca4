//! Reads an HTTP response's body within a size limit: whole, or as server-sent events.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use sse_stream::{Sse, SseByteStream};
use trunkline::http::Chunks;
use trunkline::{Error, Outcome};

use super::http_failure::connection_failure;
use super::message::{self, Answer, MAX_BYTES, Message, quote};
use crate::doctor::report::{Check, Layer};

pub(super) type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub(super) async fn read(mut body: Chunks) -> Result<Vec<u8>, Check> {
    let mut bytes = Vec::new();
    while let Some(piece) = body.next().await {
        bytes.extend_from_slice(&piece.map_err(|error| connection_failure(&error))?);
        if bytes.len() > MAX_BYTES {
            return Err(message::too_large());
        }
    }
    Ok(bytes)
}

pub(super) fn events(body: Chunks) -> Events {
    let mut total = 0;
    let bounded = body.map(move |piece| {
        let piece = piece.map_err(io::Error::other)?;
        total += piece.len();
        (total <= MAX_BYTES).then_some(piece).ok_or(io::Error::from(io::ErrorKind::FileTooLarge))
    });
    SseByteStream::new(bounded).boxed()
}

/// Reads until the response to `id`. A shared stream may also carry responses that came too late.
pub(super) async fn answer_in(
    events: &mut Events,
    id: u64,
    is_shared: bool,
) -> Result<Answer, Check> {
    let mut evidence = None;
    while let Some(event) = events.next().await {
        let data = match event {
            Ok(Sse { event, data: Some(data), .. })
                if event.as_ref().is_none_or(|it| it == "message") =>
            {
                data
            }
            Ok(_) => continue,
            Err(sse_stream::Error::Body(cause)) => {
                let cause_of_io = cause.downcast_ref::<io::Error>().map(io::Error::get_ref);
                match cause_of_io.map(|it| it?.downcast_ref::<Error>()) {
                    Some(None) => return Err(message::too_large()),
                    Some(Some(error)) if error.outcome() == Outcome::Protocol => {
                        return Err(connection_failure(error));
                    }
                    _ => evidence = Some(cause.to_string()),
                }
                break;
            }
            Err(sse_stream::Error::Utf8Parse(fault)) => return Err(message::not_utf8(fault)),
            Err(error) => {
                evidence = Some(error.to_string());
                break;
            }
        };
        match message::read(data.as_bytes())? {
            Message::Response(got, answer) => {
                let got = got.as_ref();
                if message::answered(got, &answer, &[id]).is_some() {
                    return Ok(answer);
                }
                let earlier: Vec<_> = (super::FIRST_ID..id).filter(|_| is_shared).collect();
                message::answered(got, &answer, &earlier)
                    .ok_or_else(|| message::wrong_id(got, &[id], data.as_bytes()))?;
            }
            Message::Text if !data.trim().is_empty() => evidence = Some(quote(data.as_bytes())),
            _ => {}
        }
    }
    let advice = "Send the answer as one event, with a blank line after it, before closing. Check \
        any proxy's idle timeout.";
    let check = Layer::Framing.fail("cut-short", "The event stream ended without an answer");
    Err(check.evidence(evidence).advice(advice))
}
