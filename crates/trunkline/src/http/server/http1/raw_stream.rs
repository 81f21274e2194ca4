//! Writes a long-lived response, such as a subscription, straight to the socket.
//!
//! hyper keeps two buffers of 8 KiB for as long as it has a connection. That is as much as all the
//! rest of a subscription, so the connection is taken from it, and ends with the stream.

use std::io;
use std::pin::pin;

use bytes::Buf;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::close_response::closing_head;
use super::monitor::InFlight;
use crate::http::BoxError;

/// Returns when the stream ends or its client disconnects.
pub(super) async fn send(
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
