//! A server span for each request, and under it a client span if it goes on to a server.
//!
//! They follow OpenTelemetry's conventions for MCP. Both are written when the request ends, since
//! only then is it known whether there is a second, and whether their names are in the catalog.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, SpanKind, Status, TraceContextExt, TraceFlags};
use opentelemetry::{Context, InstrumentationScope, Key, KeyValue, SpanId};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, SpanData, SpanProcessor,
};
use trunkline::Outcome;
use trunkline::wire::{Request, code, method};

use super::observation::RequestSummary;
use super::{VERSION, context};

const NAME: &str = "trunkline";
/// How long the collector can hold up a shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// By the conventions, these errors don't mark the server span as failed.
const CALLER_ERRORS: [i64; 4] =
    [code::PARSE_ERROR, code::INVALID_REQUEST, code::METHOD_NOT_FOUND, code::INVALID_PARAMS];

pub(super) struct Spans {
    /// Bounded, and emptied by a thread of its own. A span that doesn't fit is dropped.
    queue: BatchSpanProcessor,
    /// The sampler that the environment asks for, and the source of ids.
    config: Config,
    scope: InstrumentationScope,
}

/// The two spans of one request.
pub(super) struct RequestSpans<'a> {
    spans: &'a Spans,
    parent: SpanId,
    pub(super) is_from_meta: bool,
    server: SpanContext,
    pub(super) client: SpanContext,
    /// The name of the tool or prompt, as the caller knows it.
    pub(super) name: String,
    started: SystemTime,
    pub(super) sent: Option<SystemTime>,
}

impl Spans {
    pub(super) fn new(exporter: SpanExporter) -> Self {
        let (mut queue, config) =
            (BatchSpanProcessor::builder(exporter).build(), Config::default());
        let service = config.resource.get(&Key::new("service.name"));
        let service = service.filter(|name| !name.as_str().starts_with("unknown_service"));
        let resource = Resource::builder().with_service_name(service.unwrap_or(NAME.into()));
        queue.set_resource(&resource.build());
        let scope = InstrumentationScope::builder(NAME).with_version(VERSION).build();
        Self { queue, config, scope }
    }

    pub(super) fn begin(&self, method: &str, request: &Request) -> RequestSpans<'_> {
        let Config { sampler, id_generator: ids, .. } = &self.config;
        let in_meta = context::in_meta(request.meta());
        let is_from_meta = in_meta.is_some();
        let parent = in_meta.or_else(|| context::HTTP_PARENT.try_with(Clone::clone).ok());
        let (trace, parent_id) = match &parent {
            Some(parent) => (parent.trace_id(), parent.span_id()),
            None => (ids.new_trace_id(), SpanId::INVALID),
        };
        let parent = parent.map(|parent| Context::new().with_remote_span_context(parent));
        let sampling =
            sampler.should_sample(parent.as_ref(), trace, method, &SpanKind::Server, &[], &[]);
        let flags = TraceFlags::default()
            .with_sampled(sampling.decision == SamplingDecision::RecordAndSample);
        let span = || {
            SpanContext::new(trace, ids.new_span_id(), flags, false, sampling.trace_state.clone())
        };
        RequestSpans {
            spans: self,
            parent: parent_id,
            is_from_meta,
            server: span(),
            client: span(),
            name: String::new(),
            started: SystemTime::now(),
            sent: None,
        }
    }

    /// Blocks while the last spans are sent.
    pub(super) fn close(&self) {
        let _lost = self.queue.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}

impl RequestSpans<'_> {
    pub(super) fn end(&self, summary: &RequestSummary) {
        if !self.server.is_sampled() {
            return;
        }
        if let Some(sent) = self.sent {
            self.spans.queue.on_end(SpanData {
                span_context: self.client.clone(),
                parent_span_id: self.server.span_id(),
                parent_span_is_remote: false,
                span_kind: SpanKind::Client,
                start_time: sent,
                ..self.span(summary, summary.name(), error_type(summary))
            });
        }
        let is_caller_error = summary.code.is_some_and(|code| CALLER_ERRORS.contains(&code));
        let error = error_type(summary).filter(|_| !is_caller_error);
        self.spans.queue.on_end(self.span(summary, &self.name, error));
    }

    /// The server span. An error's message is left out, since it may quote an argument.
    fn span(&self, summary: &RequestSummary, name: &str, error: Option<String>) -> SpanData {
        let (method, outcome) = (summary.method, summary.outcome.as_str());
        let is_tool = method == method::CALL_TOOL;
        let attributes = [
            ("mcp.method.name", method),
            ("gen_ai.operation.name", if is_tool { "execute_tool" } else { "" }),
            (if is_tool { "gen_ai.tool.name" } else { "gen_ai.prompt.name" }, name),
            ("error.type", error.as_deref().unwrap_or_default()),
            ("trunkline.server", summary.server()),
            ("trunkline.outcome", outcome),
        ];
        let attributes = attributes.into_iter().filter(|(_, value)| !value.is_empty());
        SpanData {
            span_context: self.server.clone(),
            parent_span_id: self.parent,
            parent_span_is_remote: self.parent != SpanId::INVALID,
            span_kind: SpanKind::Server,
            name: if name.is_empty() { method.into() } else { format!("{method} {name}").into() },
            start_time: self.started,
            end_time: SystemTime::now(),
            attributes: attributes.map(|(key, it)| KeyValue::new(key, it.to_owned())).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: if error.is_some() { Status::error(outcome) } else { Status::Unset },
            instrumentation_scope: self.spans.scope.clone(),
        }
    }
}

fn error_type(summary: &RequestSummary) -> Option<String> {
    match (summary.code, summary.outcome) {
        (Some(code), _) => Some(code.to_string()),
        (None, Outcome::Ok | Outcome::InputRequired) => None,
        (None, Outcome::ToolFailed) => Some("tool_error".into()),
        (None, outcome) => Some(outcome.as_str().into()),
    }
}
