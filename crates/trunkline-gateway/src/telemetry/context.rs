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
/// As much as the standard asks anyone to keep. Every waiting span holds a copy.
const LONGEST: usize = 512;

tokio::task_local! {
    /// The context in the headers of the HTTP request that is being answered.
    pub(super) static OF_HTTP_REQUEST: SpanContext;
}

pub(super) fn in_meta(meta: &Object) -> Option<SpanContext> {
    parse(&meta.text(PARENT)?, &meta.text(STATE).unwrap_or_default())
}

pub(super) fn in_headers(headers: &HeaderMap) -> Option<SpanContext> {
    let parent = headers.get(PARENT)?.to_str().ok()?;
    let states: Vec<_> = headers.get_all(STATE).iter().filter_map(|it| it.to_str().ok()).collect();
    parse(parent, &states.join(","))
}

pub(super) fn set_parent(meta: &mut Object, span: &SpanContext) {
    let (trace, id, flags) = (span.trace_id(), span.span_id(), span.trace_flags());
    meta.insert(PARENT, format!("00-{trace}-{id}-{flags:02x}"));
}

pub(super) fn set_state(meta: &mut Object, span: &SpanContext) {
    match span.trace_state().header() {
        state if state.is_empty() => drop(meta.remove(STATE)),
        state => meta.insert(STATE, state),
    }
}

fn parse(parent: &str, state: &str) -> Option<SpanContext> {
    // The propagator would take an id that is too short, or has a sign.
    let lengths = parent.split('-').take(4).map(str::len);
    if parent.len() > LONGEST || !lengths.eq([2, 32, 16, 2]) || parent.contains('+') {
        return None;
    }
    let state = if state.len() > LONGEST { "" } else { state };
    let fields =
        [(PARENT, parent), (STATE, state)].map(|(key, it)| (key.to_owned(), it.to_owned()));
    let context =
        TraceContextPropagator::new().extract_with_context(&Context::new(), &HashMap::from(fields));
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}
