//! Decoding the response of a server that compresses although it was asked not to.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use async_compression::zstd::DParameter;
use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::pool::RawBody;
use super::route::Cause;
use crate::wire::excerpt;

/// The most that is decoded before the reader can check its limit.
const PIECE_SIZE: usize = 32 << 10;
/// 8 MiB, which is all that RFC 9659 lets a server use.
const ZSTD_WINDOW_LOG: u32 = 23;
/// Servers write the others to keep a proxy from compressing, or in place of a charset.
const UNCODED: [&str; 6] = ["", "identity", "none", "binary", "utf-8", "utf8"];

/// What a response's `Content-Encoding` names.
pub(super) struct Coding(String);

/// A body arrived, and isn't what can be decoded. It reads as the rest of a sentence about a server.
#[derive(Debug)]
pub(super) struct Undecodable(String);

type Reader = Pin<Box<dyn AsyncRead + Send>>;

impl Coding {
    /// `None` for a body that can be read as it is.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut names = Vec::new();
        for value in headers.get_all(CONTENT_ENCODING) {
            let value = String::from_utf8_lossy(value.as_bytes()).to_lowercase();
            let listed = value.split(',').map(str::trim).filter(|name| !UNCODED.contains(name));
            names.extend(listed.map(String::from));
        }
        (!names.is_empty()).then(|| Self(names.join(", ")))
    }

    pub(super) fn is_supported(&self) -> bool {
        matches!(&*self.0, "gzip" | "x-gzip" | "deflate" | "br" | "zstd")
    }

    /// Gives each piece as soon as it can be decoded, so that no event is held back.
    pub(super) fn decode(self, body: RawBody) -> BoxStream<'static, Result<Bytes, Cause>> {
        let pieces = async move {
            let reader = self.reader(body).await?;
            Ok::<_, Cause>(stream::try_unfold((self, reader), async |(coding, mut reader)| {
                // A few bytes can decode to gigabytes with no wait for the network.
                tokio::task::consume_budget().await;
                let mut piece = BytesMut::with_capacity(PIECE_SIZE);
                match reader.read_buf(&mut piece).await {
                    Ok(0) => Ok(None),
                    Ok(_) => Ok(Some((piece.freeze(), (coding, reader)))),
                    // Servers end an event stream without the coding's trailer.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
                    Err(error) => Err(coding.cause(error)),
                }
            }))
        };
        stream::once(pieces).try_flatten().boxed()
    }

    async fn reader(&self, body: RawBody) -> Result<Reader, Cause> {
        let mut input = StreamReader::new(body.map_err(io::Error::other));
        let start = input.fill_buf().await.map_err(|error| self.cause(error))?;
        let Some(&first) = start.first() else { return Ok(Box::pin(input)) };
        // Looking for a further member also reads the body's end, which frees its connection.
        macro_rules! whole {
            ($decoder:expr) => {{
                let mut decoder = $decoder;
                decoder.multiple_members(true);
                Ok(Box::pin(decoder))
            }};
        }
        match &*self.0 {
            "gzip" | "x-gzip" => whole!(GzipDecoder::new(input)),
            // The name means zlib, whose first byte ends in 8. Some servers leave that wrapper off.
            "deflate" if first & 0x0f == 8 => whole!(ZlibDecoder::new(input)),
            "deflate" => whole!(DeflateDecoder::new(input)),
            "br" => whole!(BrotliDecoder::new(input)),
            "zstd" => {
                let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                whole!(ZstdDecoder::with_params(input, &[window]))
            }
            other => Err(Box::new(Undecodable(format!(
                "answered with Content-Encoding {:?}, and only one of gzip, deflate, br and zstd \
                 can be decoded",
                excerpt(other)
            )))),
        }
    }

    fn cause(&self, error: io::Error) -> Cause {
        match error.downcast::<hyper::Error>() {
            Ok(broken) => broken.into(),
            Err(error) => Box::new(Undecodable(format!(
                "answered with Content-Encoding {:?}, and the body isn't that: {error}",
                self.0
            ))),
        }
    }
}

impl std::fmt::Display for Undecodable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Undecodable {}
