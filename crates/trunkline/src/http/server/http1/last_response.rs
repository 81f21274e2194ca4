//! A connection's last response, where it is written straight to the socket and not by hyper.

use std::io;
use std::pin::pin;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use http::StatusCode;
use http::response::Parts;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::monitor::{CloseReason, InFlight};
use crate::Limits;
use crate::http::BoxError;
use crate::http::server::admission::not_run;
use crate::http::server::response::{Refusal, Response};

/// Logs the reason, and returns what the client should be told.
pub(super) fn refusal_for(reason: CloseReason, limits: &Limits) -> Option<Refusal> {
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

/// Sent just before the server closes a connection that isn't busy. A request may be on its way,
/// and after a bare close its sender couldn't tell whether it ran. This says that it didn't, and a
/// client that has sent nothing just drops the connection.
pub(super) async fn send_refusal(
    io: &mut (impl AsyncWrite + Unpin),
    refusal: Refusal,
) -> io::Result<()> {
    let (head, body) = Response::from(refusal).into_parts();
    let Ok(body) = body.collect().await;
    let body = body.to_bytes();
    let mut bytes = closing_head(head, &format!("content-length: {}", body.len()));
    bytes.put(body);
    io.write_all(&bytes).await?;
    io.shutdown().await
}

/// Sends a long-lived response, such as a subscription, until it ends or its client disconnects.
///
/// hyper keeps two buffers of 8 KiB for as long as it has a connection. That is as much as all the
/// rest of a subscription, so the connection is taken from it, and ends with the stream.
pub(super) async fn send_stream(
    io: impl AsyncRead + AsyncWrite,
    response: http::Response<impl http_body::Body<Error: Into<BoxError>>>,
    in_flight: InFlight,
) {
    let (mut reader, mut writer) = tokio::io::split(io);
    let (head, body) = response.into_parts();
    let head = closing_head(head, "transfer-encoding: chunked");
    let sending = async {
        writer.write_all(&{ head }).await?;
        let mut body = pin!(body);
        loop {
            writer.flush().await?;
            let next = body.frame().map(|frame| frame.transpose().map_err(io::Error::other));
            let Some(frame) = next.await? else { break };
            let Some(data) = frame.into_data().ok().filter(Buf::has_remaining) else { continue };
            in_flight.buffered(&data);
            let size = format!("{:x}\r\n", data.remaining());
            let mut chunk = Buf::chain(size.as_bytes(), data).chain(&b"\r\n"[..]);
            writer.write_all_buf(&mut chunk).await?;
        }
        writer.write_all(b"0\r\n\r\n").await?;
        writer.shutdown().await
    };
    let client_gone = async { while let Ok(1..) = reader.read(&mut [0; 32]).await {} };
    tokio::select! {
        biased;
        _ended = sending => {}
        () = client_gone => {}
    }
}

/// The head of a connection's last response. `framing` is the header that says where it ends.
fn closing_head(head: Parts, framing: &str) -> Vec<u8> {
    let Parts { status, headers, .. } = head;
    let mut bytes = format!("HTTP/1.1 {status}\r\nconnection: close\r\n{framing}\r\n").into_bytes();
    for (name, value) in &headers {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend(b"\r\n");
    bytes
}
