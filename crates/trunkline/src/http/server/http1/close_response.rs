//! The response that is written just before the server closes a connection that isn't busy.
//!
//! A request may be on its way. After a bare close its sender couldn't tell whether it ran, so this
//! says that it didn't. A client that has sent nothing just drops the connection.

use std::io;

use bytes::BufMut;
use http::StatusCode;
use http::response::Parts;
use http_body_util::BodyExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::monitor::CloseReason;
use crate::Limits;
use crate::http::server::admission::not_run;
use crate::http::server::response::{Refusal, Response};

/// Logs the reason, and returns what the client should be told.
pub(super) fn for_reason(reason: CloseReason, limits: &Limits) -> Option<Refusal> {
    match reason {
        CloseReason::Timeout(what) => {
            tracing::debug!("closed a connection that {what}");
            None
        }
        CloseReason::Evicted(limit) => {
            tracing::debug!("closed a stale connection: the server is {}", limit.describe(limits));
            Some(not_run(&limit.describe(limits)))
        }
        CloseReason::OversizedHeaders => {
            let max = limits.header_size;
            let text =
                format!("The headers are larger than the limit of {max} bytes (header_size)");
            Some(Refusal::invalid(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, text))
        }
        CloseReason::Stopping => Some(not_run("shutting down")),
    }
}

pub(super) async fn send(io: &mut (impl AsyncWrite + Unpin), refusal: Refusal) -> io::Result<()> {
    let (head, body) = Response::from(refusal).into_parts();
    let Ok(body) = body.collect().await;
    let body = body.to_bytes();
    let mut bytes = closing_head(head, &format!("content-length: {}", body.len()));
    bytes.put(body);
    io.write_all(&bytes).await?;
    io.shutdown().await
}

/// The head of a connection's last response. `framing` is the header that says where it ends.
pub(super) fn closing_head(head: Parts, framing: &str) -> Vec<u8> {
    let Parts { status, headers, .. } = head;
    let mut bytes = format!("HTTP/1.1 {status}\r\nconnection: close\r\n{framing}\r\n").into_bytes();
    for (name, value) in &headers {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend(b"\r\n");
    bytes
}
