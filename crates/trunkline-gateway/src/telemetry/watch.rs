//! One request, from its arrival to its count and its spans.

use std::sync::Arc;
use std::time::Instant;

use trunkline::model::List;
use trunkline::wire::{Reply, Request, method};
use trunkline::{Outcome, Result};

use super::Telemetry;
use super::metrics::Metrics;
use super::spans::Trace;
use crate::upstream::{ListEntry, Upstream};

/// Stands for a method or a name that can't be shown.
pub(super) const OTHER: &str = "(other)";
/// The specification's advice for a tool's name.
const LONGEST_NAME: usize = 128;
const METHODS: [&str; 5] = [
    method::CALL_TOOL,
    method::GET_PROMPT,
    method::READ_RESOURCE,
    method::COMPLETE,
    method::DISCOVER,
];

/// It reports when it is dropped, so a request that never ends counts as cancelled.
pub(crate) struct Watch<'a> {
    metrics: Option<(&'a Metrics, Instant)>,
    trace: Option<Box<Trace<'a>>>,
    facts: Facts,
}

/// All that is told of a request.
pub(super) struct Facts {
    pub(super) method: &'static str,
    server: Option<Arc<Upstream>>,
    entry: Option<Arc<ListEntry>>,
    pub(super) outcome: Outcome,
    /// Of a JSON-RPC error.
    pub(super) code: Option<i64>,
}

impl Telemetry {
    pub(crate) fn watch(&self, request: &Request) -> Watch<'_> {
        let mut known = METHODS.into_iter().chain(List::ALL.map(List::method));
        let method = known.find(|it| *it == request.method()).unwrap_or(OTHER);
        Watch {
            metrics: self.metrics.as_deref().map(|metrics| (metrics, Instant::now())),
            trace: self.spans.as_deref().map(|spans| Box::new(spans.begin(method, request))),
            facts: Facts {
                method,
                server: None,
                entry: None,
                outcome: Outcome::Cancelled,
                code: None,
            },
        }
    }
}

impl Watch<'_> {
    /// Puts the context of the client span in `_meta`, for a request that may go on to a server.
    pub(crate) fn pass_context(&self, request: &mut Request) {
        if let Some(trace) = &self.trace {
            trace.pass_on(request.meta_mut());
        }
    }

    /// `asked` is the catalog's name for `entry`.
    pub(crate) fn found(
        &mut self,
        server: &Arc<Upstream>,
        entry: Option<&Arc<ListEntry>>,
        asked: &str,
    ) {
        if !self.is_on() {
            return;
        }
        (self.facts.server, self.facts.entry) = (Some(server.clone()), entry.cloned());
        if let Some(trace) = self.trace.as_mut().filter(|_| entry.is_some()) {
            trace.name(shown(asked));
        }
    }

    /// The guard has let it through.
    pub(crate) fn sending(&mut self) {
        if let Some(trace) = &mut self.trace {
            trace.sending();
        }
    }

    pub(crate) fn end(&mut self, result: Result<Reply>) -> Result<Reply> {
        if self.is_on() {
            (self.facts.outcome, self.facts.code) = match &result {
                Ok(reply) => (reply.outcome(), None),
                Err(error) => (error.outcome(), error.code()),
            };
        }
        result
    }

    fn is_on(&self) -> bool {
        self.metrics.is_some() || self.trace.is_some()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if let Some((metrics, started)) = self.metrics {
            metrics.count_call(&self.facts, started.elapsed());
        }
        if let Some(trace) = &self.trace {
            trace.end(&self.facts);
        }
    }
}

impl Facts {
    /// Empty if the gateway answered by itself.
    pub(super) fn server(&self) -> &str {
        self.server.as_ref().map_or("", |server| server.name())
    }

    /// The server's own name for the tool or prompt. Empty if there is none.
    pub(super) fn name(&self) -> &str {
        self.entry.as_ref().map_or("", |entry| shown(&entry.name))
    }
}

fn shown(name: &str) -> &str {
    if name.len() > LONGEST_NAME || name.contains(char::is_control) { OTHER } else { name }
}
