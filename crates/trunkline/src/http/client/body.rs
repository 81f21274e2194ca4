//! A response's body: recorded in the trace, and decompressed if the server ignores
//! `Accept-Encoding: identity`.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use async_compression::zstd::DParameter;
use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::http1::RawBody;
use super::reply_memory::Owner;
use crate::Share;
use crate::endpoint::Principal;
use crate::http::BoxError;
use crate::trace::{Event, HttpRecording, Side};
use crate::wire::excerpt;

/// The most that is decoded before the reader can check its limit.
pub(super) const CHUNK_SIZE: usize = 32 << 10;
/// 8 MiB, which is all that RFC 9659 lets a server use.
const ZSTD_WINDOW_LOG: u32 = 23;
const BROTLI_WINDOW_LOG: u32 = 24;
/// Servers send these to stop a proxy from compressing, or by mistake for a charset.
const NOT_ENCODINGS: [&str; 6] = ["", "identity", "none", "binary", "utf-8", "utf8"];

pub(super) struct Body {
    source: Source,
    recording: Option<Box<HttpRecording>>,
    pub(super) owner: Owner,
    /// The most that its decoder may hold, if that is much.
    pub(super) decoder_size: usize,
    _connection: Share,
}

enum Source {
    Plain(RawBody),
    Decoded(BoxStream<'static, Result<Bytes, BoxError>>),
}

impl Body {
    pub(super) fn new(
        raw: RawBody,
        encoding: Option<ContentEncoding>,
        principal: &Principal,
        connection: Share,
    ) -> Self {
        let decoder_size = encoding.as_ref().map_or(0, ContentEncoding::window_size);
        let source = match encoding {
            Some(encoding) => Source::Decoded(encoding.decode(raw)),
            None => Source::Plain(raw),
        };
        let owner = principal.shared_name().cloned();
        Self { source, recording: None, owner, decoder_size, _connection: connection }
    }

    /// Zero if it is unknown.
    pub(super) fn content_length(&self) -> usize {
        match &self.source {
            Source::Plain(raw) => raw.content_length(),
            Source::Decoded(_) => 0,
        }
    }

    pub(super) fn record(&mut self, recording: Box<HttpRecording>) {
        self.recording = Some(recording);
        self.feed_trace(&[]);
    }

    /// Also records the end, since a reader that knows the length may never poll for it.
    fn feed_trace(&mut self, bytes: &[u8]) {
        let Some(recording) = &mut self.recording else { return };
        recording.feed(bytes);
        if matches!(&self.source, Source::Plain(raw) if raw.has_ended()) {
            recording.finish();
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes, BoxError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = ready!(match &mut self.source {
            Source::Plain(raw) => raw.poll_next_unpin(cx).map_err(BoxError::from),
            Source::Decoded(decoded) => decoded.poll_next_unpin(cx),
        });
        match (&piece, &mut self.recording) {
            (_, None) => {}
            (Some(Ok(bytes)), _) => self.feed_trace(bytes),
            (Some(Err(cause)), Some(recording)) => {
                let what = if cause.is::<Undecodable>() { "it" } else { "the connection broke:" };
                recording.fail(Side::Server, Event::End(format!("{what} {cause}")));
            }
            (None, Some(recording)) => recording.finish(),
        }
        Poll::Ready(piece)
    }
}

/// What a response's `Content-Encoding` names.
pub(super) struct ContentEncoding(String);

/// The cause for a body that arrived and can't be decoded. Every other cause is hyper's. Its
/// message continues a sentence whose subject is the server.
pub(super) type Undecodable = crate::Error;

type Reader = Pin<Box<dyn AsyncRead + Send>>;

impl ContentEncoding {
    /// `None` for a body that can be read as it is.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut names = Vec::new();
        for value in headers.get_all(CONTENT_ENCODING) {
            let value = String::from_utf8_lossy(value.as_bytes()).to_lowercase();
            let listed =
                value.split(',').map(str::trim).filter(|name| !NOT_ENCODINGS.contains(name));
            names.extend(listed.map(String::from));
        }
        (!names.is_empty()).then(|| Self(names.join(", ")))
    }

    pub(super) fn is_supported(&self) -> bool {
        matches!(&*self.0, "gzip" | "x-gzip" | "deflate" | "br" | "zstd")
    }

    fn window_size(&self) -> usize {
        match &*self.0 {
            "br" => 1 << BROTLI_WINDOW_LOG,
            "zstd" => 1 << ZSTD_WINDOW_LOG,
            _ => 0,
        }
    }

    /// Yields each chunk as soon as it can be decoded, so that no event is delayed.
    fn decode(self, body: RawBody) -> BoxStream<'static, Result<Bytes, BoxError>> {
        let pieces = async move {
            let reader = self.reader(body).await?;
            Ok::<_, BoxError>(stream::try_unfold((self, reader), async |(encoding, mut reader)| {
                // A few bytes can decode to gigabytes with no wait for the network.
                tokio::task::yield_now().await;
                let mut piece = BytesMut::with_capacity(CHUNK_SIZE);
                match reader.read_buf(&mut piece).await {
                    Ok(0) => Ok(None),
                    Ok(_) => Ok(Some((piece.freeze(), (encoding, reader)))),
                    // Servers end an event stream without the coding's trailer.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
                    Err(error) => Err(encoding.cause(error)),
                }
            }))
        };
        stream::once(pieces).try_flatten().boxed()
    }

    async fn reader(&self, body: RawBody) -> Result<Reader, BoxError> {
        let mut input = StreamReader::new(body.map_err(io::Error::other));
        let start = input.fill_buf().await.map_err(|error| self.cause(error))?;
        let Some(&first) = start.first() else { return Ok(Box::pin(input)) };
        // Looking for a further member also reads the body's end, which frees its connection.
        macro_rules! multi_member {
            ($decoder:expr) => {{
                let mut decoder = $decoder;
                decoder.multiple_members(true);
                Ok(Box::pin(decoder))
            }};
        }
        match &*self.0 {
            "gzip" | "x-gzip" => multi_member!(GzipDecoder::new(input)),
            // The name means zlib, whose first byte ends in 8. Some servers leave that wrapper off.
            "deflate" if first & 0x0f == 8 => multi_member!(ZlibDecoder::new(input)),
            "deflate" => multi_member!(DeflateDecoder::new(input)),
            "br" => multi_member!(BrotliDecoder::new(input)),
            "zstd" => {
                let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                multi_member!(ZstdDecoder::with_params(input, &[window]))
            }
            other => Err(Box::new(Undecodable::protocol(format!(
                "answered with Content-Encoding {:?}, and only one of gzip, deflate, br and zstd \
                 can be decoded",
                excerpt(other)
            )))),
        }
    }

    fn cause(&self, error: io::Error) -> BoxError {
        match error.downcast::<hyper::Error>() {
            Ok(broken) => broken.into(),
            Err(error) => Box::new(Undecodable::protocol(format!(
                "answered with Content-Encoding {:?}, and the body isn't that: {error}",
                self.0
            ))),
        }
    }
}
