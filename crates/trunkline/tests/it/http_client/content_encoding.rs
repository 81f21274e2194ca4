//! Responses that are compressed, or aren't UTF-8.

use std::pin::Pin;

use async_compression::Level;
use async_compression::tokio::write::{
    BrotliEncoder, DeflateEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder,
};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex};
use trunkline::Outcome;

use super::mock::{JSON, Mock, initialize_result, text};
use super::{call, detail};

/// The format, and what the header calls it.
const ENCODINGS: [(&str, &str); 7] = [
    ("gzip", "gzip"),
    ("gzip", "X-GZip"),
    ("gzip", "identity, gzip"),
    ("zlib", "deflate"),
    ("deflate", "deflate"),
    ("br", "br"),
    ("zstd", "zstd"),
];
const PIPE_CAPACITY: usize = 1 << 20;

struct Encoder(Pin<Box<dyn AsyncWrite>>, DuplexStream);

impl Encoder {
    fn new(format: &str) -> Self {
        let (input, output) = duplex(PIPE_CAPACITY);
        let encoder: Pin<Box<dyn AsyncWrite>> = match format {
            "gzip" => Box::pin(GzipEncoder::new(input)),
            "zlib" => Box::pin(ZlibEncoder::new(input)),
            "deflate" => Box::pin(DeflateEncoder::new(input)),
            "br" => Box::pin(BrotliEncoder::with_quality(input, Level::Precise(2))),
            _ => Box::pin(ZstdEncoder::new(input)),
        };
        Self(encoder, output)
    }

    /// Enough to decode `text`, with the coding left open.
    async fn part(&mut self, text: &str) -> Vec<u8> {
        self.0.write_all(text.as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
        let mut bytes = Vec::with_capacity(PIPE_CAPACITY);
        self.1.read_buf(&mut bytes).await.unwrap();
        bytes
    }

    async fn whole(mut self, text: &str) -> Vec<u8> {
        let mut bytes = self.part(text).await;
        self.0.shutdown().await.unwrap();
        self.1.read_to_end(&mut bytes).await.unwrap();
        bytes
    }
}

#[tokio::test]
async fn no_coding_is_asked_for_and_each_is_decoded() {
    let (mut mock, client) = Mock::with_client().await;
    let long = "word ".repeat(30_000);
    for (format, name) in ENCODINGS {
        let headers = [JSON, ("content-encoding", name)];
        let output = call(&client, &mut mock, async |request| {
            assert_eq!(request.header("accept-encoding"), Some("identity"));
            let body = Encoder::new(format).whole(&request.response(text(&long)).to_string()).await;
            request.respond_bytes(200, &headers, &body).await;
        });
        assert!(output.await.unwrap().text() == long, "{name}");
        let refused = call(&client, &mut mock, async |request| {
            let body = Encoder::new(format).whole("Out of order").await;
            request.respond_bytes(500, &headers, &body).await;
        });
        assert_eq!(detail(&refused.await.unwrap_err(), "body"), "Out of order");
    }
}

#[tokio::test]
async fn a_compressed_event_is_not_held_back_while_its_stream_stays_open() {
    let (mut mock, client) = Mock::with_client().await;
    for (format, name) in ENCODINGS {
        for long in ["done".to_owned(), "word ".repeat(30_000)] {
            let (output, _open) = tokio::join!(client.call("work", ()), async {
                let request = mock.expect("tools/call").await;
                let event = format!("data: {}\n\n", request.response(text(&long)));
                let mut stream = request.events_with(("content-encoding", name)).await;
                let mut encoder = Encoder::new(format);
                stream.bytes(encoder.part(": hello\n\n").await).await;
                stream.bytes(encoder.part(&event).await).await;
                stream
            });
            assert!(output.unwrap().text() == long, "{name}");
        }
    }
}

#[tokio::test]
async fn the_old_transport_s_stream_is_decoded() {
    let mut mock = Mock::start().await;
    let (client, _open) = tokio::join!(mock.builder().connect(), async {
        mock.expect("server/discover").await.status(405).await;
        mock.expect("initialize").await.status(405).await;
        let mut stream = mock.next().await.events_with(("content-encoding", "gzip")).await;
        let mut encoder = Encoder::new("gzip");
        stream.bytes(encoder.part("event: endpoint\ndata: /post\n\n").await).await;
        let hello = mock.expect_line("POST /post").await;
        let event = format!("data: {}\n\n", hello.response(initialize_result("2024-11-05")));
        hello.respond(202, &[("content-encoding", "gzip")], "").await;
        stream.bytes(encoder.part(&event).await).await;
        mock.expect("notifications/initialized").await.status(202).await;
        stream
    });
    assert_eq!(client.unwrap().connection().version(), "2024-11-05");
}

#[tokio::test]
async fn the_limit_on_a_message_counts_decoded_bytes() {
    let (mut mock, client) = Mock::with_message_size(10_000).await;
    for (format, name) in ENCODINGS {
        let bomb = Encoder::new(format).whole(&format!("data: {}", "x".repeat(1 << 20))).await;
        assert!(bomb.len() < 10_000);
        for kind in ["application/json", "text/event-stream"] {
            let headers = [("content-type", kind), ("content-encoding", name)];
            let failed = call(&client, &mut mock, async |it| {
                it.respond_bytes(200, &headers, &bomb).await;
            });
            let error = failed.await.unwrap_err();
            assert!(error.message().contains("(message_size)"), "{name}, {kind}: {error}");
        }
    }
}

#[tokio::test]
async fn a_coding_that_is_unknown_stacked_or_untrue_is_named() {
    let (mut mock, client) = Mock::with_client().await;
    for name in ["compress", "gzip, br", "gzip"] {
        for kind in ["application/json", "text/event-stream"] {
            let headers = [("content-type", kind), ("content-encoding", name)];
            let failed = call(&client, &mut mock, async |it| {
                it.respond(200, &headers, "these bytes are in no coding").await;
            });
            let error = failed.await.unwrap_err();
            assert_eq!(error.outcome(), Outcome::Protocol);
            assert!(error.message().contains(&format!("Content-Encoding {name:?}")), "{error}");
        }
    }
    for name in ["none", "identity", "UTF-8"] {
        let output = call(&client, &mut mock, async |it| {
            it.result_with(&[("content-encoding", name)], text("done")).await;
        });
        assert_eq!(output.await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn bytes_that_are_not_utf_8_become_replacement_characters() {
    let (mut mock, client) = Mock::with_client().await;
    let response = |id: &serde_json::Value| {
        let whole = json!({"jsonrpc": "2.0", "id": id, "result": text("caf@ € 😀 @")}).to_string();
        whole.bytes().map(|byte| if byte == b'@' { 0xe9 } else { byte }).collect::<Vec<_>>()
    };
    let expected = "caf\u{fffd} € 😀 \u{fffd}";
    let output = call(&client, &mut mock, async |request| {
        let body = response(&request.body["id"]);
        request.respond_bytes(200, &[JSON], &body).await;
    });
    assert_eq!(output.await.unwrap().text(), expected);
    for size in [1, 2, 3, 1000] {
        let output = call(&client, &mut mock, async |request| {
            let event = [b"data: ", &response(&request.body["id"])[..], b"\n: \xe9\n\n"].concat();
            let mut stream = request.events().await;
            for piece in event.chunks(size) {
                stream.bytes(piece).await;
            }
            stream.end().await;
        });
        assert_eq!(output.await.unwrap().text(), expected);
    }
}
