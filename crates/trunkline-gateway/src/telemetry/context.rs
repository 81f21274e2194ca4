//! W3C trace context, as a caller sends it and as a server is sent it.

use std::collections::HashMap;

use http::HeaderMap;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use trunkline::wire::Object;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// The length that the standard requires us to keep. Every queued span holds a copy.
const MAX_HEADER_BYTES: usize = 512;

tokio::task_local! {
    /// The context in the headers of the HTTP request that is being answered.
    pub(super) static HTTP_PARENT: SpanContext;
}

pub(super) fn in_meta(meta: &Object) -> Option<SpanContext> {
    parse(&meta.text(PARENT)?, &meta.text(STATE).unwrap_or_default())
}

pub(super) fn in_headers(headers: &HeaderMap) -> Option<SpanContext> {
    let parent = headers.get(PARENT)?.to_str().ok()?;
    let states: Vec<_> = headers.get_all(STATE).iter().filter_map(|it| it.to_str().ok()).collect();
    parse(parent, &states.join(","))
}

/// Makes `span` the parent of what the server does.
pub(super) fn inject(meta: &mut Object, span: &SpanContext, came_in_meta: bool) {
    let (trace, id, flags) = (span.trace_id(), span.span_id(), span.trace_flags());
    meta.insert(PARENT, format!("00-{trace}-{id}-{flags:02x}"));
    // A `tracestate` belongs to the `traceparent` that it came with.
    if !came_in_meta {
        match span.trace_state().header() {
            state if state.is_empty() => drop(meta.remove(STATE)),
            state => meta.insert(STATE, state),
        }
    }
}

fn parse(parent: &str, state: &str) -> Option<SpanContext> {
    // The propagator would take an id that is too short, or has a sign.
    let lengths = parent.split('-').take(4).map(str::len);
    if parent.len() > MAX_HEADER_BYTES || !lengths.eq([2, 32, 16, 2]) || parent.contains('+') {
        return None;
    }
    let state = if state.len() > MAX_HEADER_BYTES { "" } else { state };
    let fields =
        [(PARENT, parent), (STATE, state)].map(|(key, it)| (key.to_owned(), it.to_owned()));
    let context =
        TraceContextPropagator::new().extract_with_context(&Context::new(), &HashMap::from(fields));
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}
