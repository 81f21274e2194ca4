//! Observes one request, and reports it to the metrics and the span exporter when it ends.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use trunkline::model::List;
use trunkline::wire::{Reply, Request, method};
use trunkline::{Outcome, Result};

use super::metrics::Metrics;
use super::spans::RequestSpans;
use super::{Telemetry, context};
use crate::upstream::{ListEntry, Upstream};

/// The label of a method or a name that is unknown, too long or unprintable.
pub(super) const OTHER: &str = "(other)";
/// The limit that the specification advises for a tool's name.
const MAX_NAME_BYTES: usize = 128;
const METHODS: [&str; 5] = [
    method::CALL_TOOL,
    method::GET_PROMPT,
    method::READ_RESOURCE,
    method::COMPLETE,
    method::DISCOVER,
];

/// Reports when it is dropped, so a request that never ends counts as cancelled.
pub(crate) struct Observation<'a> {
    metrics: Option<(&'a Metrics, Instant)>,
    trace: Option<Box<RequestSpans<'a>>>,
    summary: RequestSummary,
}

/// All that metrics and spans say about a request.
pub(super) struct RequestSummary {
    pub(super) method: &'static str,
    server: Option<Arc<Upstream>>,
    entry: Option<Arc<ListEntry>>,
    pub(super) outcome: Outcome,
    /// The code of a JSON-RPC error.
    pub(super) code: Option<i64>,
}

impl Telemetry {
    pub(crate) fn observe(&self, request: &Request) -> Observation<'_> {
        let mut known = METHODS.into_iter().chain(List::ALL.map(List::method));
        let method = known.find(|it| *it == request.method()).unwrap_or(OTHER);
        let outcome = Outcome::Cancelled;
        Observation {
            metrics: self.metrics.as_deref().map(|metrics| (metrics, Instant::now())),
            trace: self.spans.as_deref().map(|spans| Box::new(spans.begin(method, request))),
            summary: RequestSummary { method, server: None, entry: None, outcome, code: None },
        }
    }
}

impl Observation<'_> {
    /// Puts the context of the client span in `_meta`, for a request that may go on to a server.
    pub(crate) fn propagate_context(&self, request: &mut Request) {
        if let Some(trace) = &self.trace {
            context::inject(request.meta_mut(), &trace.client, trace.is_from_meta);
        }
    }

    /// Records where the request was routed. `requested` is the catalog's name for `entry`.
    pub(crate) fn set_target(
        &mut self,
        server: &Arc<Upstream>,
        entry: Option<&Arc<ListEntry>>,
        requested: &str,
    ) {
        if !self.is_enabled() {
            return;
        }
        (self.summary.server, self.summary.entry) = (Some(server.clone()), entry.cloned());
        if let Some(trace) = self.trace.as_mut().filter(|_| entry.is_some()) {
            trace.name = label(requested).into();
        }
    }

    /// Starts the client span, once the guard has let the request through.
    pub(crate) fn sending(&mut self) {
        if let Some(trace) = &mut self.trace {
            trace.sent = Some(SystemTime::now());
        }
    }

    pub(crate) fn end(&mut self, result: Result<Reply>) -> Result<Reply> {
        if self.is_enabled() {
            (self.summary.outcome, self.summary.code) = match &result {
                Ok(reply) => (reply.outcome(), None),
                Err(error) => (error.outcome(), error.code()),
            };
        }
        result
    }

    fn is_enabled(&self) -> bool {
        self.metrics.is_some() || self.trace.is_some()
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        if let Some((metrics, started)) = self.metrics {
            metrics.count_call(&self.summary, started.elapsed());
        }
        if let Some(trace) = &self.trace {
            trace.end(&self.summary);
        }
    }
}

impl RequestSummary {
    /// Empty if the gateway answered by itself.
    pub(super) fn server(&self) -> &str {
        self.server.as_ref().map_or("", |server| server.name())
    }

    /// The server's own name for the tool or prompt. Empty if there is none.
    pub(super) fn name(&self) -> &str {
        self.entry.as_ref().map_or("", |entry| label(&entry.name))
    }
}

fn label(name: &str) -> &str {
    if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) { OTHER } else { name }
}
