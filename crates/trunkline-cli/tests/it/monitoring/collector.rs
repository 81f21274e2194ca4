//! An OTLP collector on loopback.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;

use crate::support::{eventually, http};

pub(super) struct Collector {
    pub(super) url: String,
    spans: Arc<Mutex<Vec<Span>>>,
}

#[derive(Debug, Clone)]
pub(super) struct Span {
    pub(super) name: String,
    pub(super) kind: SpanKind,
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: String,
    pub(super) has_failed: bool,
    /// Its own and its resource's.
    pub(super) attributes: BTreeMap<String, String>,
    /// The request that brought it: the head in lower case, then the body.
    pub(super) request: String,
}

impl Collector {
    pub(super) fn start() -> Self {
        Self::answering("200 OK")
    }

    pub(super) fn answering(status: &'static str) -> Self {
        let spans = Arc::<Mutex<Vec<Span>>>::default();
        let (sink, headers) = (spans.clone(), "Connection: close\r\nContent-Length: 0\r\n");
        let url = http::listen(move |mut stream| {
            let batch = receive(&stream);
            sink.lock().unwrap().extend(batch);
            let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n");
        });
        Self { url: url.replace("/mcp", ""), spans }
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    /// Waits until it has so many.
    #[track_caller]
    pub(super) fn receives(&self, count: usize) -> Vec<Span> {
        eventually(|| {
            Some(self.spans()).filter(|it| it.len() == count).ok_or(format!("{count} spans"))
        })
    }

    #[track_caller]
    pub(super) fn span(&self, name: &str, kind: SpanKind) -> Span {
        eventually(|| {
            let spans = self.spans();
            let found = spans.iter().find(|span| span.name == name && span.kind == kind);
            found.cloned().ok_or_else(|| format!("{name} in {spans:#?}"))
        })
    }
}

fn receive(stream: &TcpStream) -> Vec<Span> {
    let (head, body) = http::read_binary_message(stream);
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let mut spans = Vec::new();
    for batch in ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans {
        let resource = batch.resource.unwrap().attributes;
        spans.extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
            name: span.name.clone(),
            kind: span.kind(),
            trace: hex(&span.trace_id),
            id: hex(&span.span_id),
            parent: hex(&span.parent_span_id),
            has_failed: span.status.as_ref().is_some_and(|it| it.code() == StatusCode::Error),
            attributes: resource.iter().chain(&span.attributes).map(text).collect(),
            request: head.clone() + &String::from_utf8_lossy(&body),
        }));
    }
    spans
}

fn text(attribute: &KeyValue) -> (String, String) {
    match attribute.value.as_ref().and_then(|it| it.value.clone()) {
        Some(Value::StringValue(text)) => (attribute.key.clone(), text),
        other => panic!("{other:?} is not text"),
    }
}
