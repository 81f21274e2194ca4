//! Counters and histograms. Each server's have a lock of their own, and only a new series
//! allocates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use trunkline::Outcome;

use super::observation::{OTHER, RequestSummary};

/// Limits the name labels for one method of one server, since a server can keep renaming its tools.
const MAX_NAMES: usize = 1000;
const BUCKET_SECONDS: [f64; 13] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 300.0];
/// Shown from the start, since Prometheus sees no increase in a series that has just appeared.
const EXPECTED_STATUSES: [usize; 3] = [200, 401, 503];

pub(crate) struct Metrics {
    pub(super) started: SystemTime,
    servers: ArcSwap<BTreeMap<String, Arc<Mutex<ByMethod>>>>,
    /// Counts of HTTP responses, indexed by status.
    responses: [AtomicU64; 600],
    pub(super) subscriptions: AtomicUsize,
}

pub(super) type ByMethod = BTreeMap<&'static str, MethodMetrics>;

/// The calls of one method of one server.
#[derive(Clone)]
pub(super) struct MethodMetrics {
    /// Not by name, which would multiply the series by the number of buckets.
    pub(super) durations: Histogram,
    pub(super) by_name: BTreeMap<String, Vec<(Outcome, u64)>>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self {
            started: SystemTime::now(),
            servers: ArcSwap::default(),
            responses: std::array::from_fn(|_| AtomicU64::new(0)),
            subscriptions: AtomicUsize::new(0),
        }
    }

    pub(super) fn count_call(&self, call: &RequestSummary, duration: Duration) {
        loop {
            if let Some(methods) = self.servers.load().get(call.server()) {
                let mut methods = methods.lock();
                let metrics = methods.entry(call.method).or_insert_with(|| MethodMetrics {
                    durations: Histogram::new(BUCKET_SECONDS),
                    by_name: BTreeMap::new(),
                });
                return metrics.add(call, duration);
            }
            self.servers.rcu(|servers| {
                let mut servers = BTreeMap::clone(servers);
                servers.entry(call.server().to_owned()).or_default();
                servers
            });
        }
    }

    pub(super) fn count_response(&self, status: StatusCode) {
        if let Some(count) = self.responses.get(usize::from(status.as_u16())) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// A copy, so that no call waits while the text is written.
    pub(super) fn calls(&self) -> Vec<(String, ByMethod)> {
        let servers = self.servers.load_full();
        servers.iter().map(|(name, methods)| (name.clone(), methods.lock().clone())).collect()
    }

    /// Each status and its count.
    pub(super) fn responses(&self) -> impl Iterator<Item = (usize, u64)> {
        let counts = self.responses.iter().map(|count| count.load(Relaxed)).enumerate();
        counts.filter(|(status, count)| *count > 0 || EXPECTED_STATUSES.contains(status))
    }
}

impl MethodMetrics {
    fn add(&mut self, call: &RequestSummary, duration: Duration) {
        self.durations.observe(duration.as_secs_f64());
        let (name, has_room) = (call.name(), self.by_name.len() < MAX_NAMES);
        let outcomes = match self.by_name.get_mut(name) {
            Some(outcomes) => outcomes,
            None => self.by_name.entry(if has_room { name } else { OTHER }.into()).or_default(),
        };
        match outcomes.iter_mut().find(|(outcome, _)| *outcome == call.outcome) {
            Some((_, count)) => *count += 1,
            None => outcomes.push((call.outcome, 1)),
        }
    }
}
