//! The response that we write before closing a connection on which nothing is being answered.
//!
//! A request may be on its way. A bare close would leave its sender unsure whether it ran; this way
//! it reads that it didn't. A client that has sent nothing just drops the connection.

use std::io;

use bytes::BufMut;
use http::StatusCode;
use http::response::Parts;
use http_body_util::BodyExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::admission::shutting_down;
use super::response::{Refusal, Response};
use super::watchdog::Ending;
use crate::Limits;

/// Logs the ending, and returns what the client should be told.
pub(super) fn explain(ending: Ending, limits: &Limits) -> Option<Refusal> {
    match ending {
        Ending::Fault(fault) => {
            tracing::debug!("closed a connection that {fault}");
            None
        }
        Ending::Dismissed(limit) => {
            tracing::debug!("closed a stale connection: the server is {}", limit.describe(limits));
            Some(limit.refusal(limits))
        }
        Ending::LongHeaders => {
            let most = limits.header_size;
            let text =
                format!("The headers are larger than the limit of {most} bytes (header_size)");
            Some(Refusal::invalid(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, text))
        }
        Ending::Stopping => Some(shutting_down()),
    }
}

pub(super) async fn send(io: &mut (impl AsyncWrite + Unpin), refusal: Refusal) -> io::Result<()> {
    let (head, body) = Response::from(refusal).into_parts();
    let Ok(body) = body.collect().await;
    let body = body.to_bytes();
    let mut bytes = last_head(head, &format!("content-length: {}", body.len()));
    bytes.put(body);
    io.write_all(&bytes).await?;
    io.shutdown().await
}

/// The head of a connection's last response. `framing` is the header that says where it ends.
pub(super) fn last_head(head: Parts, framing: &str) -> Vec<u8> {
    let Parts { status, headers, .. } = head;
    let mut bytes = format!("HTTP/1.1 {status}\r\nconnection: close\r\n{framing}\r\n").into_bytes();
    for (name, value) in &headers {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend(b"\r\n");
    bytes
}
